/* Rewrites a flow file's tree so that it names none of its servers. That happens before it is loaded, so their
 * addresses and secrets are never even expanded. Only keys that are known to be harmless are kept. */
#include "app/test/trial.h"

#include <ftw.h>

#include "base/text.h"
#include "flow/catalog.h"

#define SHARED_KEYS "type commit_order coordinated "

static txf_node *keep_keys(const txf_node *map, const char *keys, bool listed, txf_arena *arena) {
    enum { ROOM_FOR_MORE = 8 };
    txf_node *copy = txf_arena_clone(arena, map, sizeof *map);
    copy->keys = txf_arena_take(arena, (map->count + ROOM_FOR_MORE) * sizeof(txf_node *));
    copy->items = txf_arena_take(arena, (map->count + ROOM_FOR_MORE) * sizeof(txf_node *));
    copy->kind = TXF_NODE_MAP;
    copy->count = 0;
    for (size_t i = 0; i < map->count && map->kind == TXF_NODE_MAP; i++) {
        if (txf_is_one_of(txf_bytes_of(map->keys[i]->text), keys) == listed) {
            copy->keys[copy->count] = map->keys[i];
            copy->items[copy->count++] = map->items[i];
        }
    }
    return copy;
}

/* Keeps a ${ in the text from being expanded. */
static const txf_node *literal(const char *text, const char *place, txf_arena *arena) {
    txf_buffer escaped = {};
    for (; *text; text++)
        txf_buffer_printf(&escaped, "%s%c", strncmp(text, "${", 2) == 0 ? "$" : "", *text);
    txf_node node = {.place = place, .text = txf_buffer_finish(&escaped, arena).data};
    return txf_arena_clone(arena, &node, sizeof node);
}

static void put(txf_node *map, const char *key, const txf_node *value, txf_arena *arena) {
    size_t at = txf_node_index(map, key);
    if (at == map->count)
        map->keys[map->count++] = literal(key, map->place, arena);
    map->items[at] = value;
}

static txf_status isolate_database(txf_sandbox *self, const char *type, txf_node *node, txf_error *error) {
    txf_arena *arena = &self->arena;
    txf_cases *cases = self->cases;
    if (strcmp(type, "sqlite") == 0) {
        uint64_t name = cases->holder.host.random(&cases->holder.host);
        const char *path = txf_arena_printf(arena, "%s/%llx.db", self->folder, (unsigned long long)name);
        put(node, "path", literal(path, node->place, arena), arena);
        return TXF_OK;
    }
    if (strcmp(type, "postgres") != 0)
        return txf_refuse(error, node, "Under databases in the cases, give it type: sqlite or type: postgres.",
                          "a test cannot make a throw-away database of type %s", type);
    if (!cases->postgres)
        return txf_refuse(error, node,
                          "Name one with --postgres URL. Or, under databases in the cases, give it type: sqlite.",
                          "a test never uses this database's own server, and needs another");
    txf_pg_scratch scratch;
    TXF_RETURN_ON_ERROR(txf_pg_scratch_create(&scratch, cases->postgres, &cases->holder.host, arena, error));
    *TXF_APPEND(self->databases) = scratch;
    put(node, "url", literal(scratch.url, node->place, arena), arena);
    return TXF_OK;
}

static txf_status find_type(txf_sandbox *self, const txf_node *node, const txf_resource_type **out, txf_error *error) {
    txf_loader loader = {.file = &self->cases->holder, .arena = &self->cases->holder.arena};
    return txf_find_resource_type(&loader, node, out, error);
}

/* Gives NULL for a resource that only a C program can use. */
static txf_status isolate_resource(txf_sandbox *self, const char *name, const txf_node **resource, txf_error *error) {
    txf_arena *arena = &self->arena;
    const txf_resource_type *type = txf_resource_types[0];
    TXF_RETURN_ON_ERROR(txf_node_expect(*resource, TXF_NODE_MAP, "a resource", error));
    TXF_RETURN_ON_ERROR(find_type(self, *resource, &type, error));
    txf_node *node =
        keep_keys(*resource, type->role == TXF_DATABASE ? SHARED_KEYS "schema lock_timeout" : SHARED_KEYS, true, arena);
    *resource = type->role == TXF_MANAGER ? nullptr : node;
    if (type->role != TXF_DATABASE) {
        const char *nowhere = txf_arena_printf(arena, "%s://stand-in.invalid", type->name);
        for (const txf_option *option = type->options; option->key; option++)
            if (option->required)
                put(node, option->key, literal(nowhere, node->place, arena), arena);
        return TXF_OK;
    }
    const txf_node *changes = self->cases->databases ? txf_node_get(self->cases->databases, name) : nullptr;
    for (size_t i = 0; changes && i < changes->count; i++)
        put(node, changes->keys[i]->text, changes->items[i], arena);
    TXF_RETURN_ON_ERROR(find_type(self, node, &type, error));
    return isolate_database(self, type->name, node, error);
}

