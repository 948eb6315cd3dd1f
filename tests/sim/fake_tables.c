#include "fake_tables.h"

#include "world.h"

static fake_row *find(const fake_rows *rows, fake_key key) {
    for (size_t i = 0; i < rows->count; i++) {
        const fake_key *other = &rows->items[i]->key;
        if (other->table == key.table && other->seq == key.seq && txf_bytes_equal(other->part, key.part) &&
            txf_bytes_equal(other->name, key.name))
            return rows->items[i];
    }
    return NULL;
}

fake_backend *fake_backend_start(sim_world *world, fake_tables *tables) {
    fake_backend *backend = txf_arena_take(&world->arena, sizeof *backend);
    *backend = (fake_backend){.world = world, .tables = tables, .id = (int64_t)tables->backends.count};
    *TXF_APPEND(tables->backends) = backend;
    return backend;
}

void fake_backend_commit(fake_backend *backend) {
    fake_rows *rows = &backend->tables->rows;
    for (size_t i = 0; i < backend->writes.count; i++) {
        fake_row *written = backend->writes.items[i];
        fake_row *old = find(rows, written->key);
        written->committed_at = backend->world->calls;
        if (old)
            *old = *written;
        else if (!written->deleted)
            *TXF_APPEND(*rows) = written;
    }
    backend->writes.count = 0;
}

void fake_backend_end(fake_backend *backend) {
    if (backend->commit_on_its_way)
        return;
    backend->writes.count = 0;
    backend->ended = true;
}

static void finish(fake_backend *backend) {
    if (backend->commit_on_its_way)
        fake_backend_commit(backend);
    backend->commit_on_its_way = false;
    fake_backend_end(backend);
}

const fake_row *fake_read(const fake_backend *backend, fake_key key) {
    const fake_row *row = find(&backend->writes, key);
    if (!row)
        row = find(&backend->tables->rows, key);
    return row && !row->deleted ? row : NULL;
}

fake_row *fake_lock(fake_backend *backend, fake_key key) {
    sim_world *world = backend->world;
    fake_row *row = find(&backend->writes, key);
    if (row)
        return row;
    for (size_t i = 0; i < backend->tables->backends.count; i++) {
        fake_backend *holder = backend->tables->backends.items[i];
        if (!find(&holder->writes, key))
            continue;
        if (holder->prepared_as.gid[0])
            backend->timed_out = true;
        else
            finish(holder);
    }
    const fake_row *old = fake_read(backend, key);
    key.name = txf_arena_copy(&world->arena, key.name);
    key.part = txf_arena_copy(&world->arena, key.part);
    row = txf_arena_take(&world->arena, sizeof *row);
    *row = old ? *old : (fake_row){.key = key, .deleted = true};
    *TXF_APPEND(backend->writes) = row;
    return row;
}

void fake_tables_deliver_commits(fake_tables *tables) {
    for (size_t i = 0; i < tables->backends.count; i++)
        if (tables->backends.items[i]->commit_on_its_way)
            finish(tables->backends.items[i]);
}

void fake_tables_free(fake_tables *tables) {
    for (size_t i = 0; i < tables->backends.count; i++)
        free(tables->backends.items[i]->writes.items);
    free(tables->backends.items);
    free(tables->rows.items);
}
