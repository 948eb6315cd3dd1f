/* Operations for an input or a session that has nothing to do at that point. */
#include "txn/session.h"

txf_status txf_input_agree(txf_input *input, txf_error *error) {
    (void)input, (void)error;
    return TXF_OK;
}

txf_status txf_input_always_reached(txf_input *input, bool *reached, txf_error *error) {
    (void)input, (void)error;
    *reached = true;
    return TXF_OK;
}

txf_status txf_input_recall_nothing(txf_input *input, txf_error *error) {
    (void)error;
    input->lanes->bookmark = (txf_bookmark){.checkpoint.known = true};
    return TXF_OK;
}

void txf_input_release_nothing(txf_input *input, txf_batch *batch) {
    (void)input, (void)batch;
}

void txf_input_steer_nothing(txf_input *input, txf_lane *lane) {
    (void)input, (void)lane;
}

txf_headers txf_input_no_headers(const txf_input *input, const txf_message *message, txf_arena *arena) {
    (void)input, (void)message, (void)arena;
    return (txf_headers){0};
}

txf_status txf_session_agree(txf_session *session, txf_error *error) {
    (void)session, (void)error;
    return TXF_OK;
}

txf_status txf_session_claim_nothing(txf_session *session, txf_input *input, txf_error *error) {
    (void)session, (void)input, (void)error;
    return TXF_OK;
}

void txf_session_do_nothing(txf_session *session) {
    (void)session;
}
