/* A thread that settles prepared branches, whether or not there is traffic. */
#ifndef TXF_APP_RECOVERER_H
#define TXF_APP_RECOVERER_H

#include "flow/flow.h"
#include "store/recovery.h"

typedef struct txf_recoverer txf_recoverer;

/* NULL if the file's resources can have no two-phase commit. */
txf_recoverer *txf_recoverer_start(txf_file *file);

/* Frees it. False if it is still in a call at `deadline`. */
bool txf_recoverer_stop(txf_recoverer *recoverer, txf_time deadline);

/* Those that can decide or be a branch, if the file has such a pair. */
void txf_find_parties(txf_parties *parties, const txf_file *file);

#endif
