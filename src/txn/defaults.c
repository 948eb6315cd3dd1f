/* Operations for an input or a session that has nothing to do at that point. */
#include "txn/session.h"

txf_status txf_input_agree(txf_input *, txf_error *) {
    return TXF_OK;
}

txf_status txf_input_always_reached(txf_input *, bool *reached, txf_error *) {
    *reached = true;
    return TXF_OK;
}

txf_status txf_input_recall_nothing(txf_input *input, txf_error *) {
    input->lanes->bookmark = (txf_bookmark){.checkpoint.known = true};
    return TXF_OK;
}

void txf_input_release_nothing(txf_input *, txf_batch *) {
}

void txf_input_steer_nothing(txf_input *, txf_lane *) {
}

txf_headers txf_input_no_headers(const txf_input *, const txf_message *, txf_arena *) {
    return (txf_headers){0};
}

txf_status txf_session_agree(txf_session *, txf_error *) {
    return TXF_OK;
}

txf_status txf_session_claim_nothing(txf_session *, txf_input *, txf_error *) {
    return TXF_OK;
}

void txf_session_do_nothing(txf_session *) {
}
