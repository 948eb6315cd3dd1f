/* Propagation and hooks. Work that must not commit has the number 9. */
#include "transactions.h"

static void commit_and_roll_back(void) {
    txf_transaction *transaction = begin();
    both(transaction, 9);
    OK(sql(transaction, "SELECT 1"));
    OK(txf_rollback(transaction));
    OK(txf_transact(app, NULL, NULL, both_number, &(int){1}, &last));
    OK(commit(begin()));
}

/* Work inside shares the outer's fate. */
static void join(txf_propagation propagation) {
    txf_transaction *outer = begin();
    OK(txf_transact(app, outer, OPTIONS(propagation), both_number, &(int){9}, &last));
    OK(txf_rollback(outer));
    outer = begin();
    both(outer, 1);
    OK(txf_transact(app, outer, OPTIONS(propagation), both_number, &(int){2}, &last));
    OK(commit(outer));
}

static void required(void) {
    join(TXF_REQUIRED);
    OK(txf_transact(app, NULL, OPTIONS(TXF_REQUIRED), both_number, &(int){3}, &last));
}

static void rollback_only(void) {
    txf_transaction *outer = begin();
    both(outer, 9);
    OK(txf_rollback(inside(outer, TXF_REQUIRED)));
    FAILS(commit(outer), TXF_FAILED, "rollback-only");

    outer = begin();
    txf_transaction *inner = inside(outer, TXF_REQUIRED);
    both(inner, 9);
    OK(txf_set_rollback_only(inner));
    OK(commit(inner));
    FAILS(commit(outer), TXF_FAILED, "rollback-only");

    outer = begin();
    OK(txf_set_rollback_only(outer));
    both(outer, 9);
    OK(commit(outer));
}

static void local_inside(void) {
    txf_transaction *outer = begin();
    both(outer, 9);
    OK(sql(outer, "SELECT 1"));
    OK(txf_transact(app, outer, OPTIONS(TXF_REQUIRES_NEW, "bus"), emit_number, &(int){1}, &last));
    OK(txf_rollback(outer));
}

static void requires_new(void) {
    txf_transaction *outer = begin();
    both(outer, 9);
    txf_raise(outer, TXF_FAILED, "mine", "no");
    OK(txf_transact(app, outer, OPTIONS(TXF_REQUIRES_NEW), both_number, &(int){1}, &last));
    FAILS(commit(outer), TXF_FAILED, "mine");

    outer = begin();
    both(outer, 2);
    EXPECT(txf_transact(app, outer, OPTIONS(TXF_REQUIRES_NEW), both_number, &(int){-9}, &last) != TXF_OK);
    both(outer, 3);
    OK(commit(outer));
}

static void inner_needs_the_outers_lock(void) {
    txf_transaction *outer = begin();
    both(outer, 1);
    OK(sql(outer, "INSERT INTO accounts VALUES (1)"));
    txf_transaction *inner = inside(outer, TXF_REQUIRES_NEW);
    both(inner, 9);
    EXPECT(sql(inner, "INSERT INTO accounts VALUES (1)") != TXF_OK && strstr(last.message, "deadlock"));
    EXPECT(commit(inner) != TXF_OK);
    OK(commit(outer));
}

static void nested(void) {
    txf_transaction *outer = inside(NULL, TXF_NESTED);
    EXPECT(txf_transact(app, outer, OPTIONS(TXF_NESTED), both_number, &(int){-9}, &last) != TXF_OK);
    both(outer, 1);
    txf_transaction *kept = inside(outer, TXF_NESTED);
    both(kept, 2);
    txf_transaction *undone = inside(kept, TXF_NESTED);
    both(undone, 9);
    OK(txf_transact(app, undone, OPTIONS(TXF_NESTED), both_number, &(int){9}, &last));
    OK(txf_rollback(inside(undone, TXF_REQUIRED)));
    FAILS(commit(undone), TXF_FAILED, "rollback-only");
    both(kept, 3);
    OK(commit(kept));
    undone = inside(outer, TXF_NESTED);
    both(undone, 9);
    OK(txf_set_rollback_only(undone));
    OK(commit(undone));
    both(outer, 4);
    OK(commit(outer));
}

static void nested_does_not_hide_an_earlier_error(void) {
    txf_transaction *outer = begin();
    both(outer, -9);
    txf_transact(app, outer, OPTIONS(TXF_NESTED), both_number, &(int){9}, &last);
    EXPECT(commit(outer) != TXF_OK);
}

static void mandatory_and_never(void) {
    MISUSE(txf_transact(app, NULL, OPTIONS(TXF_MANDATORY), both_number, &(int){9}, &last));
    join(TXF_MANDATORY);
    txf_transaction *outer = begin();
    MISUSE(txf_transact(app, outer, OPTIONS(TXF_NEVER_INSIDE), both_number, &(int){9}, &last));
    OK(txf_rollback(outer));
    txf_transaction *bare = inside(NULL, TXF_NEVER_INSIDE);
    EXPECT(!txf_is_transactional(bare));
    OK(both(bare, 3));
    OK(txf_rollback(bare));
}

