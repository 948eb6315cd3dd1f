/* The store's view of a connection through ODBC. */
#ifndef TXF_RESOURCES_ODBC_DRIVER_H
#define TXF_RESOURCES_ODBC_DRIVER_H

#include "resources/odbc/connection.h"
#include "store/groups/dialect.h"
#include "store/poll/dialect.h"
#include "txn/demand.h"

#define TXF_MARIADB_NOW_MS "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)"
#define TXF_MARIADB_ITEMS(list, type)                                                                                  \
    "JSON_TABLE(" list ", '$[*]' COLUMNS (place FOR ORDINALITY, hex " type " CHARSET ascii PATH '$')) items"

extern const txf_dialect txf_mariadb_dialect;
extern const txf_poll_dialect txf_mariadb_poll_dialect;
extern const txf_group_dialect txf_mariadb_group_dialect;
extern const txf_db_two_phase txf_mariadb_two_phase;
extern const txf_input_type txf_odbc_outbox_type;

/* Sets *out even if it fails. It does not run the resource's schema. */
txf_status txf_odbc_open(txf_db **out, txf_resource *resource, txf_error *error);

/* The error for what only MariaDB can do. */
txf_status txf_odbc_refuse_product(const txf_odbc *db, txf_error *error);

void txf_odbc_inspect(txf_demand *demand, txf_findings *findings);

#endif
