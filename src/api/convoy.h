/* Lets a program's threads share commits.
 *
 * A transaction that has sent nothing to its database is only a list of statements and records. While one commit is
 * under way such lists wait, and the next carries them all. If that fails, each commits by itself, so that no
 * transaction hears of another's fault. */
#ifndef TXF_API_CONVOY_H
#define TXF_API_CONVOY_H

#include "txn/txn.h"

typedef struct txf_convoy txf_convoy;

txf_convoy *txf_convoy_new(const txf_plan *plan); /* One database must decide it, alone. */
void txf_convoy_free(txf_convoy *convoy);

/* Does what txf_txn_end() does for a transaction of that plan that is to commit. */
txf_status txf_convoy_commit(txf_convoy *convoy, txf_txn *txn, txf_error *error);

#endif
