/* Finishes the two-phase commits that their owners could not. Any number of instances may do so at once.
 *
 * R1  A branch is touched only if its gid names one of the deciders at hand, and only as that decider says.
 * R2  Decisions are read before branches are scanned, so a decided branch that a scan lacks has ended.
 * R3  A decision is deleted only after a scan of each of its branches, found by identity, has succeeded.
 */
#ifndef TXF_STORE_RECOVERY_H
#define TXF_STORE_RECOVERY_H

#include "store/decisions.h"
#include "txn/txn.h"

/* A database or an XA resource, as a decider, a holder of branches, or both. */
typedef struct txf_party {
    txf_resource *resource;
    txf_session *session;

    /* What the last survey found. */
    txf_error trouble; /* Unless its status is TXF_OK, the rest is empty and says nothing. */
    txf_rows decisions;
    txf_xids prepared;
} txf_party;

typedef struct txf_parties {
    TXF_LIST(txf_party) all;
    txf_arena arena;
    bool owns_sessions; /* It connects them too. */
} txf_parties;

void txf_parties_add(txf_parties *parties, txf_resource *resource); /* With a session of its own, once. */
void txf_parties_free(txf_parties *parties);

void txf_parties_survey(txf_parties *parties);

txf_db *txf_party_db(const txf_party *party); /* NULL if it cannot decide, or is in trouble. */
txf_party *txf_parties_decider_of(const txf_parties *parties, const char *gid); /* NULL if none is at hand. */
const char *txf_party_decision_for(const txf_party *decider, const char *gid); /* Its flow, or NULL if none was seen. */

/* Surveys, and settles what has stayed in doubt for a moment. It does all that it can, and gives the first error. */
txf_status txf_recover(txf_parties *parties, txf_error *error);

/* The same for a claim, over a transaction's own sessions. See txf_decider_ops. */
txf_status txf_recover_for_claim(txf_txn *txn, txf_error *error);

#endif
