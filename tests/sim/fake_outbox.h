/* One leased lane, standing in for an outbox and its replication slot. */
#ifndef SIM_FAKE_OUTBOX_H
#define SIM_FAKE_OUTBOX_H

#include "fake_input.h"

typedef struct fake_slot {
    uint64_t confirmed; /* What lies before it cannot be read again. */
} fake_slot;

extern const txf_input_type fake_outbox_type;

#endif
