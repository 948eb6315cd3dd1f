#include "fake_input.h"

void fake_input_fill(const fake_input *source, txf_input *input, txf_batch *batch) {
    for (size_t step = 0; step < FAKE_LONGEST_LANE * input->lane_count && !txf_batch_is_full(batch); step++) {
        txf_lane *lane = &input->lanes[step % input->lane_count];
        if (!lane->running || lane->horizon.major >= source->lengths[lane->number])
            continue;
        txf_bytes body = source->bodies[lane->number][lane->horizon.major++];
        if (!body.data)
            continue;
        /* A copy of its own, so that the sanitizer sees any use after the release. */
        char *copy = txf_copy_text(body);
        *TXF_APPEND(batch->messages) =
            (txf_message){.raw = {copy, body.size}, .after = lane->horizon, .lane = lane, .native = copy};
        batch->bytes += body.size;
    }
}

void fake_input_release(txf_input *, txf_batch *batch) {
    for (size_t i = 0; i < batch->messages.count; i++)
        free(batch->messages.items[i].native);
}

/* The input never grows, so its end is always the goal. */
txf_status fake_input_set_goal(txf_input *, txf_error *) {
    return TXF_OK;
}

txf_headers fake_input_headers(const txf_input *, const txf_message *, txf_arena *) {
    return (txf_headers){0};
}

txf_value fake_input_meta(const txf_input *, const txf_message *message, txf_bytes name, txf_arena *) {
    return txf_bytes_is(name, "id") ? txf_string_value(message->raw) : TXF_MISSING_VALUE;
}
