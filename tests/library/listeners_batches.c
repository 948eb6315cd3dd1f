/* Batch handlers. Each call reports its first and last number, and its size. */
#include "listeners.h"

static void report_batch(txf_event *const *events, size_t count) {
    report("batch %ld %ld %zu", number_at(events[0], "body.n"), number_at(events[count - 1], "body.n"), count);
}

static txf_status handle(txf_transaction *transaction, txf_event *const *events, size_t count, void *app) {
    static _Atomic bool has_stumbled;
    report_batch(events, count);
    for (size_t i = 0; i < count; i++) {
        if (text_is(events[i], "body.blame", "before"))
            txf_blame(transaction, events[i]);
        txf_status status = obey(transaction, events[i], app);
        if (status == TXF_OK && text_is(events[i], "body.do", "stumble") && !has_stumbled) {
            has_stumbled = true;
            status = TXF_FAILED;
        }
        if (status != TXF_OK) {
            if (text_is(events[i], "body.blame", "after"))
                txf_blame(transaction, events[i]);
            return status;
        }
    }
    return TXF_OK;
}

static txf_status adapt(txf_transaction *transaction, txf_event *const *events, size_t count, void *adapter) {
    report_batch(events, count);
    return txf_each_event(transaction, events, count, adapter);
}

txf_status handle_batches(txf_app *app, txf_error *error) {
    return txf_app_handle_batches(app, "obey", handle, app, error);
}

static txf_status adapt_with(txf_app *app, txf_event_handler *recoverer, txf_error *error) {
    static txf_adapter adapter;
    adapter = (txf_adapter){obey, recoverer, "lost down", app};
    return txf_app_handle_batches(app, "obey", adapt, &adapter, error);
}

txf_status adapt_batches(txf_app *app, txf_error *error) {
    return adapt_with(app, NULL, error);
}

txf_status adapt_and_recover(txf_app *app, txf_error *error) {
    return adapt_with(app, recover, error);
}
