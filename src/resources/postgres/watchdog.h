/* Finds out why a connection is silent. */
#ifndef TXF_RESOURCES_POSTGRES_WATCHDOG_H
#define TXF_RESOURCES_POSTGRES_WATCHDOG_H

#include "resources/postgres/connection.h"

#define TXF_PG_SUSPICIOUS_SILENCE (2 * TXF_SECOND)

/* Asks, on a second connection, whether a silence is a slow statement, a lock, or a connection that is dead. */
txf_status txf_pg_check_silence(txf_pg *pg, txf_time silence, txf_error *error);

/* Cancels the statement if it waits for the outer transaction. */
txf_status txf_pg_check_for_deadlock(txf_pg *pg, txf_error *error);

#endif
