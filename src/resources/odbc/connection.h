/* A connection through ODBC, to MariaDB or to any other database, whose waits cannot last for ever. */
#ifndef TXF_RESOURCES_ODBC_CONNECTION_H
#define TXF_RESOURCES_ODBC_CONNECTION_H

#include "resources/odbc/line.h"
#include "store/db.h"

/* Each session of txflow's holds a user lock, whose name is this and the session's id. Anyone can ask about a lock. */
#define TXF_MARIADB_BADGE "'txflow/'"
/* It holds this one too during a program's transaction, which may idle as long as it likes. */
#define TXF_MARIADB_PROGRAM_BADGE "'txflow-program/'"

/* And one that ends with its `owner`. Unlike an id, that is not used again after the server restarts. */
#define TXF_MARIADB_OWNER "txflow-owner/"

enum { TXF_MARIADB_SYNTAX_ERROR = 1064, TXF_MARIADB_NO_SUCH_TABLE = 1146, TXF_XID_SIZE = 320 };

typedef struct txf_odbc_config {
    const char *connection;
    const char *schema;
    txf_time lock_timeout;
} txf_odbc_config;

typedef struct txf_odbc {
    txf_db base;
    txf_resource *resource;
    txf_odbc_line *line; /* NULL once the connection is lost. */
    txf_odbc_request *request;
    int native_error; /* The server's number for the last error, or 0. */
    char product[64];
    bool is_mariadb;
    txf_time answered_at;
    txf_time patience; /* For an answer. If 0, a watchdog decides. */

    /* Of a MariaDB session. */
    int64_t session, largest_packet;
    int64_t format;  /* Of this database's branches: a hash of its name. */
    char owner[40];  /* The session's id and a random number. It ends the qualifier of each of its branches. */
    bool sees_locks; /* The user has the PROCESS privilege. */
    bool claiming;   /* Whichever txflow holds the lock that this one waits for has lost its right to it. */
    bool deadlocked; /* The statement was cancelled, because it waited for the outer transaction. */

    /* Of the open transaction. */
    bool begun;
    bool aborted; /* A statement has failed, so only a rollback or a savepoint's is allowed. */
    bool limited; /* It has changed the session's time limits. */
    bool wrote;   /* For certain. A query can write too, through a function. */
    int savepoints;
    char xid[TXF_XID_SIZE]; /* As XA statements write it, or empty. */

    TXF_LIST(struct txf_odbc_form *) forms;
} txf_odbc;

/* On failure these leave `db` as txf_odbc_hang_up does. A watchdog's connection is not set up for flows. */
txf_status txf_odbc_connect(txf_odbc *db, txf_resource *resource, txf_error *error);
txf_status txf_odbc_connect_watchdog(txf_odbc *db, txf_resource *resource, txf_error *error);
void txf_odbc_hang_up(txf_odbc *db);

/* Starts `db->request`, for the caller to complete and perform. */
txf_status txf_odbc_ask(txf_odbc *db, txf_odbc_action action, txf_bytes text, txf_error *error);

/* Sends the request and waits. TXF_OUTAGE means that the connection is closed. */
txf_status txf_odbc_perform_request(txf_odbc *db, txf_error *error);

/* Appends the answer's rows. A flow's become JSON, so there bytes are written as PostgreSQL writes a bytea. */
void txf_odbc_take_rows(const txf_odbc *db, txf_rows *rows, bool for_flow, txf_arena *arena);

/* Runs one statement, unprepared. `rows` and `arena` may be NULL. */
txf_status txf_odbc_exec(txf_odbc *db, txf_rows *rows, txf_arena *arena, txf_error *error, const char *format, ...)
    TXF_PRINTF(5, 6);

/* Gives the session the time limits that it has outside a program's transaction. */
txf_status txf_odbc_reset_limits(txf_odbc *db, txf_error *error);

/* errors.c. Classes the failed request's error by who is at fault. */
txf_status txf_odbc_error(txf_odbc *db, txf_error *error);

#endif
