#include "flow/step.h"

typedef struct throw_step {
    txf_template *text;
    int64_t status;
} throw_step;

static const txf_option options[] = {
    {.key = "throw",
     .type = TXF_OPTION_TEMPLATE,
     .offset = offsetof(throw_step, text),
     .doc = "Fails the message with this text, and the code `thrown`."},
    {.key = "status",
     .type = TXF_OPTION_INTEGER,
     .offset = offsetof(throw_step, status),
     .least = 400,
     .most = 599,
     .doc = "What an HTTP client gets, with the text. Defaults to 500."},
    {0},
};

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const throw_step *self = step;
    txf_bytes text;
    TXF_RETURN_ON_ERROR(txf_render(self->text, frame, TXF_AS_TEXT, &text, error));
    txf_error_set(error, TXF_FAILED, "thrown", "%.*s", (int)TXF_MIN(text.size, sizeof error->message), text.data);
    error->http_status = (int)self->status;
    return TXF_FAILED;
}

const txf_step_type txf_throw_step = {options, sizeof(throw_step), NULL, run};
