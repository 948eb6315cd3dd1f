/* How a worker finds its messages' groups without a round trip for each.
 *
 * The first run of a batch only scouts: its messages end at the step, which notes their groups, and the batch is run
 * again. That run locks and reads all of them at once, and writes what has changed just before the commit.
 * A transaction that cannot be run again for nothing locks and writes one group at a time. */
#ifndef TXF_STORE_GROUPS_SCOUT_H
#define TXF_STORE_GROUPS_SCOUT_H

#include "store/groups/group.h"

typedef struct txf_scout {
    txf_groups groups;
    txf_map noted; /* These outlive a rollback. */
    TXF_LIST(txf_bytes) ids;
    txf_arena arena;
    int trips;     /* Since the last commit. */
    bool scouting; /* The open transaction will not commit. */
    bool hooked;   /* To the open transaction. */
} txf_scout;

/* Gives the group, locked, or NULL while it is scouting. After TXF_OK, txf_scout_leave() must follow. */
txf_status txf_scout_enter(txf_scout *scout, txf_txn *txn, txf_bytes id, txf_group **out, txf_error *error);

/* Gives `status`, unless it fails itself. */
txf_status txf_scout_leave(txf_scout *scout, txf_status status, txf_error *error);

void txf_scout_free(txf_scout *scout); /* Leaves it usable. */

#endif
