/* How long messages took to commit. One thread adds, and any may read. */
#ifndef TXF_LISTENER_DELAYS_H
#define TXF_LISTENER_DELAYS_H

#include "base/host.h"

enum { TXF_DELAY_BOUNDS = 14 };
extern const txf_time txf_delay_bounds[TXF_DELAY_BOUNDS];

typedef struct txf_delays {
    atomic_uint_fast64_t counts[TXF_DELAY_BOUNDS + 1]; /* Up to each bound, and then the rest. */
    atomic_uint_fast64_t milliseconds;                 /* In all. */
} txf_delays;

#endif
