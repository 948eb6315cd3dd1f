#include "flow/step.h"

typedef struct file_step {
    txf_template *path;
    txf_expression *value;
    txf_resource *sink;
} file_step;

static const txf_option options[] = {
    {.key = "file",
     .type = TXF_OPTION_TEMPLATE,
     .offset = offsetof(file_step, path),
     .doc = "A path in a directory that exists. The body is appended as one line, which appears at the commit."},
    {.key = "value",
     .type = TXF_OPTION_EXPRESSION,
     .offset = offsetof(file_step, value),
     .doc = "In place of the body."},
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *node, txf_error *error) {
    file_step *self = step;
    self->sink = &loader->file->file_sink;
    return txf_note_write(loader, node, self->sink, error);
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const file_step *self = step;
    txf_record line = {
        .value = frame->raw, .partition = TXF_ANY_PARTITION, .topic_is_literal = !self->path->expression};
    TXF_RETURN_ON_ERROR(txf_render(self->path, frame, TXF_AS_PATH, &line.topic, error));
    TXF_RETURN_ON_ERROR(txf_override(self->value, frame, &line.value, error));
    return txf_txn_send(txf_txn_on(frame->txn, self->sink), self->sink, &line, error);
}

const txf_step_type txf_file_step = {options, sizeof(file_step), finish, run, .takes_transaction = true};
