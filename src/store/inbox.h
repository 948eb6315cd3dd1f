/* The ids that a transaction claims.
 *
 * An id is taken to be new until one query has looked up all of them. If any was known the transaction is run again,
 * before it has sent any SQL. The claims are plain inserts, so a rival's claim of the same id blocks and then fails
 * this one, and that rerun finds the id known. */
#ifndef TXF_STORE_INBOX_H
#define TXF_STORE_INBOX_H

#include "base/map.h"
#include "store/db.h"

typedef TXF_LIST(txf_call) txf_calls;

typedef struct txf_claim {
    txf_bytes id, stored;
} txf_claim;

typedef struct txf_inbox {
    txf_map seen;                /* In this transaction. */
    TXF_LIST(txf_claim) pending; /* Of those, the ones not yet looked up. */
    txf_map known;               /* Found in the table. These outlive a rollback. */
    txf_arena known_ids;
} txf_inbox;

bool txf_inbox_is_first(txf_inbox *inbox, txf_bytes id);

/* Looks up the pending ids and appends the calls that claim them, or gives TXF_RERUN. */
txf_status txf_inbox_flush(txf_inbox *inbox, txf_db *db, txf_bytes flow, txf_calls *calls, txf_arena *arena,
                           txf_error *error);

/* Looks up one id at once, among this transaction's own claims too, and appends its claim if it is new. */
txf_status txf_inbox_claim_now(txf_db *db, txf_bytes flow, txf_bytes id, bool *first, txf_calls *calls,
                               txf_arena *arena, txf_error *error);

void txf_inbox_rollback(txf_inbox *inbox);
void txf_inbox_free(txf_inbox *inbox); /* Leaves it empty and usable. */

#endif
