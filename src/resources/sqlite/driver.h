/* SQLite behind the store's interface.
 *
 * A statement's text may hold several. One with a list parameter runs once for each item, with :place as its place. */
#ifndef TXF_RESOURCES_SQLITE_DRIVER_H
#define TXF_RESOURCES_SQLITE_DRIVER_H

#include "store/db.h"
#include "txn/demand.h"

typedef struct txf_sqlite_config {
    const char *path;
    const char *schema;
    txf_time lock_timeout;
} txf_sqlite_config;

extern const txf_dialect txf_sqlite_dialect;
extern const struct txf_poll_dialect txf_sqlite_poll_dialect;
extern const struct txf_group_dialect txf_sqlite_group_dialect;
extern const txf_input_type txf_sqlite_outbox_type;

txf_status txf_sqlite_open(txf_db **out, txf_resource *resource, const char *path, txf_error *error);
txf_status txf_sqlite_open_trial(txf_db **out, txf_resource *resource, txf_error *error);

/* Runs the resource's schema and prepares the statements, in a transaction that is rolled back. */
void txf_sqlite_inspect(txf_demand *demand, txf_findings *findings);

#endif
