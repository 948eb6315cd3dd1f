/* Deletes a flow's expired ids from the inbox, on a thread and a connection of its own, under a lease.
 *
 * An index on the time would slow every claim. So the sweeper passes over the table in the order in which it is
 * stored, a small piece to a transaction. Its place is saved, so that short runs add up to a pass. */
#ifndef TXF_STORE_SWEEPER_H
#define TXF_STORE_SWEEPER_H

#include "txn/resource.h"

typedef struct txf_sweeper txf_sweeper;

txf_sweeper *txf_sweeper_start(txf_resource *database, const char *flow, txf_time keep);

/* Lets a pass go on for `grace`, and frees the sweeper. False if it is still in a call at `deadline`. */
bool txf_sweeper_stop(txf_sweeper *sweeper, txf_time grace, txf_time deadline);

#endif
