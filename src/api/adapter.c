/* Handles a batch event by event. A savepoint for each would cost round trips, so a range is tried whole, and halved
 * only if it fails. */
#include "api/event.h"

#include "base/text.h"

typedef struct range {
    txf_event *const *events;
    size_t count;
    const txf_adapter *adapter;
} range;

/* On a copy, so that each run starts from the event as it was. */
static txf_status call(txf_transaction *scope, txf_event_handler *handler, txf_event *event, const txf_error *cause,
                       void *argument) {
    const txf_handled *original = (const txf_handled *)event;
    txf_frame frame = *original->frame;
    frame.error = cause;
    frame.variables = NULL;
    txf_handled copy = txf_handled_of(&frame, original->app, original->step);
    txf_frame *outer = scope->frame;
    int32_t message = scope->txn->message;
    txf_blame(scope, &copy.event);
    txf_status status = handler(scope, &copy.event, argument);
    /* A recoverer's scope is the batch handler's, which has not returned yet. */
    status = cause ? txf_scope_take_result(scope, status) : txf_finish_handler(scope, status);
    scope->frame = outer;
    scope->txn->message = message;
    return status;
}

static txf_status handle_range(txf_transaction *scope, void *argument) {
    const range *self = argument;
    for (size_t i = 0; i < self->count; i++)
        TXF_RETURN_ON_ERROR(call(scope, self->adapter->handle, self->events[i], NULL, self->adapter->argument));
    return TXF_OK;
}

static txf_status bury(txf_transaction *scope, txf_event *event, void *) {
    if (scope->txn->plan->dead_letters)
        return txf_send_dead_letter(scope, event, NULL, NULL);
    /* As for a record handler, the flow then pauses at the event, or its client gets the error. */
    txf_error cause = *txf_frame_of(event)->error;
    cause.culprit = txf_frame_of(event)->delivery->index;
    return txf_scope_keep(scope, cause.status, &cause);
}

static txf_status settle(txf_transaction *scope, range self) {
    const txf_adapter *adapter = self.adapter;
    txf_error cause;
    if (txf_scope_try(scope, self.count == 1, handle_range, &self, &cause) == TXF_OK)
        return TXF_OK;
    TXF_RETURN_ON_ERROR(txf_scope_enter(scope));
    if (adapter->stop_codes && cause.code[0] && txf_is_one_of(txf_bytes_of(cause.code), adapter->stop_codes))
        return txf_scope_keep(scope, TXF_BLOCKED, &cause);
    if (self.count == 1)
        return call(scope, adapter->recover ? adapter->recover : bury, self.events[0],
                    txf_arena_clone(&scope->txn->arena, &cause, sizeof cause), adapter->argument);
    size_t half = self.count / 2;
    TXF_RETURN_ON_ERROR(settle(scope, (range){self.events, half, adapter}));
    return settle(scope, (range){self.events + half, self.count - half, adapter});
}

txf_status txf_each_event(txf_transaction *transaction, txf_event *const *events, size_t count,
                          const txf_adapter *adapter) {
    TXF_RETURN_ON_ERROR(txf_scope_enter(transaction));
    if (count == 0)
        return TXF_OK;
    bool usable = adapter && adapter->handle && events;
    for (size_t i = 0; usable && i < count; i++)
        usable = events[i] && transaction->txn == txf_frame_of(events[i])->main;
    if (!usable)
        return txf_scope_refuse(transaction, "the adapter needs a handler, events, and their transaction");
    return settle(transaction, (range){events, count, adapter});
}
