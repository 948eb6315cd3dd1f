/* The top of a flow file, and its resources. */
#include "flow/loader.h"

#include "base/text.h"
#include "resources/kafka/kafka.h"
#include "resources/postgres/postgres.h"

enum { LONGEST_NAME = 64 };

static const txf_resource_type *const resource_types[] = {&txf_postgres_type, &txf_kafka_type};

typedef struct file_config {
    const txf_node *resources, *flows;
    int log_level;
    txf_time shutdown_timeout;
} file_config;

static const txf_option log_options[] = {
    {.key = "level",
     .type = TXF_OPTION_CHOICE,
     .offset = offsetof(file_config, log_level),
     .choices = "debug info warn error",
     .fallback = "info",
     .doc = "The least that is printed."},
    {0},
};

static const txf_option file_options[] = {
    {.key = "resources",
     .type = TXF_OPTION_NODE,
     .required = true,
     .offset = offsetof(file_config, resources),
     .doc = "The databases and brokers, by name."},
    {.key = "flows", .type = TXF_OPTION_NODE, .offset = offsetof(file_config, flows), .doc = "The flows, by name."},
    {.key = "log", .type = TXF_OPTION_GROUP, .members = log_options, .doc = "The log, on standard error."},
    {.key = "shutdown_timeout",
     .type = TXF_OPTION_DURATION,
     .offset = offsetof(file_config, shutdown_timeout),
     .fallback = "30s",
     .doc = "How long a stop waits for open batches."},
    {0},
};

txf_status txf_check_name(const txf_node *node, const char *name, txf_error *error) {
    size_t size = 0;
    while (txf_is_name_part(name[size]) || name[size] == '-' || name[size] == '.')
        size++;
    if (size == 0 || name[size] || size > LONGEST_NAME)
        return txf_refuse(error, node, "Use 1 to 64 letters, digits, dots, hyphens and underscores.",
                          "\"%s\" cannot be a name", name);
    return TXF_OK;
}

txf_resource *txf_file_resource(const txf_file *file, const char *name) {
    for (size_t i = 0; i < file->resources.count; i++)
        if (strcmp(file->resources.items[i]->name, name) == 0)
            return file->resources.items[i];
    return NULL;
}

txf_status txf_load_resource(txf_loader *loader, const txf_node *owner, txf_role role, txf_resource **out,
                             txf_error *error) {
    const char *kind = role == TXF_DATABASE ? "database" : "broker";
    const txf_node *named = txf_node_get(owner, "resource");
    const char *name = NULL;
    if (named)
        TXF_RETURN_ON_ERROR(txf_load_text(loader, named, "resource", &name, error));
    txf_buffer names = {0};
    size_t matches = 0;
    for (size_t i = 0; i < loader->file->resources.count; i++) {
        txf_resource *resource = loader->file->resources.items[i];
        if (resource->type->role != role)
            continue;
        txf_buffer_printf(&names, "%s ", resource->name);
        if (!name || strcmp(name, resource->name) == 0) {
            *out = resource;
            matches++;
        }
    }
    const char *candidates = txf_buffer_finish(&names, loader->arena).data;
    if (matches == 1)
        return TXF_OK;
    if (!candidates[0])
        return txf_refuse(error, owner, "Add one under resources.", "this needs a %s, and the file has none", kind);
    if (name)
        return txf_refuse_name(named, txf_bytes_of(name), kind, candidates, error);
    return txf_refuse(error, owner, "Say which with resource: NAME.", "the file has more than one %s", kind);
}

txf_status txf_load_written_resource(txf_loader *loader, const txf_node *owner, txf_role role, txf_resource **out,
                                     txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_load_resource(loader, owner, role, out, error));
    *TXF_APPEND(loader->flow->writes) = (txf_write){*out, owner->place};
    return TXF_OK;
}

