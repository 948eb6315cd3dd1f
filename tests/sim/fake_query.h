/* What the meanings of the fake database's statements are written with. */
#ifndef SIM_FAKE_QUERY_H
#define SIM_FAKE_QUERY_H

#include "base/text.h"
#include "store/db.h"
#include "world.h"

enum { MOST_CELLS = 256 };

typedef struct query {
    fake_backend *backend;
    sim_world *world;
    const txf_bytes *arguments;
    txf_rows *rows;
    txf_arena *arena;
    txf_error *error; /* Its status says whether the statement failed. */
} query;

static inline int64_t integer(const query *q, size_t index) {
    int64_t value = 0;
    bool parsed = txf_parse_integer(q->arguments[index], &value);
    TXF_CHECK(parsed);
    return value;
}

static inline txf_bytes stored(const query *q, size_t index) {
    return txf_arena_copy(&q->world->arena, q->arguments[index]);
}

static inline txf_bytes cell(const query *q, int64_t value) {
    return txf_arena_integer(q->arena, value);
}

static inline void add_row(const query *q, const txf_bytes *cells, size_t count) {
    txf_rows *rows = q->rows;
    if (!rows->cells)
        rows->cells = txf_arena_take(q->arena, MOST_CELLS * sizeof *cells);
    TXF_CHECK((rows->count + 1) * count <= MOST_CELLS);
    for (size_t i = 0; i < count; i++)
        rows->cells[rows->count * count + i] =
            (txf_bytes){cells[i].data ? txf_arena_text(q->arena, cells[i]) : NULL, cells[i].size};
    rows->columns = count;
    rows->count++;
}

#define GIVE(q, ...) add_row(q, (txf_bytes[]){__VA_ARGS__}, sizeof((txf_bytes[]){__VA_ARGS__}) / sizeof(txf_bytes))

/* Most keys are the statement's first two parameters. */
static inline fake_key key_in(const query *q, fake_table table, int64_t seq) {
    return (fake_key){table, q->arguments[0], q->arguments[1], seq};
}

static inline fake_row *upsert(const query *q, fake_key key) {
    fake_row *row = fake_lock(q->backend, key);
    row->deleted = false;
    return row;
}

static inline fake_row *insert(const query *q, fake_key key) {
    if (!fake_lock(q->backend, key)->deleted)
        txf_error_set(q->error, TXF_FAILED, TXF_SQLSTATE_DUPLICATE, "duplicate key");
    return upsert(q, key);
}

#endif
