/* A program's own input and its own step, with no server. The feed counts up to the argument, and a later run goes on
 * from where this one committed.
 *
 *   ./step_and_feed 100 */
#include <inttypes.h>
#include <stdlib.h>
#include <txflow/txflow.h>

static txf_status count_up(txf_feed *feed, int64_t committed, void *last, txf_error *error) {
    (void)error;
    for (int64_t number = committed + 1; number <= *(int64_t *)last; number++) {
        char body[48];
        snprintf(body, sizeof body, "{\"number\": %" PRId64 "}", number);
        if (!txf_feed_add(feed, &(txf_feed_item){.position = number, .value = txf_bytes_of(body)}))
            break;
    }
    return TXF_OK;
}

static txf_status sum_digits(txf_transaction *transaction, txf_event *event, void *unused) {
    (void)unused;
    txf_bytes digits = txf_get(transaction, event, "body.number");
    int sum = 0;
    for (size_t i = 0; i < digits.size; i++)
        sum += digits.data[i] - '0';
    char text[16];
    snprintf(text, sizeof text, "%d", sum);
    return txf_set_json(transaction, event, "vars.sum", txf_bytes_of(text));
}

int main(int count, char **arguments) {
    int64_t last = count > 1 ? strtoll(arguments[1], NULL, 10) : 100;
    txf_app *app;
    txf_error error;
    bool failed = txf_app_open(&app, "step_and_feed.yaml", &error) ||
                  txf_app_feed(app, "numbers", count_up, &last, &error) ||
                  txf_app_handle(app, "sum-digits", sum_digits, NULL, &error) ||
                  txf_app_run(app, &(txf_run_options){.drain = true}, &error);
    if (failed)
        txf_app_print_error(app, &error, stderr);
    txf_app_free(app);
    return failed;
}
