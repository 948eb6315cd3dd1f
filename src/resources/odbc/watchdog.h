/* Finds out why a connection to MariaDB is silent, and ends the sessions of a txflow that has frozen. */
#ifndef TXF_RESOURCES_ODBC_WATCHDOG_H
#define TXF_RESOURCES_ODBC_WATCHDOG_H

#include "resources/odbc/connection.h"

#define TXF_ODBC_SUSPICIOUS_SILENCE (2 * TXF_SECOND)

/* Asks, on a second connection, whether a silence is a slow statement, a lock, or a connection that is dead. */
txf_status txf_odbc_check_silence(txf_odbc *db, txf_time silence, txf_error *error);

/* Cancels the statement if it waits for the outer transaction. */
txf_status txf_odbc_check_for_deadlock(txf_odbc *db, txf_error *error);

/* Ends the session if it is a txflow's, outside a program's transaction, and has stalled. */
txf_status txf_odbc_end_if_stalled(txf_odbc *db, int64_t session, txf_error *error);

/* The same for one that holds a prepared branch, even if that is a program's. */
txf_status txf_odbc_evict(txf_odbc *db, int64_t session, txf_error *error);

#endif
