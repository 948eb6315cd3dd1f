/* Stores an order and announces it. Whatever crashes, both happen or neither does.
 *
 *   ./sql_and_send 17 25.00 */
#include <txflow/txflow.h>

static txf_status place_order(txf_transaction *transaction, void *argument) {
    char **words = argument;
    txf_bytes id = txf_bytes_of(words[0]), amount = txf_bytes_of(words[1]);
    txf_sql(transaction, NULL, "INSERT INTO orders VALUES ($1, $2)", TXF_VALUES(id, amount));
    return txf_send(transaction, &(txf_output){.topic = "orders-placed", .key = id, .value = amount});
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: sql_and_send ID AMOUNT\n", stderr);
        return 2;
    }
    txf_app *app;
    txf_error error;
    bool failed = txf_app_open(&app, "sql_and_send.yaml", &error) ||
                  txf_transact(app, NULL, NULL, place_order, arguments + 1, &error);
    if (failed)
        txf_app_print_error(app, &error, stderr);
    txf_app_free(app);
    return failed;
}