static txf_status check_named(const txf_node *name, const txf_node *map, const char *kind, txf_arena *arena,
                              txf_error *error) {
    const char *names = "";
    for (size_t i = 0; i < map->count && !txf_node_get(map, name->text); i++)
        names = txf_arena_printf(arena, "%s%s ", names, map->keys[i]->text);
    return txf_node_get(map, name->text) ? TXF_OK : txf_refuse_name(name, txf_bytes_of(name->text), kind, names, error);
}

static txf_status get_map(const txf_node *root, const char *key, const txf_node **out, txf_error *error) {
    static const txf_node empty = {.kind = TXF_NODE_MAP};
    *out = txf_node_get(root, key) ? txf_node_get(root, key) : &empty;
    return txf_node_expect(*out, TXF_NODE_MAP, key, error);
}

static txf_status isolate_resources(txf_sandbox *self, txf_node *root, txf_error *error) {
    const txf_node *all;
    const txf_node *changed = self->cases->databases;
    TXF_RETURN_ON_ERROR(get_map(root, "resources", &all, error));
    for (size_t i = 0; changed && i < changed->count; i++)
        TXF_RETURN_ON_ERROR(check_named(changed->keys[i], all, "database", &self->arena, error));
    txf_node *kept = keep_keys(all, "", true, &self->arena);
    for (size_t i = 0; i < all->count; i++) {
        kept->keys[kept->count] = all->keys[i];
        kept->items[kept->count] = all->items[i];
        TXF_RETURN_ON_ERROR(isolate_resource(self, all->keys[i]->text, &kept->items[kept->count], error));
        kept->count += kept->items[kept->count] != nullptr;
    }
    put(root, "resources", kept, &self->arena);
    return TXF_OK;
}

static txf_status choose_flows(const txf_node *chosen, txf_node *root, txf_arena *arena, txf_error *error) {
    const txf_node *all;
    const char *names = "";
    TXF_RETURN_ON_ERROR(get_map(root, "flows", &all, error));
    for (size_t i = 0; i < chosen->count; i++) {
        TXF_RETURN_ON_ERROR(check_named(chosen->items[i], all, "flow", arena, error));
        names = txf_arena_printf(arena, "%s%s ", names, chosen->items[i]->text);
    }
    put(root, "flows", keep_keys(all, names, true, arena), arena);
    return TXF_OK;
}

txf_status txf_sandbox_make(txf_sandbox *sandbox, const txf_node *file, txf_trial *trial, txf_error *error) {
    txf_arena *arena = &sandbox->arena;
    TXF_RETURN_ON_ERROR(txf_node_expect(file, TXF_NODE_MAP, "the file", error));
    const char *temporary = getenv("TMPDIR");
    char *folder =
        txf_arena_printf(arena, "%s/txflow-test-XXXXXX", temporary && *temporary == '/' ? temporary : "/tmp");
    sandbox->folder = mkdtemp(folder);
    if (!sandbox->folder)
        return txf_fail(error, TXF_FAILED, "could not create %s: %m", folder);
    txf_node *root = keep_keys(file, "admin log transactions", false, arena);
    txf_node *listen =
        keep_keys(txf_node_get(file, "listen") ? txf_node_get(file, "listen") : file, "max_body", true, arena);
    put(listen, "address", literal("127.0.0.1:0", file->place, arena), arena);
    put(root, "listen", listen, arena);
    trial->root = root;
    if (trial->test->flows)
        TXF_RETURN_ON_ERROR(choose_flows(trial->test->flows, root, arena, error));
    return isolate_resources(sandbox, root, error);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *) {
    return remove(path);
}

txf_status txf_sandbox_remove(txf_sandbox *sandbox, txf_error *error) {
    txf_status status = TXF_OK;
    txf_error failure;
    for (size_t i = 0; i < sandbox->databases.count; i++) {
        if (txf_pg_scratch_drop(&sandbox->databases.items[i], &sandbox->cases->holder.host, &failure)) {
            *error = failure;
            status = failure.status;
        }
    }
    if (sandbox->folder && nftw(sandbox->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS))
        status = txf_fail(error, TXF_FAILED, "could not remove %s: %m", sandbox->folder);
    free(sandbox->databases.items);
    txf_arena_free(&sandbox->arena);
    return status;
}