static txf_status find_type(txf_loader *loader, const txf_node *node, const txf_resource_type **out, txf_error *error) {
    const txf_node *named = txf_node_get(node, "type");
    if (!named)
        return txf_refuse(error, node, "Add one, such as type: postgres.", "a resource lacks the key \"type\"");
    const char *name;
    TXF_RETURN_ON_ERROR(txf_load_text(loader, named, "type", &name, error));
    const char *names = "";
    for (size_t i = 0; i < TXF_COUNT(resource_types); i++) {
        *out = resource_types[i];
        if (strcmp(name, (*out)->name) == 0)
            return TXF_OK;
        names = txf_arena_printf(loader->arena, "%s%s ", names, (*out)->name);
    }
    return txf_refuse_name(named, txf_bytes_of(name), "type", names, error);
}

static txf_status define_resource(txf_loader *loader, const txf_node *key, const txf_node *node, txf_error *error) {
    static const txf_option type_option[] = {{.key = "type", .type = TXF_OPTION_NODE}, {0}};
    TXF_RETURN_ON_ERROR(txf_check_name(key, key->text, error));
    TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_MAP, "a resource", error));
    const txf_resource_type *type;
    TXF_RETURN_ON_ERROR(find_type(loader, node, &type, error));
    const txf_node *type_node;
    void *config = txf_arena_zeroed(loader->arena, type->config_size);
    txf_section sections[] = {{type_option, (void *)&type_node}, {type->options, config}};
    TXF_RETURN_ON_ERROR(txf_load_options(loader, node, "the resource", sections, TXF_COUNT(sections), error));
    txf_resource *resource = txf_arena_take(loader->arena, sizeof *resource);
    *resource = (txf_resource){.name = key->text, .type = type, .config = config, .host = &loader->file->host};
    if (type->init(resource, error))
        return txf_error_place(error, node->place);
    *TXF_APPEND(loader->file->resources) = resource;
    return TXF_OK;
}

static txf_status load_each(txf_loader *loader, const txf_node *map, const char *what,
                            txf_status (*load)(txf_loader *, const txf_node *, const txf_node *, txf_error *),
                            txf_error *error) {
    enum { MOST_ENTRIES = 1000 };
    TXF_RETURN_ON_ERROR(txf_node_expect(map, TXF_NODE_MAP, what, error));
    if (map->count > MOST_ENTRIES)
        return txf_refuse(error, map, "Split the file.", "a file can have at most %d %s", MOST_ENTRIES, what);
    for (size_t i = 0; i < map->count; i++)
        TXF_RETURN_ON_ERROR(load(loader, map->keys[i], map->items[i], error));
    return TXF_OK;
}

txf_status txf_file_parse(txf_file *file, const char *path, txf_bytes text, txf_error *error) {
    *file = (txf_file){0};
    txf_host_init(&file->host);
    txf_loader loader = {.file = file, .arena = &file->arena};
    const txf_node *root;
    file_config config = {0};
    TXF_RETURN_ON_ERROR(txf_yaml_parse(&root, path, text, loader.arena, error));
    TXF_RETURN_ON_ERROR(txf_load_options(&loader, root, "the file", &(txf_section){file_options, &config}, 1, error));
    file->host.log.level = (txf_log_level)config.log_level;
    file->shutdown_timeout = config.shutdown_timeout;
    TXF_RETURN_ON_ERROR(load_each(&loader, config.resources, "resources", define_resource, error));
    return config.flows ? load_each(&loader, config.flows, "flows", txf_load_flow, error) : TXF_OK;
}

txf_status txf_file_load(txf_file *file, const char *path, txf_error *error) {
    *file = (txf_file){0};
    txf_buffer text = {0};
    txf_status status = txf_read_file(&text, path, TXF_MAX_FILE_SIZE + 3, error);
    if (status == TXF_OK)
        status = txf_file_parse(file, path, txf_buffer_bytes(&text), error);
    txf_buffer_free(&text);
    return status;
}

void txf_file_free(txf_file *file) {
    for (size_t i = 0; i < file->flows.count; i++) {
        txf_flow *flow = file->flows.items[i];
        free(flow->writes.items);
        free(flow->statements.items);
        free(flow->topics.items);
    }
    for (size_t i = 0; i < file->resources.count; i++)
        file->resources.items[i]->type->free(file->resources.items[i]);
    free(file->flows.items);
    free(file->resources.items);
    free(file->host.log.secrets.items);
    txf_arena_free(&file->arena);
}
