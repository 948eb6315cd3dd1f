/* C in a flow. The step `call: NAME` runs the handler of that name inside the message's transaction.
 *
 * A handler is called from each of the flow's workers, so from several threads at once. It may run several times for
 * one event, so it acts only through the transaction, unless its step says `irreversible: true`. The transaction and
 * the events are lent until it returns. Register handlers before txf_app_run(), from one thread. */
#ifndef TXFLOW_HANDLER_H
#define TXFLOW_HANDLER_H

#include <txflow/transaction.h>

TXF_BEGIN_DECLARATIONS

/** Only txflow makes one. */
typedef struct txf_event {
    txf_bytes key, value;
    uint32_t attempt; /**< From 1. It survives a restart. */
} txf_event;

/** TXF_FAILED, or any number that is no status, costs an attempt. TXF_INVALID is not retried, TXF_BLOCKED waits at no
 *  cost, and TXF_STOP ends txf_app_run(). An error that has stuck counts in place of the result. */
typedef txf_status txf_event_handler(txf_transaction *transaction, txf_event *event, void *argument);

/** If it fails, nothing commits and the batch comes again: whole, and then in parts until the event at fault is alone.
 *  txf_blame() spares that search. After TXF_BLOCKED it waits whole. */
typedef txf_status txf_batch_handler(txf_transaction *transaction, txf_event *const *events, size_t count,
                                     void *argument);

TXF_API txf_status txf_app_handle(txf_app *app, const char *name, txf_event_handler *handler, void *argument,
                                  txf_error *error);
/** Its `call` must be the flow's only step. */
TXF_API txf_status txf_app_handle_batches(txf_app *app, const char *name, txf_batch_handler *handler, void *argument,
                                          txf_error *error);

/** Reads a path as SQL in a flow file does: "body.items[1].price", "headers.id", "meta.offset", "vars.x" or, in
 *  `failure` steps, "error.message". A string comes without its quotes, and the rest as JSON. What is missing is an
 *  error, unless the path ends in "?". `transaction` takes the error, and may be NULL. */
TXF_API txf_bytes txf_get(txf_transaction *transaction, txf_event *event, const char *path);

/** Change the event, for later steps too, as the step `set` does. A null value removes a field. */
TXF_API txf_status txf_set_text(txf_transaction *transaction, txf_event *event, const char *path, txf_bytes text);
TXF_API txf_status txf_set_json(txf_transaction *transaction, txf_event *event, const char *path, txf_bytes json);

TXF_API const txf_header *txf_event_headers(txf_event *event, size_t *count);

/** A value under the step's key `with`, or NULL. It lives as long as the app. */
TXF_API const char *txf_event_setting(const txf_event *event, const char *name);

/** Sends the event as it arrived, with Spring's headers, as `failure: dead-letter` does. `topic` may be NULL, and so
 * may `cause` in `failure` steps and in a recoverer. */
TXF_API txf_status txf_send_dead_letter(txf_transaction *transaction, txf_event *event, const char *topic,
                                        const txf_error *cause);

/** In a batch handler: the error that has stuck, and those of the calls from here on, are this event's. Those before it
 *  then commit, and it is retried alone. */
TXF_API void txf_blame(txf_transaction *transaction, const txf_event *event);

typedef struct txf_adapter {
    txf_event_handler *handle;
    txf_event_handler
        *recover;           /**< For an event that failed. Defaults to a dead letter. Its own failure is the batch's. */
    const char *stop_codes; /**< Error codes, separated by spaces, that make the whole batch wait instead. */
    void *argument;
} txf_adapter;

/** In a batch handler: handles each event. One that fails leaves no trace, and goes to the recoverer without a retry.
 */
TXF_API txf_status txf_each_event(txf_transaction *transaction, txf_event *const *events, size_t count,
                                  const txf_adapter *adapter);

enum { TXF_RETRY_AS_CONFIGURED = -1, TXF_GIVE_UP = -2 };

/** Called after each attempt that failed has been rolled back. Gives one of those two, or the milliseconds until the
 *  next attempt, if `retry` allows one. */
typedef int64_t txf_rollback_hook(txf_event *event, const txf_error *cause, void *argument);

TXF_API txf_status txf_app_after_rollback(txf_app *app, const char *flow, txf_rollback_hook *hook, void *argument,
                                          txf_error *error);

TXF_END_DECLARATIONS

#endif
