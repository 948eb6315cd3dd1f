/* Stores the readings that have arrived, a batch to a transaction, and exits. A bad one is set aside in the same
 * transaction. */
#include <txflow/txflow.h>

static txf_status store(txf_transaction *transaction, txf_event *reading, void *unused) {
    (void)unused;
    return txf_sql(transaction, NULL, "INSERT INTO readings VALUES ($1, $2)", TXF_VALUES(reading->key, reading->value));
}

static txf_status set_aside(txf_transaction *transaction, txf_event *reading, void *unused) {
    (void)unused;
    return txf_sql(transaction, NULL, "INSERT INTO rejects VALUES ($1, $2)",
                   TXF_VALUES(reading->value, txf_get(transaction, reading, "error.message")));
}

static txf_status store_all(txf_transaction *transaction, txf_event *const *readings, size_t count, void *unused) {
    (void)unused;
    /* A sensor that is not registered yet breaks a foreign key, and the batch then waits for it. */
    txf_adapter adapter = {.handle = store, .recover = set_aside, .stop_codes = "23503"};
    return txf_each_event(transaction, readings, count, &adapter);
}

int main(void) {
    txf_app *app;
    txf_error error;
    bool failed = txf_app_open(&app, "batch_listener.yaml", &error) ||
                  txf_app_handle_batches(app, "store", store_all, NULL, &error) ||
                  txf_app_run(app, &(txf_run_options){.drain = true}, &error);
    if (failed)
        txf_app_print_error(app, &error, stderr);
    txf_app_free(app);
    return failed;
}
