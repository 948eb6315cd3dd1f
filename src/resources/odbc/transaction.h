/* Begins and ends transactions. On MariaDB each one that writes is an XA transaction, even if it commits in one phase:
 * in those the server refuses whatever would commit on the way, such as DDL or a procedure's COMMIT. */
#ifndef TXF_RESOURCES_ODBC_TRANSACTION_H
#define TXF_RESOURCES_ODBC_TRANSACTION_H

#include "resources/odbc/connection.h"

txf_status txf_odbc_begin(txf_odbc *db, txf_error *error);
txf_status txf_odbc_begin_reading(txf_odbc *db, txf_error *error);
txf_status txf_odbc_commit(txf_odbc *db, txf_error *error); /* Whatever it gives, the transaction is over. */
void txf_odbc_rollback(txf_db *base);

/* For two_phase.c. */
void txf_odbc_name_branch(char out[TXF_XID_SIZE], const txf_odbc *db, const txf_xid *xid);
txf_status txf_odbc_end_work(txf_odbc *db, txf_error *error); /* Before a prepare or a commit. */
void txf_odbc_forget_transaction(txf_odbc *db);

txf_status txf_odbc_set_savepoint(txf_odbc *db, txf_error *error);
txf_status txf_odbc_release_savepoint(txf_odbc *db, txf_error *error);
txf_status txf_odbc_return_to_savepoint(txf_odbc *db, txf_error *error);

#endif
