/* Reads the messages of PostgreSQL's pgoutput plugin: protocol 1, values as text. */
#ifndef TXF_RESOURCES_POSTGRES_PGOUTPUT_H
#define TXF_RESOURCES_POSTGRES_PGOUTPUT_H

#include "base/arena.h"
#include "message/value.h"
#include "resources/postgres/types.h"

typedef struct txf_column {
    txf_bytes name;
    uint32_t type;
    int32_t modifier;
} txf_column;

typedef struct txf_relation {
    uint32_t id;
    txf_bytes schema, name;
    txf_column *columns;
    size_t column_count;
} txf_relation;

typedef struct txf_change {
    enum {
        TXF_CHANGE_OTHER,
        TXF_CHANGE_BEGIN,
        TXF_CHANGE_COMMIT,
        TXF_CHANGE_RELATION,
        TXF_CHANGE_INSERT,
        TXF_CHANGE_MESSAGE,
        TXF_CHANGE_LOOSE_MESSAGE, /* It belongs to no transaction. */
    } kind;
    uint64_t lsn;      /* Of a begin, where its commit record starts. Of a commit or message, where the record ends. */
    uint64_t time;     /* Of a begin: when it committed. */
    uint32_t relation; /* Of a relation or an insert. */
    txf_bytes prefix;  /* Of a message. */
    txf_bytes data;    /* An insert's tuple, or a message's content. */
} txf_change;

/* Each gives false if the bytes are malformed. What they fill in points into the bytes. */
bool txf_pgoutput_change(txf_change *out, txf_bytes message);
bool txf_pgoutput_relation(txf_relation *out, txf_bytes message, txf_arena *arena);
bool txf_pgoutput_tuple(txf_bytes *values, size_t count, txf_bytes tuple);

/* The place of the column, or the count of columns. */
size_t txf_relation_find(const txf_relation *relation, txf_bytes name);

/* A column's own bytes: a bytea's, and otherwise its text. */
txf_bytes txf_column_bytes(const txf_column *column, txf_bytes text, txf_arena *arena);
/* Numbers, booleans and JSON keep their kind. The rest are strings. */
txf_value txf_column_value(const txf_column *column, txf_bytes text, txf_arena *arena);

#endif
