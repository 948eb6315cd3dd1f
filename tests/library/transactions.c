/* Usage: library_transactions SCENARIO FLOW_FILE */
#include "transactions.h"

#include <locale.h>
#include <signal.h>
#include <unistd.h>

txf_app *app;
const char *flow_file, *out_topic;
_Thread_local txf_error last;
static sigset_t go_on;

void fail(const char *file, int line, const char *claim) {
    fprintf(stderr, "%s:%d: expected %s\nlast error: %d [%s] %s\n", file, line, claim, last.status, last.code,
            last.message);
    _exit(1);
}

txf_transaction *begin_with(txf_transaction *outer, const txf_transaction_options *options) {
    txf_transaction *transaction;
    OK(txf_begin(&transaction, app, outer, options, &last));
    return transaction;
}

txf_transaction *begin(void) {
    return begin_with(NULL, NULL);
}

txf_transaction *inside(txf_transaction *outer, txf_propagation propagation) {
    return begin_with(outer, OPTIONS(propagation));
}

txf_status commit(txf_transaction *transaction) {
    return txf_commit(transaction, &last);
}

static txf_status noted(const txf_transaction *transaction, txf_status status) {
    const txf_error *error = txf_transaction_error(transaction);
    if (error)
        last = *error;
    return status;
}

txf_status sql(txf_transaction *transaction, const char *text) {
    return noted(transaction, txf_query(transaction, NULL, NULL, text, 0, NULL));
}

txf_status insert(txf_transaction *transaction, int n) {
    char text[16];
    snprintf(text, sizeof text, "%d", n);
    return noted(transaction,
                 txf_sql(transaction, NULL, "INSERT INTO t (n) VALUES ($1)", TXF_VALUES(txf_bytes_of(text))));
}

txf_status emit(txf_transaction *transaction, int n) {
    char text[16];
    snprintf(text, sizeof text, "%d", n);
    return noted(transaction, txf_send(transaction, &(txf_output){out_topic, .value = txf_bytes_of(text)}));
}

txf_status both(txf_transaction *transaction, int n) {
    insert(transaction, n);
    return emit(transaction, n);
}

txf_status emit_number(txf_transaction *transaction, void *n) {
    return emit(transaction, *(int *)n);
}

txf_status both_number(txf_transaction *transaction, void *n) {
    return both(transaction, *(int *)n);
}

void pause_at(const char *place) {
    fprintf(stderr, "paused at %s\n", place);
    sigwait(&go_on, &(int){0});
}

void sleep_ms(int milliseconds) {
    usleep((useconds_t)milliseconds * 1000);
}

bool on_postgres(void) {
    return !getenv("SQLITE");
}

static const scenario *find(const char *name) {
    const scenario *tables[] = {producer_scenarios, scope_scenarios, database_scenarios, connection_scenarios,
                                misuse_scenarios};
    for (size_t i = 0; i < sizeof tables / sizeof(scenario *); i++)
        for (const scenario *each = tables[i]; each->name; each++)
            if (strcmp(each->name, name) == 0)
                return each;
    return NULL;
}

int main(int count, char **arguments) {
    const scenario *chosen = count == 3 ? find(arguments[1]) : NULL;
    EXPECT(chosen && setlocale(LC_ALL, getenv("LOCALE") ? getenv("LOCALE") : "C"));
    flow_file = arguments[2];
    out_topic = getenv("OUT");
    sigemptyset(&go_on);
    sigaddset(&go_on, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &go_on, NULL);
    OK(txf_app_open(&app, flow_file, &last));
    chosen->run();
    txf_app_free(app);
    return 0;
}
