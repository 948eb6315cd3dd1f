/* Sends each argument to a topic: all of them, or none.
 *
 *   ./send hello world */
#include <txflow/txflow.h>

int main(int count, char **arguments) {
    txf_app *app;
    txf_transaction *transaction;
    txf_error error;
    if (txf_app_open(&app, "send.yaml", &error) || txf_begin(&transaction, app, NULL, NULL, &error)) {
        txf_app_print_error(app, &error, stderr);
        txf_app_free(app);
        return 1;
    }
    for (int i = 1; i < count; i++)
        txf_send(transaction, &(txf_output){.topic = "greetings", .value = txf_bytes_of(arguments[i])});
    txf_status status = txf_commit(transaction, &error); /* It reports a send that failed, too. */
    if (status != TXF_OK)
        txf_app_print_error(app, &error, stderr);
    txf_app_free(app);
    return status != TXF_OK;
}
