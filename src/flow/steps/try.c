/* While errors are deferred, a `try` only runs its steps. An error then has the message run again alone, and only
 * that run sets a savepoint or enters the catch. */
#include "flow/step.h"

typedef struct try_step {
    txf_steps *steps, *catch;
    bool undo;
} try_step;

static const txf_option options[] = {
    {.key = "try",
     .type = TXF_OPTION_STEPS,
     .offset = offsetof(try_step, steps),
     .doc = "Steps whose error is caught. An outage never is."},
    {.key = "catch",
     .type = TXF_OPTION_STEPS,
     .sees_error = true,
     .offset = offsetof(try_step, catch),
     .doc = "Steps that see `error`, and the message as it entered `try`. `vars` keeps its changes."},
    {.key = "undo",
     .type = TXF_OPTION_SWITCH,
     .offset = offsetof(try_step, undo),
     .doc = "Needed. `true` takes back the work done in `try` before the error, and `false` keeps it."},
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *node, txf_error *error) {
    if (!((try_step *)step)->catch)
        return txf_refuse(error, node, "Add catch with its steps. To ignore the error, write catch: [].",
                          "there is no catch");
    if (!txf_node_get(node, "undo"))
        return txf_refuse(error, node,
                          "Add undo: true to take back the work done before the error, or undo: false to keep it.",
                          "a catch needs the key \"undo\"");
    loader->flow->catches = true;
    return TXF_OK;
}

static txf_status run_guarded(const try_step *self, txf_frame *frame, txf_error *caught, txf_error *error) {
    txf_txn *txn = frame->txn;
    txf_mark mark;
    if (self->undo)
        TXF_RETURN_ON_ERROR(txf_txn_mark(txn, &mark, error));
    txf_txn_guard(txn, !self->undo);
    txf_status status = txf_run_steps(self->steps, frame, caught);
    txf_txn_guard(txn, -!self->undo);
    caught->status = status;
    if (status != TXF_OK && !txf_txn_can_catch(txn, status)) {
        *error = *caught;
        return status;
    }
    return self->undo ? txf_txn_return_to(txn, &mark, status != TXF_OK, error) : TXF_OK;
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const try_step *self = step;
    if (!frame->txn->strict)
        return txf_run_steps(self->steps, frame, error);
    txf_frame before = *frame;
    txf_error *caught = txf_arena_take(frame->arena, sizeof *caught); /* The catch's work may point into it. */
    TXF_RETURN_ON_ERROR(run_guarded(self, frame, caught, error));
    if (caught->status == TXF_OK)
        return TXF_OK;
    txf_log_redact_error(&frame->txn->plan->decider->host->log, caught);
    txf_frame_restore(frame, &before);
    frame->error = caught;
    txf_status status = txf_run_steps(self->catch, frame, error);
    frame->error = before.error;
    return status;
}

const txf_step_type txf_try_step = {options, sizeof(try_step), finish, run};

txf_status txf_wrap_in_try(txf_loader *loader, const txf_node *owner, txf_steps **steps, txf_steps *catch, bool undo,
                           txf_error *error) {
    try_step *config = txf_arena_clone(loader->arena, &(try_step){*steps, catch, undo}, sizeof *config);
    *steps = txf_arena_take(loader->arena, sizeof **steps + sizeof(txf_step));
    (*steps)->count = 1;
    (*steps)->items[0] = (txf_step){&txf_try_step, config, owner->place};
    return finish(config, loader, owner, error);
}
