/* The two phases that surround the decider's commit when a transaction has branches.
 *
 * T1  No branch is prepared until the decision row is in the decider's open transaction. Whoever can insert that gid
 *     therefore knows that the transaction will never commit.
 * T2  A branch is rolled back only if the decider is known not to have committed.
 * T3  The decision row stays until every branch has committed, and the output waits as long.
 */
#ifndef TXF_TXN_TWO_PHASE_H
#define TXF_TXN_TWO_PHASE_H

#include "txn/txn.h"

/* Recovery leaves a branch to its owner for at least this long. */
#define TXF_RECOVERY_GRACE (200 * TXF_MILLISECOND)

/* Branches and decisions are found by identity, so no two resources may share one. */
txf_status txf_check_identities(const txf_resource *a, const txf_session *of_a, const txf_resource *b,
                                const txf_session *of_b, txf_error *error);

/* Sets *committer to the one whose commit is the commit point: a branch if nothing else has written. */
txf_status txf_prepare_branches(txf_txn *txn, txf_txn **committer, txf_error *error);

/* Ends the branches as `outcome` says. What it cannot do is left to recovery, and sets `txn->unsettled`. */
void txf_finish_branches(txf_txn *txn, const txf_txn *committer, txf_status outcome);

/* Stores a heuristic outcome, and then tells the resource to forget it. With no decider it is only logged. */
txf_status txf_note_ending(txf_session *decider, const txf_resource *resource, txf_session *branch, const txf_xid *xid,
                           const txf_ending *ending, txf_error *error);
void txf_heuristic_report(const txf_log *log, const txf_heuristic *heuristic);

/* Ends one prepared branch, and notes how. */
txf_status txf_end_branch(txf_session *decider, const txf_resource *resource, txf_session *branch, const txf_xid *xid,
                          txf_ending *ending, txf_error *error);

#endif
