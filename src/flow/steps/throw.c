#include "flow/step.h"

typedef struct throw_step {
    txf_template *text;
} throw_step;

static const txf_option options[] = {
    {.key = "throw",
     .type = TXF_OPTION_TEMPLATE,
     .offset = offsetof(throw_step, text),
     .doc = "Fails the message with this text, and the code thrown."},
    {0},
};

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    txf_bytes text;
    TXF_RETURN_ON_ERROR(txf_render(((const throw_step *)step)->text, frame, true, &text, error));
    return txf_fail_coded(error, TXF_FAILED, "thrown", "%.*s", (int)TXF_MIN(text.size, sizeof error->message),
                          text.data);
}

const txf_step_type txf_throw_step = {options, sizeof(throw_step), NULL, run};
