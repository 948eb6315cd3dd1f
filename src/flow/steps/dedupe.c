#include "flow/catalog.h"

typedef struct dedupe_step {
    txf_expression *id;
    const txf_node *repeat_node;
    txf_steps *on_repeat;
    txf_time keep;
    txf_resource *database;
} dedupe_step;

static const txf_option options[] = {
    {.key = "dedupe",
     .type = TXF_OPTION_EXPRESSION,
     .offset = offsetof(dedupe_step, id),
     .doc = "The id to claim. If the flow has claimed it before, the message's remaining steps are skipped."},
    {.key = "on_repeat",
     .type = TXF_OPTION_NODE,
     .offset = offsetof(dedupe_step, repeat_node),
     .shape = TXF_LIST_OF(TXF_REF("step")),
     .doc = "Steps for a repeat."},
    {.key = "keep",
     .type = TXF_OPTION_DURATION,
     .offset = offsetof(dedupe_step, keep),
     .fallback = "30d",
     .least = TXF_SECOND,
     .most = TXF_SECOND * 86400 * 10000,
     .doc = "How long an id is remembered, at least."},
    TXF_RESOURCE_OPTION,
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *node, txf_error *error) {
    dedupe_step *self = step;
    TXF_RETURN_ON_ERROR(txf_load_resource(loader, node, TXF_NEED_DATABASE, &self->database, error));
    TXF_RETURN_ON_ERROR(txf_note_write(loader, node, self->database, error));
    txf_note_lock(loader, node, self->database, NULL);
    txf_note_claims(loader, self->database, self->keep);
    /* Only now, since they run after the claim. */
    return self->repeat_node ? txf_load_steps(loader, self->repeat_node, "on_repeat", &self->on_repeat, error) : TXF_OK;
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const dedupe_step *self = step;
    txf_value id;
    TXF_RETURN_ON_ERROR(txf_evaluate(self->id, frame, &id, error));
    /* An empty id would make every later message without one a repeat. */
    if (id.text.size == 0)
        return txf_fail_coded(error, TXF_INVALID, "missing-field", "cannot dedupe: %s is %s", self->id->source,
                              id.text.data ? "empty" : "nil");
    bool first;
    TXF_RETURN_ON_ERROR(txf_txn_dedupe(txf_txn_on(frame->txn, self->database), id.text, &first, error));
    if (first)
        return TXF_OK;
    TXF_RETURN_ON_ERROR(txf_run_steps(self->on_repeat, frame, error));
    frame->ended = true;
    return TXF_OK;
}

const txf_step_type txf_dedupe_step = {options, sizeof(dedupe_step), finish, run};
