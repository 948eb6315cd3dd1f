/* The connection and the SQL that a database driver gives the store. */
#ifndef TXF_STORE_DB_H
#define TXF_STORE_DB_H

#include "txn/resource.h"

enum { TXF_SCHEMA_VERSION = 1 };

#define TXF_SQLSTATE_DEADLOCK "40P01"
#define TXF_SQLSTATE_DUPLICATE "23505"
#define TXF_SQLSTATE_LOCK_TIMEOUT "55P03"

static inline txf_bytes txf_cell(const txf_rows *rows, size_t row, size_t column) {
    TXF_CHECK(row < rows->count && column < rows->columns);
    return rows->cells[row * rows->columns + column];
}

int64_t txf_cell_integer(const txf_rows *rows, size_t row, size_t column); /* Null is 0. */

/* The comments give the parameters, and after the arrow the columns returned. */
typedef struct txf_dialect {
    const char *create_tables;
    txf_statement has_tables;  /* -> a row if so */
    txf_statement read_schema; /* -> version, id */

    txf_statement read_site; /* -> what a copy of the database would not share, but a standby does. May have no text. */

    txf_statement begin, commit;
    txf_statement savepoint, release, rollback_to, ping;
    /* milliseconds for a statement, and for idling, or 0. In a program's transaction it also keeps rivals from taking
     * it for a frozen worker's. No text if the driver minds `deadline`. */
    txf_statement limit_time;
    txf_statement share_turn, take_turn; /* flow */

    /* flow, source -> epoch, origin, major, minor, attempts, crashes, deaths */
    txf_statement claim_position;
    /* flow, source, epoch, old major, old minor, origin, major, minor, attempts, crashes, deaths.
     * Fails unless the row is as expected. */
    txf_statement move_position;

    txf_statement find_ids;   /* flow, ids -> the place in the list, from 1, of each that is known */
    txf_statement digest_ids; /* ids -> the SHA-256 of each, in order. No text if any id can be a key. */
    txf_statement insert_id;  /* flow, id */
    /* flow, place, about how many rows to look at, milliseconds to keep -> the next place, the rows deleted.
     * A place is empty at both ends of the table. */
    txf_statement expire_ids;
    txf_statement read_sweep; /* flow -> place */
    txf_statement save_sweep; /* flow, place */

    txf_statement insert_dead_letter; /* flow, source, key, value, headers, code, error */

    txf_statement create_head;    /* flow, sink, id */
    txf_statement read_head;      /* flow, sink -> id, seq, published seq, its token */
    txf_statement append_journal; /* flow, sink, token, size, records -> seq */
    txf_statement read_journal;   /* flow, sink, first seq, most bytes -> seq, token, records */
    txf_statement find_journal;   /* flow, sink, seq -> token */
    txf_statement trim_journal;   /* flow, sink, published seq */
    txf_statement journal_depth;  /* flow -> sink, rows, bytes, for each sink with unpublished rows */

    /* -> a row if the open transaction has written, with a receipt or null. No text if it cannot tell. */
    txf_statement has_written;
    txf_statement insert_decision;  /* gid, flow, branches. It waits for an open insert of the same gid. */
    txf_statement read_decisions;   /* -> gid, flow, branches */
    txf_statement drop_decision;    /* gid */
    txf_statement insert_heuristic; /* gid, resource, decision, outcome. A repeat does nothing. */
    txf_statement read_heuristics;  /* -> gid, resource, decision, outcome */
    txf_statement drop_heuristics;  /* gid */

    txf_statement enqueue;       /* queue, key, value, headers */
    txf_statement enqueue_later; /* queue, key, value, headers, milliseconds */
    txf_statement read_queue;   /* queue, most rows, most bytes -> DUE/ID, key, value, headers, of those that are due */
    txf_statement browse_queue; /* queue, last due seen, last id seen, latest due -> DUE/ID, value */
    txf_statement dequeue;      /* queue, due, ids */
    txf_statement queue_span;   /* queue -> the lowest and the highest id that is due */

    txf_statement plan_append; /* flow, path, seq, length -> seq, length, as noted for this or a later row */

    txf_statement
        keep_lease; /* The same -> 1 if it is held, 0 if by another, or no row. No text if that is not cheaper. */
    txf_statement take_lease; /* name, owner, seconds -> a row if it is held */
    txf_statement drop_lease; /* name, owner */

    const struct txf_poll_dialect *poll;
    const struct txf_group_dialect *groups;
} txf_dialect;

typedef struct txf_db txf_db;

