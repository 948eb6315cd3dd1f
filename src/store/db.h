/* The connection and the SQL that a database driver gives the store. */
#ifndef TXF_STORE_DB_H
#define TXF_STORE_DB_H

#include "txn/resource.h"

enum { TXF_SCHEMA_VERSION = 1 };

#define TXF_SQLSTATE_DEADLOCK "40P01"
#define TXF_SQLSTATE_DUPLICATE "23505"

typedef struct txf_rows {
    size_t count, columns;
    txf_bytes *cells; /* Each has a zero byte after it. */
} txf_rows;

static inline txf_bytes txf_cell(const txf_rows *rows, size_t row, size_t column) {
    TXF_CHECK(row < rows->count && column < rows->columns);
    return rows->cells[row * rows->columns + column];
}

int64_t txf_cell_integer(const txf_rows *rows, size_t row, size_t column); /* Null is 0. */

typedef struct txf_call {
    const txf_statement *statement;
    const txf_bytes *arguments;
    txf_rows *rows;  /* NULL if they are not wanted. */
    int32_t message; /* Or TXF_NO_CULPRIT, in txflow's own calls. */
} txf_call;

/* The comments give the parameters, and after the arrow the columns returned. */
typedef struct txf_dialect {
    const char *create_tables;
    txf_statement has_tables;  /* -> a row if so */
    txf_statement read_schema; /* -> version, id */

    txf_statement begin, commit;
    txf_statement share_turn, take_turn; /* flow */

    /* flow, source -> epoch, origin, major, minor, attempts, crashes, deaths */
    txf_statement claim_position;
    /* flow, source, epoch, old major, old minor, origin, major, minor, attempts, crashes, deaths.
     * Fails unless the row is as expected. */
    txf_statement move_position;

    txf_statement find_ids;   /* flow, ids -> the place in the list, from 1, of each that is known */
    txf_statement digest_ids; /* ids -> the SHA-256 of each, in order */
    txf_statement insert_id;  /* flow, id */

    txf_statement insert_dead_letter; /* flow, source, key, value, headers, code, error */

    txf_statement create_head;    /* flow, sink, id */
    txf_statement read_head;      /* flow, sink -> id, seq, published seq, its token */
    txf_statement append_journal; /* flow, sink, token, size, records -> seq */
    txf_statement read_journal;   /* flow, sink, first seq, most bytes -> seq, token, records */
    txf_statement find_journal;   /* flow, sink, seq -> token */
    txf_statement trim_journal;   /* flow, sink, published seq */
    txf_statement journal_depth;  /* flow -> sink, rows, bytes, for each sink with unpublished rows */

    txf_statement take_lease; /* name, owner, seconds -> a row if it is held */
    txf_statement drop_lease; /* name, owner */
} txf_dialect;

typedef struct txf_db txf_db;

typedef struct txf_db_ops {
    /* Runs calls in order, up to the first error. `db->failed` then names its statement. With `strict`, an error is
     * certain to be its own call's. The commit statement gives TXF_UNKNOWN if its answer is lost. */
    txf_status (*run)(txf_db *db, const txf_call *calls, size_t count, bool strict, txf_arena *arena, txf_error *error);
    /* Runs several statements as one transaction, one instance at a time. */
    txf_status (*script)(txf_db *db, const char *sql, txf_error *error);
    void (*rollback)(txf_db *db); /* If it cannot, it sets `db->broken`. */
    txf_bytes (*list)(const txf_bytes *items, size_t count, txf_arena *arena);
    void (*close)(txf_db *db);
} txf_db_ops;

struct txf_db {
    const txf_db_ops *ops;
    const txf_dialect *dialect;
    const txf_statement *failed;
    bool broken;
    char id[TXF_IDENTITY_SIZE]; /* Of txflow's tables in this database. */
};

/* Makes *db a working connection, to a database that has txflow's tables. */
txf_status txf_db_ensure(txf_db **db, txf_resource *resource, txf_error *error);
void txf_db_close(txf_db **db);

/* Runs one of txflow's own statements. No message is to blame for its failure, so that is an outage. */
txf_status txf_db_query(txf_db *db, const txf_statement *statement, const txf_bytes *arguments, txf_rows *rows,
                        txf_arena *arena, txf_error *error);

#endif
