/* Deletes or marks the rows that the decider has committed. It commits how far it has come with each piece, and so
 * never cleans up twice: by then the id may be another row's. */
#ifndef TXF_STORE_POLL_CLEANER_H
#define TXF_STORE_POLL_CLEANER_H

#include "store/errand.h"
#include "store/poll/state.h"

/* While it is busy, `state->cleaned` is its own, and the rest of the state must not change. */
typedef struct txf_cleaner {
    txf_poll_state *state;
    const txf_poll_table *table;
    atomic_uint_fast64_t goal;
    txf_errand errand, partner;
} txf_cleaner;

/* Cleans up the rows before number `goal`. A few are done on `db` at once. Many are left to an errand, unless `wait`,
 * and its failure is reported by a later call. */
txf_status txf_cleaner_advance(txf_cleaner *cleaner, const txf_poll_table *table, txf_db *db, uint64_t goal, bool wait,
                               txf_error *error);

static inline bool txf_cleaner_is_busy(const txf_cleaner *cleaner) {
    return cleaner->errand.started;
}

/* Ends its work after the current piece, and closes its connections. */
void txf_cleaner_stop(txf_cleaner *cleaner);

#endif
