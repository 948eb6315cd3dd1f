/* A polled table's row of txflow_poll: the current round, and how much of it has been cleaned up.
 *
 * Only the holder of the row's epoch can change it. The epoch is raised after the decider's fence and before the
 * claim's first commit, so its holder knows the true position. */
#ifndef TXF_STORE_POLL_STATE_H
#define TXF_STORE_POLL_STATE_H

#include "store/poll/round.h"
#include "store/poll/trip.h"

typedef struct txf_poll_state {
    char *source;
    char id[TXF_UUID_SIZE];
    int64_t epoch;
    txf_round round;
    uint64_t cleaned; /* The number of the first row that is still to be cleaned up. */
    int64_t sweeps;   /* Finished rounds that had all the rows of their snapshot. */
} txf_poll_state;

/* Fills `source` and `id`, and makes the row if there is none. */
txf_status txf_poll_state_open(txf_poll_state *state, const txf_poll_table *table, txf_trip *trip, txf_error *error);

/* Fences the earlier owner, waits out its cleanup, and fills the rest. */
txf_status txf_poll_state_claim(txf_poll_state *state, txf_bookmark *bookmark, txf_trip *trip, txf_error *error);

/* Gives TXF_STOP unless the decider's checkpoint is a place in the round. */
txf_status txf_poll_state_verify(const txf_poll_state *state, const txf_checkpoint *at, txf_error *error);

/* Each of these fails if the row has been claimed since. */
txf_status txf_poll_note_round(const txf_poll_state *state, txf_trip *trip, txf_error *error);
txf_status txf_poll_note_cleaned(const txf_poll_state *state, uint64_t cleaned, txf_trip *trip, txf_error *error);
txf_status txf_poll_note_bookmark(const txf_poll_state *state, const txf_bookmark *bookmark, txf_trip *trip,
                                  txf_error *error);

/* Any instance may ask. */
txf_status txf_poll_read_sweeps(const txf_poll_table *table, int64_t *out, txf_trip *trip, txf_error *error);

void txf_poll_state_free(txf_poll_state *state);

#endif
