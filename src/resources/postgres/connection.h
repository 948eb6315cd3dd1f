/* A libpq connection whose waits cannot last for ever.
 *
 * Behind a pooler each transaction may get another server process, so nothing may be left in the session or expected
 * of it. Each transaction then makes its own settings, and takes a name by which its process can be found. */
#ifndef TXF_RESOURCES_POSTGRES_CONNECTION_H
#define TXF_RESOURCES_POSTGRES_CONNECTION_H

#include <libpq-fe.h>
#include <poll.h>

#include "txn/resource.h"

#define TXF_PG_ENABLE_PREPARE "Run ALTER SYSTEM SET max_prepared_transactions = 100; and restart the server."

typedef struct txf_pg_config {
    const char *url;
    const char *direct_url, *password; /* May be NULL. */
    const char *schema;
    txf_time lock_timeout;
} txf_pg_config;

typedef enum txf_pg_purpose {
    TXF_PG_SQL,
    TXF_PG_DECODING, /* SQL, with values printed the same way as on the next one. */
    TXF_PG_REPLICATION,
    TXF_PG_WATCHDOG,
} txf_pg_purpose;

typedef struct txf_pg {
    txf_resource *resource;
    PGconn *conn;
    txf_pg_purpose purpose;
    bool pooled;
    char backend[160];        /* The server process's id, as an SQL expression. */
    char settings[512];       /* The statement that makes them: for the session or, if pooled, for a transaction. */
    bool claiming;            /* Whichever txflow holds the lock that this one waits for has lost its right to it. */
    bool skipped_publication; /* The server has warned that it drops rows. */
    txf_status (*while_waiting)(void *context, txf_error *error); /* May be NULL. An error ends the wait. */
    void *context;
    struct txf_pg *outer; /* This thread's connection whose open transaction waits for this one. May be NULL. */
    bool deadlocked;      /* The statement was cancelled, because it waited for that one. */
} txf_pg;

/* `pg` must not move while it is open. */
txf_status txf_pg_open(txf_pg *pg, txf_resource *resource, txf_pg_purpose purpose, txf_error *error);
void txf_pg_close(txf_pg *pg);

static inline bool txf_pg_is_open(const txf_pg *pg) {
    return pg->conn && PQstatus(pg->conn) == CONNECTION_OK;
}

/* Whether the next statement starts a transaction that lacks the settings. */
static inline bool txf_pg_needs_settings(const txf_pg *pg) {
    return pg->pooled && PQtransactionStatus(pg->conn) == PQTRANS_IDLE;
}

static inline bool txf_pg_is_ready(const txf_pg *pg, short events, int timeout_ms) {
    return poll(&(struct pollfd){.fd = PQsocket(pg->conn), .events = events}, 1, timeout_ms) > 0;
}

/* Each of these closes the connection if it fails. */
txf_status txf_pg_lost(txf_pg *pg, txf_error *error);
txf_status txf_pg_flush(txf_pg *pg, txf_error *error);
txf_status txf_pg_result(txf_pg *pg, PGresult **out, txf_error *error); /* PQgetResult. */
txf_status txf_pg_poll(txf_pg *pg, txf_time wait, txf_error *error);    /* Takes in what arrives within `wait`. */

/* Reads the results of what was sent, up to the start of a COPY, and gives the last one or the first error.
 * `out` may be NULL. */
txf_status txf_pg_finish(txf_pg *pg, PGresult **out, txf_error *error);
txf_status txf_pg_exec(txf_pg *pg, PGresult **out, txf_error *error, const char *format, ...) TXF_PRINTF(4, 5);

/* inspect.c. Begins a transaction that is never committed, and runs the resource's schema in it. */
txf_status txf_pg_try_schema(txf_pg *pg, txf_error *error);

/* errors.c. Classes the server's error by who is at fault. */
txf_status txf_pg_error(txf_pg *pg, const PGresult *result, txf_error *error);

/* For text that has to stand in a command. The results live in the arena. */
const char *txf_pg_literal(const char *text, txf_arena *arena);
const char *txf_pg_identifier(const char *name, txf_arena *arena);

#endif
