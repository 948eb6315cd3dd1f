/* Scenarios check what the calls return. tests/system/test_library_*.py judges what they leave on the servers. */
#ifndef TESTS_LIBRARY_TRANSACTIONS_H
#define TESTS_LIBRARY_TRANSACTIONS_H

#include <stdlib.h>

#include <txflow/txflow.h>

typedef struct scenario {
    const char *name;
    void (*run)(void);
} scenario;

#define SCENARIO(function) {#function, function}

/* Each ends with an empty one. */
extern const scenario producer_scenarios[], scope_scenarios[], database_scenarios[], connection_scenarios[],
    misuse_scenarios[];

extern txf_app *app;
extern const char *flow_file, *out_topic;
extern _Thread_local txf_error last; /* Where the scenarios' calls put their errors. */

[[noreturn]] void fail(const char *file, int line, const char *claim);
#define EXPECT(claim) ((claim) ? (void)0 : fail(__FILE__, __LINE__, #claim))
#define OK(call) EXPECT((call) == TXF_OK)
#define FAILS(call, wanted, wanted_code) EXPECT((call) == (wanted) && strcmp(last.code, wanted_code) == 0)
#define MISUSE(call) FAILS(call, TXF_INVALID, TXF_MISUSE)

#define OPTIONS(...) (&(txf_transaction_options){__VA_ARGS__})

txf_transaction *begin_with(txf_transaction *outer, const txf_transaction_options *options);
txf_transaction *begin(void);
txf_transaction *inside(txf_transaction *outer, txf_propagation propagation);
txf_status commit(txf_transaction *transaction);

txf_status sql(txf_transaction *transaction, const char *text);
txf_status insert(txf_transaction *transaction, int n); /* Into table t, which refuses a negative one. */
txf_status emit(txf_transaction *transaction, int n);   /* To `out_topic`. */
txf_status both(txf_transaction *transaction, int n);

/* Work for txf_transact(), whose argument points at an int. */
txf_work emit_number, both_number;

/* Says that it is at `place`, and waits for SIGUSR1. */
void pause_at(const char *place);
void sleep_ms(int milliseconds);
bool on_postgres(void);

#endif
