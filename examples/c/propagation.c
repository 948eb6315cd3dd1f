/* Books a trip. The attempt is recorded even if the trip fails, and the trip stands even if the hotel is full.
 *
 *   ./propagation ann */
#include <txflow/txflow.h>

static txf_app *app;

static txf_status record_attempt(txf_transaction *transaction, void *name) {
    return txf_sql(transaction, NULL, "INSERT INTO attempts VALUES ($1)", TXF_VALUES(txf_bytes_of(name)));
}

static txf_status book_room(txf_transaction *transaction, void *name) {
    return txf_sql(transaction, NULL, "INSERT INTO rooms VALUES (1, $1)", TXF_VALUES(txf_bytes_of(name)));
}

static txf_status book_trip(txf_transaction *transaction, void *name) {
    txf_error error;
    if (txf_transact(app, transaction, &(txf_transaction_options){.propagation = TXF_REQUIRES_NEW}, record_attempt,
                     name, &error))
        return txf_raise(transaction, error.status, error.code, "could not record the attempt: %s", error.message);
    if (txf_transact(app, transaction, &(txf_transaction_options){.propagation = TXF_NESTED}, book_room, name, &error))
        printf("no room: %s\n", error.message);
    return txf_sql(transaction, NULL, "INSERT INTO trips VALUES ($1)", TXF_VALUES(txf_bytes_of(name)));
}

int main(int count, char **arguments) {
    if (count != 2) {
        fputs("usage: propagation NAME\n", stderr);
        return 2;
    }
    txf_error error;
    bool failed = txf_app_open(&app, "propagation.yaml", &error) ||
                  txf_transact(app, NULL, NULL, book_trip, arguments[1], &error);
    if (failed)
        txf_app_print_error(app, &error, stderr);
    txf_app_free(app);
    return failed;
}