static void supports_and_not_supported(void) {
    join(TXF_SUPPORTS);
    txf_transaction *outer = begin();
    both(outer, 9);
    txf_transaction *bare = inside(outer, TXF_NOT_SUPPORTED);
    EXPECT(txf_is_transactional(outer) && !txf_is_transactional(bare));
    OK(both(bare, 3));
    txf_result result;
    OK(txf_query(bare, &result, NULL, "SELECT max(n) FROM t", 0, NULL));
    OK(sql(bare, "SELECT 'something else'"));
    EXPECT(strcmp(result.cells[0].data, "3") == 0);
    OK(commit(bare));
    OK(txf_rollback(outer));
}

static void unchecked_error(void) {
    txf_transaction *transaction = begin();
    both(transaction, 9);
    sql(transaction, "SELECT * FROM absent");
    both(transaction, 9);
    EXPECT(commit(transaction) != TXF_OK && strstr(last.message, "absent"));
    transaction = begin();
    both(transaction, 9);
    both(transaction, -9);
    EXPECT(commit(transaction) != TXF_OK && strstr(last.place, "INSERT INTO t"));
}

static void inner_kafka_scope(void) {
    txf_transaction *outer = begin();
    OK(txf_transact(app, outer, OPTIONS(.uses = "bus"), emit_number, &(int){9}, &last));
    insert(outer, -9);
    EXPECT(commit(outer) != TXF_OK);
    outer = begin_with(NULL, OPTIONS(.uses = "db"));
    MISUSE(txf_transact(app, outer, OPTIONS(.uses = "bus"), emit_number, &(int){9}, &last));
    MISUSE(commit(outer));
}

static char outcomes[16];

static void note(txf_status outcome, void *letter) {
    size_t size = strlen(outcomes);
    snprintf(outcomes + size, sizeof outcomes - size, "%s%c", (char *)letter, outcome ? '-' : '+');
}

static void hooks(void) {
    txf_transaction *outer = begin();
    txf_after_completion(outer, note, "a");
    txf_before_commit(outer, both_number, &(int){2});
    for (int keeps = 0; keeps < 2; keeps++) {
        static int numbers[] = {9, 3};
        txf_transaction *inner = inside(outer, TXF_NESTED);
        txf_after_completion(inner, note, keeps ? "c" : "b");
        txf_before_commit(inner, both_number, &numbers[keeps]);
        OK(keeps ? commit(inner) : txf_rollback(inner));
    }
    both(outer, 1);
    EXPECT(strcmp(outcomes, "b-") == 0);
    OK(commit(outer));

    outer = begin();
    both(outer, 9);
    txf_after_completion(outer, note, "d");
    txf_before_commit(outer, both_number, &(int){-9});
    EXPECT(commit(outer) != TXF_OK);
    EXPECT(strcmp(outcomes, "b-a+c+d-") == 0);
}

static void misbehave(txf_status outcome, void *ended) {
    OK(outcome);
    EXPECT(both(ended, 9) == TXF_INVALID);
    MISUSE(commit(ended));
    EXPECT(txf_transact(app, NULL, NULL, both_number, &(int){-9}, &last) != TXF_OK);
    OK(txf_transact(app, NULL, NULL, both_number, &(int){2}, &last));
}

/* With room for one transaction only. */
static void hook_fails_after_commit(void) {
    txf_transaction *transaction = begin();
    both(transaction, 1);
    txf_after_completion(transaction, misbehave, transaction);
    txf_after_completion(transaction, note, "a");
    OK(commit(transaction));
    EXPECT(strcmp(outcomes, "a+") == 0);
    OK(txf_transact(app, NULL, NULL, both_number, &(int){3}, &last));
}

static txf_status rerun_twice(txf_transaction *transaction, void *runs) {
    both(transaction, ++*(int *)runs < 3 ? 9 : 1);
    return *(int *)runs < 3 ? TXF_RERUN : TXF_OK;
}

static void reruns(void) {
    EXPECT(txf_transact(app, NULL, OPTIONS(.reruns = 1), rerun_twice, &(int){0}, &last) == TXF_RERUN);
    OK(txf_transact(app, NULL, OPTIONS(.reruns = 2), rerun_twice, &(int){0}, &last));
}

static void dedupe(void) {
    for (int n = 0; n < 3; n++) {
        txf_transaction *transaction = begin();
        if (txf_is_first(transaction, NULL, txf_bytes_of("id")))
            both(transaction, n);
        OK(n ? commit(transaction) : txf_rollback(transaction));
    }
}

const scenario scope_scenarios[] = {
    SCENARIO(commit_and_roll_back),
    SCENARIO(required),
    SCENARIO(rollback_only),
    SCENARIO(local_inside),
    SCENARIO(requires_new),
    SCENARIO(inner_needs_the_outers_lock),
    SCENARIO(nested),
    SCENARIO(nested_does_not_hide_an_earlier_error),
    SCENARIO(mandatory_and_never),
    SCENARIO(supports_and_not_supported),
    SCENARIO(unchecked_error),
    SCENARIO(inner_kafka_scope),
    SCENARIO(hooks),
    SCENARIO(hook_fails_after_commit),
    SCENARIO(reruns),
    SCENARIO(dedupe),
    {0},
};
