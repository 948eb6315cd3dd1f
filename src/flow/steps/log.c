#include "flow/step.h"

typedef struct log_step {
    txf_template *text;
} log_step;

static const txf_option options[] = {
    {.key = "log",
     .type = TXF_OPTION_TEMPLATE,
     .offset = offsetof(log_step, text),
     .doc = "A line for the log, printed when the attempt ends."},
    {0},
};

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    txf_bytes text;
    TXF_RETURN_ON_ERROR(txf_render(((const log_step *)step)->text, frame, TXF_AS_TEXT, &text, error));
    txf_txn_note(frame->main, text);
    return TXF_OK;
}

const txf_step_type txf_log_step = {options, sizeof(log_step), NULL, run};
