/* The messages that the fake topic and the fake outbox serve. */
#ifndef SIM_FAKE_INPUT_H
#define SIM_FAKE_INPUT_H

#include "txn/resource.h"

enum { FAKE_LANES = 2, FAKE_LONGEST_LANE = 16 };

typedef struct fake_input {
    size_t lengths[FAKE_LANES];
    /* Null where an offset holds no message, as at a transaction marker. */
    txf_bytes bodies[FAKE_LANES][FAKE_LONGEST_LANE];
} fake_input;

/* Fills the batch from the running lanes, one offset of each at a time. */
void fake_input_fill(const fake_input *source, txf_input *input, txf_batch *batch);

void fake_input_release(txf_input *input, txf_batch *batch);
txf_status fake_input_set_goal(txf_input *input, txf_error *error);
txf_headers fake_input_headers(const txf_input *input, const txf_message *message, txf_arena *arena);
txf_value fake_input_meta(const txf_input *input, const txf_message *message, txf_bytes name, txf_arena *arena);

#endif
