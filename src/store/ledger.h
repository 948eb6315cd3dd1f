/* A database as a flow's decider, or as one of its parts. */
#ifndef TXF_STORE_LEDGER_H
#define TXF_STORE_LEDGER_H

#include "store/db.h"
#include "txn/plan.h"

txf_session *txf_ledger_open(txf_resource *database, const txf_plan *plan);
txf_db *txf_ledger_connection(const txf_session *session); /* After a claim that has succeeded. */

#endif
