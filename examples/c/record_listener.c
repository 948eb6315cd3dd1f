/* Bills each order once. One that cannot be billed becomes a dead letter, and leaves nothing else behind.
 * It runs until Ctrl-C. */
#include <signal.h>
#include <txflow/txflow.h>

static txf_app *app;

static txf_status bill(txf_transaction *transaction, txf_event *order, void *unused) {
    (void)unused;
    txf_bytes id = txf_get(transaction, order, "body.id"), amount = txf_get(transaction, order, "body.amount");
    txf_sql(transaction, NULL, "INSERT INTO invoices VALUES ($1, $2)", TXF_VALUES(id, amount));
    return txf_send(transaction, &(txf_output){.topic = "orders-billed", .key = id, .value = order->value});
}

static void stop(int unused) {
    (void)unused;
    txf_app_stop(app); /* NOLINT(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp): it only sets an atomic flag. */
}

int main(void) {
    txf_error error;
    bool failed = txf_app_open(&app, "record_listener.yaml", &error) || txf_app_handle(app, "bill", bill, NULL, &error);
    signal(SIGINT, stop);
    failed = failed || txf_app_run(app, NULL, &error);
    signal(SIGINT, SIG_DFL);
    if (failed)
        txf_app_print_error(app, &error, stderr);
    txf_app_free(app);
    return failed;
}
