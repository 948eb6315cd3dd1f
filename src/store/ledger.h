/* A database as a flow's decider. */
#ifndef TXF_STORE_LEDGER_H
#define TXF_STORE_LEDGER_H

#include "txn/plan.h"

txf_session *txf_ledger_open(txf_resource *database, const txf_plan *plan);

#endif
