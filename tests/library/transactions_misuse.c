/* Calls that break the headers' rules. Each gives an error, commits nothing, and leaves the app usable. */
#include "transactions.h"

static void still_works(void) {
    OK(txf_transact(app, NULL, NULL, both_number, &(int){1}, &last));
}

static void null_and_ended_handles(void) {
    txf_transaction *ended = begin();
    OK(commit(ended));
    txf_transaction *open = begin();
    txf_transaction *handles[] = {NULL, ended};
    for (int i = 0; i < 2; i++) {
        txf_transaction *handle = handles[i];
        MISUSE(commit(handle));
        EXPECT(txf_rollback(handle) == TXF_INVALID && both(handle, 9) == TXF_INVALID &&
               txf_set_rollback_only(handle) == TXF_INVALID);
        EXPECT(txf_before_commit(handle, both_number, NULL) == TXF_INVALID &&
               txf_after_completion(handle, NULL, NULL) == TXF_INVALID);
        EXPECT(!txf_is_first(handle, NULL, txf_bytes_of("id")) && !txf_borrow_postgres(handle, NULL) &&
               !txf_is_transactional(handle));
        EXPECT(txf_raise(handle, TXF_OK, NULL, "x") != TXF_OK);
        txf_keep_alive(handle);
    }
    MISUSE(txf_transact(app, ended, NULL, both_number, &(int){9}, &last));
    OK(commit(open));
    still_works();
}

static void bad_options(void) {
    MISUSE(txf_begin(NULL, app, NULL, NULL, &last));
    MISUSE(txf_transact(NULL, NULL, NULL, both_number, &(int){9}, &last));
    MISUSE(txf_transact(app, NULL, NULL, NULL, NULL, &last));
    const txf_transaction_options bad[] = {
        {(txf_propagation)99}, {.timeout_ms = -1}, {.uses = ""}, {.uses = "db absent"}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        EXPECT(txf_transact(app, NULL, &bad[i], both_number, &(int){9}, NULL) == TXF_INVALID);
        MISUSE(txf_transact(app, NULL, &bad[i], both_number, &(int){9}, &last));
    }
    EXPECT(strstr(last.message, "no resource named \"absent\""));
    MISUSE(txf_transact(app, NULL, OPTIONS(.uses = "db"), both_number, &(int){9}, &last));
    MISUSE(txf_transact(app, NULL, OPTIONS(.uses = "bus"), both_number, &(int){9}, &last));
    still_works();
}

static txf_transaction *doomed(void) {
    txf_transaction *transaction = begin();
    both(transaction, 9);
    return transaction;
}

#define SPOILS(call) (t = doomed(), (void)(call), MISUSE(commit(t)))

static void bad_calls(void) {
    txf_transaction *t;
    SPOILS(sql(t, NULL));
    SPOILS(sql(t, ""));
    SPOILS(sql(t, "COMMIT"));
    SPOILS(sql(t, "/* hidden */ end"));
    SPOILS(sql(t, "SELECT 1; SELECT 2"));
    SPOILS(sql(t, "SELECT $1"));
    SPOILS(txf_sql(t, NULL, "SELECT $1", 1, NULL));
    SPOILS(txf_sql(t, "bus", "SELECT 1", 0, NULL));
    SPOILS(txf_send(t, NULL));
    SPOILS(txf_send(t, &(txf_output){0}));
    SPOILS(txf_send(t, &(txf_output){out_topic, .header_count = 1}));
    SPOILS(txf_send(t, &(txf_output){out_topic, .delay_ms = 1}));
    SPOILS(txf_before_commit(t, NULL, NULL));
    SPOILS(on_postgres() ? (void *)txf_borrow_sqlite(t, NULL) : txf_borrow_postgres(t, NULL));
    still_works();
}

static txf_status end_it(txf_transaction *transaction, void *other) {
    MISUSE(commit(other ? other : transaction));
    both(transaction, 9);
    return TXF_OK;
}

static void scopes_out_of_order(void) {
    txf_transaction *t;
    SPOILS(txf_transact(app, t, NULL, end_it, NULL, NULL));
    SPOILS(txf_before_commit(t, end_it, NULL));
    const txf_propagation kinds[] = {TXF_REQUIRED, TXF_NESTED};
    for (int i = 0; i < 2; i++)
        SPOILS(txf_transact(app, t, OPTIONS(kinds[i]), end_it, t, NULL));
    for (txf_propagation each = TXF_REQUIRED; each < TXF_NEVER_INSIDE; each++) {
        txf_transaction *inner;
        SPOILS(inner = inside(t, each));
        MISUSE(commit(inner));
        t = doomed();
        inner = inside(t, each);
        MISUSE(both(t, 9));
        commit(inner);
        MISUSE(commit(t));
    }
    still_works();
}

static void end_from_a_hook(txf_status, void *outer) {
    MISUSE(commit(outer));
}

static void hook_ends_the_outer(void) {
    txf_transaction *outer = doomed();
    txf_transaction *inner = inside(outer, TXF_NESTED);
    txf_after_completion(inner, end_from_a_hook, outer);
    OK(txf_rollback(inner));
    MISUSE(commit(outer));
    still_works();
}

static void too_many_statements(void) {
    still_works();
    txf_transaction *transaction = doomed();
    for (int i = 0; i < 5000; i++) {
        char text[32];
        snprintf(text, sizeof text, "SELECT %d", i);
        txf_sql(transaction, NULL, text, 0, NULL);
    }
    MISUSE(commit(transaction));
    EXPECT(strstr(last.message, "4096"));
    OK(txf_transact(app, NULL, NULL, both_number, &(int){2}, &last));
}

const scenario misuse_scenarios[] = {
    SCENARIO(null_and_ended_handles),
    SCENARIO(bad_options),
    SCENARIO(bad_calls),
    SCENARIO(scopes_out_of_order),
    SCENARIO(hook_ends_the_outer),
    SCENARIO(too_many_statements),
    {0},
};