/* See txf_branch_ops. An operation that leaves the connection unusable sets `db->broken`. */
typedef struct txf_db_two_phase {
    txf_status (*prepare)(txf_db *db, txf_error *error);                  /* The open transaction, as `db->xid`. */
    txf_status (*scan)(txf_db *db, txf_xids *prepared, txf_error *error); /* Those of this database alone. */
    txf_status (*finish)(txf_db *db, const txf_xid *xid, txf_ending *ending, txf_error *error);
    txf_status (*audit)(txf_db *db, txf_bytes receipt, const char **heuristic, txf_error *error); /* May be NULL. */
    bool holds_prepared; /* Only this connection can end a branch that it has prepared, until it closes. */
} txf_db_two_phase;

typedef struct txf_db_ops {
    /* Runs calls in order, up to the first error. `db->failed` then names its statement. With `strict`, an error is
     * certain to be its own call's. The commit statement gives TXF_UNKNOWN if its answer is lost. */
    txf_status (*run)(txf_db *db, const txf_call *calls, size_t count, bool strict, txf_arena *arena, txf_error *error);
    /* Runs several statements as one transaction, one instance at a time. */
    txf_status (*script)(txf_db *db, const char *sql, txf_error *error);
    void (*rollback)(txf_db *db); /* If it cannot, it sets `db->broken`. */
    txf_bytes (*list)(const txf_bytes *items, size_t count, txf_arena *arena);
    void (*close)(txf_db *db);

    /* The rest may be NULL. */

    /* Sets `db->broken` if the server has closed the idle connection. It makes no call. */
    void (*notice_loss)(txf_db *db);
    /* Gives the driver's handle to other code, which cannot commit the open transaction until the loan ends.
     * `check_loan` gives the error that has left that transaction unusable. */
    txf_status (*lend)(txf_db *db, void **handle, txf_error *error);
    txf_status (*check_loan)(txf_db *db, bool ends, txf_error *error);
} txf_db_ops;

struct txf_db {
    const txf_db_ops *ops;
    const txf_dialect *dialect;
    const txf_db_two_phase *two_phase; /* NULL if it cannot prepare. */
    /* Not NULL if its transactions are branches. It is set before `begin`, which may lengthen the qualifier. */
    txf_xid *xid;
    /* May be NULL. Its other databases see it idle, so a driver that can keeps it alive during a long wait. */
    struct txf_txn *waiting;
    const txf_statement *failed;
    bool keeps_nothing; /* It cannot hold txflow's tables, and a statement that needs one gives TXF_STOP. */
    bool broken;
    bool rolled_back;     /* With the last error, the database ended the whole transaction by itself. */
    bool one_unit;        /* The calls' messages are parts of one, so constraints wait for the commit. */
    bool unrepeatable;    /* The transaction cannot be run again. */
    txf_time deadline;    /* For these calls, or 0. */
    struct txf_db *outer; /* A connection of this thread whose open transaction waits for this one. May be NULL. */
    char id[TXF_IDENTITY_SIZE]; /* Of txflow's tables in this database. */
};

#define TXF_DATABASE_OPTIONS(config)                                                                                   \
    {.key = "lock_timeout",                                                                                            \
     .type = TXF_OPTION_DURATION,                                                                                      \
     .offset = offsetof(config, lock_timeout),                                                                         \
     .fallback = "10s",                                                                                                \
     .doc = "How long a statement waits for a lock."},                                                                 \
        {.key = "schema",                                                                                              \
         .type = TXF_OPTION_SCRIPT,                                                                                    \
         .offset = offsetof(config, schema),                                                                           \
         .doc = "SQL that is run at every start, in one transaction."}

/* The error of a borrower that has ended the transaction. */
txf_status txf_db_refuse_borrower(txf_error *error);

txf_status txf_db_init_resource(txf_resource *resource, txf_error *error);
void txf_db_free_resource(txf_resource *resource);

/* Runs it only on the first connection that this process makes to the resource. */
txf_status txf_db_run_schema(txf_db *db, const txf_resource *resource, const char *schema, txf_error *error);

/* Makes *db a working connection, to a database that has txflow's tables. */
txf_status txf_db_ensure(txf_db **db, txf_resource *resource, txf_error *error);
void txf_db_close(txf_db **db);

/* txf_db_query() for one integer. With no row, or a null, *out stays as it is. */
txf_status txf_db_number(txf_db *db, const txf_statement *statement, const txf_bytes *arguments, int64_t *out,
                         txf_error *error);

/* Runs one of txflow's own statements. No message is to blame for its failure, so that is an outage. */
txf_status txf_db_query(txf_db *db, const txf_statement *statement, const txf_bytes *arguments, txf_rows *rows,
                        txf_arena *arena, txf_error *error);

#endif
