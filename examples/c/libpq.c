/* Code that already uses libpq. It borrows a transaction's connection, or keeps its own and writes an outbox event,
 * which `txflow run libpq.yaml` publishes. */
#include <libpq-fe.h>
#include <stdlib.h>
#include <txflow/txflow.h>

static bool execute(PGconn *connection, const char *sql) {
    PGresult *result = PQexec(connection, sql);
    bool done = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    return done;
}

static txf_status on_borrowed_connection(txf_transaction *transaction, void *unused) {
    (void)unused;
    /* If this fails, the transaction cannot commit. */
    execute(txf_borrow_postgres(transaction, NULL), "INSERT INTO members VALUES ('ann')");
    return txf_send(transaction,
                    &(txf_output){.topic = "members-joined", .value = txf_bytes_of("{\"name\": \"ann\"}")});
}

static bool on_own_connection(void) {
    txf_outbox_event event = {
        .aggregate_type = "member", .key = txf_bytes_of("bob"), .payload = txf_bytes_of("{\"name\": \"bob\"}")};
    PGconn *connection = PQconnectdb(getenv("DATABASE_URL"));
    bool done = execute(connection, "BEGIN") && execute(connection, "INSERT INTO members VALUES ('bob')") &&
                txf_write_outbox_postgres(connection, &event, NULL) == TXF_OK && execute(connection, "COMMIT");
    if (!done)
        fputs(PQerrorMessage(connection), stderr);
    PQfinish(connection);
    return done;
}

int main(void) {
    txf_app *app;
    txf_error error;
    bool failed =
        txf_app_open(&app, "libpq.yaml", &error) || txf_transact(app, NULL, NULL, on_borrowed_connection, NULL, &error);
    if (failed)
        txf_app_print_error(app, &error, stderr);
    txf_app_free(app);
    return failed || !on_own_connection();
}
