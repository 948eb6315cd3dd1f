/* A thread that settles prepared branches, whether or not there is traffic. */
#ifndef TXF_APP_RECOVERER_H
#define TXF_APP_RECOVERER_H

#include "flow/flow.h"

typedef struct txf_recoverer txf_recoverer;

/* For the two-phase commits of the file's flows, or those that a program may begin. NULL if there can be none. */
txf_recoverer *txf_recoverer_start(txf_file *file, bool for_program);

/* Frees it. False if it is still in a call at `deadline`. */
bool txf_recoverer_stop(txf_recoverer *recoverer, txf_time deadline);

/* Whether the resource can be a decider or a branch. */
bool txf_takes_part_in_two_phases(const txf_resource *resource);

#endif
