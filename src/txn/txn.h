/* A worker's transaction, used again and again. This is the one commit path.
 *
 * I1  Output is only staged until commit, so a rollback never involves a broker.
 * I2  The lanes' checkpoints commit with the work, in the decider's one local commit.
 * I3  After TXF_OUTAGE or TXF_UNKNOWN nothing commits until the lanes have been claimed again.
 */
#ifndef TXF_TXN_TXN_H
#define TXF_TXN_TXN_H

#include "txn/plan.h"

typedef struct txf_txn {
    const txf_plan *plan;
    txf_session *decider;
    txf_session *sinks[TXF_MAX_SINKS];
    bool claimed, open;

    bool strict;     /* Each call reports its own error. Otherwise errors may wait until the commit. */
    int32_t message; /* The one being handled, for an error's `culprit`. */
    txf_arena arena; /* Lives until the next transaction begins. */
    txf_moves moves;
    txf_records staged[TXF_MAX_SINKS];
    TXF_LIST(txf_bytes) notes;
    size_t repeats;
} txf_txn;

void txf_txn_init(txf_txn *txn, const txf_plan *plan);
void txf_txn_free(txf_txn *txn);
void txf_txn_shrink(txf_txn *txn);

/* Fences the lanes' earlier owners and reads their checkpoints. `input` is NULL if there is none. */
txf_status txf_txn_claim(txf_txn *txn, txf_input *input, txf_error *error);

txf_status txf_txn_begin(txf_txn *txn, bool strict, txf_error *error);

/* The lane's checkpoint in this transaction, to be edited before the first statement. */
txf_checkpoint *txf_txn_move(txf_txn *txn, txf_lane *lane);

/* What these are given must live until the transaction ends. */
txf_status txf_txn_sql(txf_txn *txn, const txf_statement *statement, const txf_bytes *arguments, txf_error *error);
txf_status txf_txn_send(txf_txn *txn, const txf_resource *broker, const txf_record *record, txf_error *error);
txf_status txf_txn_dedupe(txf_txn *txn, txf_bytes id, bool *first, txf_error *error);
txf_status txf_txn_dead_letter(txf_txn *txn, const char *source, const txf_record *letter, const txf_error *cause,
                               txf_error *error);

/* Keeps a line for the log until the outcome is known, so that a rerun does not print it twice. */
void txf_txn_note(txf_txn *txn, txf_bytes line);

/* Commits if `status` is TXF_OK, and otherwise rolls back. A commit moves the lanes. */
txf_status txf_txn_end(txf_txn *txn, txf_status status, txf_error *error);

#endif
