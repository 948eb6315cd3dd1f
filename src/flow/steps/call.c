#include "flow/program.h"
#include "flow/step.h"

static const txf_option options[] = {
    {.key = "call",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_call_step, name),
     .doc = "The name under which a C program has registered a handler. See [the library](library.md)."},
    {.key = "uses",
     .type = TXF_OPTION_WORDS,
     .offset = offsetof(txf_call_step, resource_names),
     .doc = "The resources that it writes to. Defaults to all in the file."},
    {.key = "with", .type = TXF_OPTION_PAIRS, .offset = offsetof(txf_call_step, settings), .doc = "Settings for it."},
    {.key = "irreversible",
     .type = TXF_OPTION_SWITCH,
     .offset = offsetof(txf_call_step, irreversible),
     .doc = "It has effects that no rollback undoes. Messages then run one to a transaction."},
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *node, txf_error *error) {
    txf_call_step *self = *TXF_APPEND(loader->flow->calls) = step;
    self->place = node->place;
    TXF_RETURN_ON_ERROR(txf_find_uses(loader->file, self->resource_names, &self->uses, error));
    for (size_t i = 0; i < self->uses.count; i++)
        TXF_RETURN_ON_ERROR(txf_note_write(loader, node, self->uses.items[i], error));
    if (self->irreversible)
        txf_note_repeat(loader, node, "this handler has effects that no rollback undoes");
    return TXF_OK;
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const txf_call_step *self = step;
    return self->run(self, frame, 1, error);
}

const txf_step_type txf_call_step_type = {options, sizeof(txf_call_step), finish, run};

const txf_call_step *txf_only_call(const txf_flow *flow) {
    return flow->steps->count == 1 && flow->steps->items[0].type == &txf_call_step_type ? flow->steps->items[0].config
                                                                                        : NULL;
}
