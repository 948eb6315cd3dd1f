/* Binds a program's functions to the flow file's names, and calls them. */
#include "api/event.h"

#include "app/crew.h"
#include "inputs/feed.h"

txf_status txf_finish_handler(txf_transaction *scope, txf_status result) {
    if (txf_scope_take_result(scope, result) == TXF_OK && scope->duties && !scope->inner)
        txf_scope_do_duties(scope);
    if (scope->rollback_only)
        return txf_raise(scope, TXF_FAILED, "rollback-only", "the handler asked for a rollback");
    return scope->unit->error.status;
}

static txf_status call_with_batch(txf_transaction *scope, const txf_call_step *step, txf_frame *frames, size_t count) {
    txf_handled *handled = txf_arena_take(frames->arena, count * sizeof *handled);
    txf_event **events = txf_arena_take(frames->arena, count * sizeof(txf_event *));
    for (size_t i = 0; i < count; i++) {
        handled[i] = txf_handled_of(&frames[i], step->app, step);
        events[i] = &handled[i].event;
    }
    return step->handle_batch(scope, events, count, step->argument);
}

static txf_status call_handler(const txf_call_step *step, txf_frame *frames, size_t count, txf_error *error) {
    txf_transaction scope;
    txf_scope_init(&scope, TXF_SCOPE_HANDLER, step->app, frames->txn, &step->uses);
    scope.in_callback = true;
    scope.may_rerun = !step->irreversible;
    scope.frame = frames;
    scope.has_batch = count > 1;
    TXF_RETURN_ON_ERROR(txf_scope_enlist(&scope, error));
    txf_handled one = txf_handled_of(frames, step->app, step);
    txf_finish_handler(&scope, step->handle ? step->handle(&scope, &one.event, step->argument)
                                            : call_with_batch(&scope, step, frames, count));
    if (txf_scope_wind_up(&scope, false) == TXF_OK)
        return TXF_OK;
    *error = scope.error;
    /* A mistake in the program would hit every message. */
    return strcmp(error->code, TXF_MISUSE) == 0 ? txf_error_reclass(error, TXF_BLOCKED) : error->status;
}

static bool call_hook(const txf_rollback_call *call, txf_frame *frame, txf_time *wait) {
    enum { LONGEST_MS = INT32_MAX };
    txf_handled handled = txf_handled_of(frame, call->app, NULL);
    txf_error cause = *frame->error;
    txf_log_redact_error(&call->app->file.host.log, &cause);
    int64_t answer = call->hook(&handled.event, &cause, call->argument);
    if (answer >= 0)
        *wait = TXF_MIN(answer, LONGEST_MS) * TXF_MILLISECOND;
    return answer != TXF_GIVE_UP;
}

static txf_status refuse(txf_error *error, const char *problem, const char *name) {
    if (error)
        txf_error_set(error, TXF_INVALID, TXF_MISUSE, "cannot register \"%s\": %s", name ? name : "", problem);
    return TXF_INVALID;
}

static txf_status check(const txf_app *app, const char *name, bool has_function, txf_error *error) {
    if (!app || !name || !has_function)
        return refuse(error, "the app, the name or the function is NULL", name);
    return app->crew->has_run ? refuse(error, "the flows have started", name) : TXF_OK;
}

static txf_status bind_calls(txf_app *app, const char *name, txf_call_step with, txf_error *error) {
    TXF_RETURN_ON_ERROR(check(app, name, with.handle || with.handle_batch, error));
    size_t bound = 0;
    for (size_t i = 0; i < app->file.flows.count; i++) {
        const txf_flow *flow = app->file.flows.items[i];
        for (size_t j = 0; j < flow->calls.count; j++) {
            txf_call_step *step = flow->calls.items[j];
            if (strcmp(step->name, name) != 0)
                continue;
            if (with.handle_batch && txf_only_call(flow) != step)
                return refuse(error, "a batch handler must be its flow's only step, with no catch", name);
            step->run = call_handler;
            step->app = app;
            step->handle = with.handle;
            step->handle_batch = with.handle_batch;
            step->argument = with.argument;
            bound++;
        }
    }
    return bound ? TXF_OK : refuse(error, "no step in the file calls it", name);
}

txf_status txf_app_handle(txf_app *app, const char *name, txf_event_handler *handler, void *argument,
                          txf_error *error) {
    return bind_calls(app, name, (txf_call_step){.handle = handler, .argument = argument}, error);
}

txf_status txf_app_handle_batches(txf_app *app, const char *name, txf_batch_handler *handler, void *argument,
                                  txf_error *error) {
    return bind_calls(app, name, (txf_call_step){.handle_batch = handler, .argument = argument}, error);
}

txf_status txf_app_after_rollback(txf_app *app, const char *flow, txf_rollback_hook *hook, void *argument,
                                  txf_error *error) {
    TXF_RETURN_ON_ERROR(check(app, flow, hook, error));
    txf_flow *found = txf_file_flow(&app->file, flow);
    if (!found)
        return refuse(error, "the file has no such flow", flow);
    txf_rollback_call call = {call_hook, app, hook, argument};
    found->after_rollback = txf_arena_clone(&app->file.arena, &call, sizeof call);
    return TXF_OK;
}

txf_status txf_app_feed(txf_app *app, const char *name, txf_feed_reader *reader, void *argument, txf_error *error) {
    TXF_RETURN_ON_ERROR(check(app, name, reader, error));
    size_t bound = 0;
    for (size_t i = 0; i < app->file.flows.count; i++) {
        const txf_flow *flow = app->file.flows.items[i];
        for (size_t j = 0; j < flow->sources.count; j++) {
            const txf_input_spec *input = &flow->sources.items[j]->input;
            if (input->type == &txf_feed_type && strcmp(input->name, name) == 0) {
                *(txf_feed_config *)input->config = (txf_feed_config){reader, argument};
                bound++;
            }
        }
    }
    return bound ? TXF_OK : refuse(error, "no input in the file is that feed", name);
}
