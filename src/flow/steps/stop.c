#include "flow/step.h"

static const txf_option options[] = {
    {.key = "stop", .type = TXF_OPTION_FLAG, .doc = "Skips the message's remaining steps. What has been done commits."},
    {0},
};

static txf_status run(const void *, txf_frame *frame, txf_error *) {
    frame->ended = true;
    return TXF_OK;
}

const txf_step_type txf_stop_step = {options, 0, NULL, run, .is_word = true};
