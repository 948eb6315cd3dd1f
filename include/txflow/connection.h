/* For code that talks to libpq, SQLite or an XA resource manager itself. It must link the same copy of that library as
 * txflow does. */
#ifndef TXFLOW_CONNECTION_H
#define TXFLOW_CONNECTION_H

#include <txflow/transaction.h>

TXF_BEGIN_DECLARATIONS

struct pg_conn; /* PGconn */
struct sqlite3;

/** Lend the transaction's connection until this scope ends, or give NULL and fail the transaction. Do not commit, roll
 *  back, close it or change its settings: a COMMIT is made to fail. On PostgreSQL a statement that fails sticks; on
 *  SQLite, check each result. `database` is NULL for the only one. */
TXF_API struct pg_conn *txf_borrow_postgres(txf_transaction *transaction, const char *database);
TXF_API struct sqlite3 *txf_borrow_sqlite(txf_transaction *transaction, const char *database);

/** Calls xa_open on this thread, for a manager whose handles must be made outside a transaction. A transaction or a
 *  handler that uses the resource does so by itself. xa_close follows when the thread exits or frees the app. */
TXF_API txf_status txf_app_open_xa(txf_app *app, const char *resource, txf_error *error);

/** A row with Debezium's columns. */
typedef struct txf_outbox_event {
    const char *aggregate_type;
    txf_bytes key, payload;
    const char *type;  /**< Defaults to `aggregate_type`. */
    const char *id;    /**< Defaults to a new UUID. */
    const char *table; /**< Defaults to "outbox". Letters, digits, underscores and a dot. */
} txf_outbox_event;

/** Insert the event on the caller's own connection, which must be in a transaction. They need no app. `error` may be
 *  NULL. After a failure, roll back. */
TXF_API txf_status txf_write_outbox_postgres(struct pg_conn *connection, const txf_outbox_event *event,
                                             txf_error *error);
TXF_API txf_status txf_write_outbox_sqlite(struct sqlite3 *connection, const txf_outbox_event *event, txf_error *error);

TXF_END_DECLARATIONS

#endif
