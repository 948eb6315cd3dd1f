/* Transactions on Kafka alone. */
#include "transactions.h"

#include <dirent.h>
#include <pthread.h>

static txf_status send_alone(txf_app *sender, int n) {
    return txf_transact(sender, NULL, NULL, emit_number, &n, &last);
}

static void three_in_turn(void) {
    for (int n = 1; n <= 3; n++)
        OK(send_alone(app, n));
}

static void two_at_once(void) {
    pause_at("start");
    txf_transaction *first = begin();
    txf_transaction *second = begin();
    emit(first, 1);
    emit(second, 2);
    OK(commit(second));
    OK(commit(first));
}

static void outlive_max_age(void) {
    OK(send_alone(app, 1));
    sleep_ms(1100);
    OK(send_alone(app, 2));
}

static void *commit_soon(void *transaction) {
    sleep_ms(50);
    emit(transaction, 1);
    OK(commit(transaction));
    return NULL;
}

/* The file allows two, and a wait of a second. */
static void exhaust_the_pool(void) {
    txf_transaction *first = begin();
    txf_transaction *second = begin();
    FAILS(send_alone(app, 9), TXF_BLOCKED, "busy");
    FAILS(txf_transact(app, NULL, OPTIONS(.timeout_ms = 50), emit_number, &(int){9}, &last), TXF_FAILED, "timeout");
    pthread_t helper;
    pthread_create(&helper, NULL, commit_soon, first);
    OK(send_alone(app, 2));
    pthread_join(helper, NULL);
    OK(txf_rollback(second));
}

static void fail_to_start(void) {
    for (int i = 0; i < 2; i++)
        EXPECT(send_alone(app, 1) != TXF_OK && strstr(last.message, "start transactions"));
}

static txf_app *twin_that_has_sent(void) {
    txf_app *twin;
    OK(txf_app_open(&twin, flow_file, &last));
    OK(send_alone(app, 1));
    OK(send_alone(twin, 2));
    return twin;
}

static void twins_in_peace(void) {
    txf_app *twin = twin_that_has_sent();
    OK(send_alone(app, 3));
    OK(send_alone(twin, 4));
    txf_app_free(twin);
}

static void twins_with_one_prefix(void) {
    txf_app *twin = twin_that_has_sent();
    for (int i = 0; i < 2; i++)
        FAILS(send_alone(app, 9), TXF_STOP, "fenced");
    EXPECT(strstr(last.message, "transaction_id_prefix"));
    OK(send_alone(twin, 3));
    txf_app_free(twin);
}

static void kafka_in_doubt(void) {
    EXPECT(send_alone(app, 1) == TXF_UNKNOWN);
    pause_at("doubt");
    OK(send_alone(app, 2));
}

static int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    EXPECT(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void free_while_lent(void) {
    int before = count_descriptors();
    txf_transaction *lent = begin();
    OK(send_alone(app, 1));
    EXPECT(count_descriptors() > before);
    txf_app_free(app);
    app = NULL;
    emit(lent, 2);
    OK(commit(lent));
    EXPECT(count_descriptors() == before);
}

static txf_status send_and_return(txf_transaction *transaction, void *result) {
    emit(transaction, 9);
    return *(txf_status *)result;
}

static txf_status send_and_raise(txf_transaction *transaction, void *) {
    emit(transaction, 9);
    txf_raise(transaction, TXF_INVALID, "stock", "only %d left", 3);
    return TXF_OK;
}

static void callback_fails(void) {
    FAILS(txf_transact(app, NULL, NULL, send_and_raise, NULL, &last), TXF_INVALID, "stock");
    EXPECT(strcmp(last.message, "only 3 left") == 0);
    OK(send_alone(app, 1));
}

static void every_result_rolls_back(void) {
    for (int result = -1; result <= TXF_PARTIAL + 1; result++) {
        txf_status status =
            result ? txf_transact(app, NULL, NULL, send_and_return, &(txf_status){(txf_status)result}, &last)
                   : TXF_FAILED;
        EXPECT(status != TXF_OK && status != TXF_UNKNOWN && status != TXF_PARTIAL);
    }
    OK(send_alone(app, 1));
}

static txf_status send_around_a_local_one(txf_transaction *transaction, void *result) {
    emit(transaction, 2);
    OK(txf_transact(app, transaction, OPTIONS(TXF_REQUIRES_NEW), emit_number, &(int){1}, &last));
    emit(transaction, 3);
    return *(txf_status *)result;
}

static void local_in_local(void) {
    OK(txf_transact(app, NULL, NULL, send_around_a_local_one, &(txf_status){TXF_OK}, &last));
}

static void bare_send_refused(void) {
    EXPECT(emit(NULL, 9) == TXF_INVALID);
    txf_transaction *bare = inside(NULL, TXF_SUPPORTS);
    MISUSE(emit(bare, 9));
    MISUSE(commit(bare));
    pthread_t helper;
    pthread_create(&helper, NULL, commit_soon, begin());
    pthread_join(helper, NULL);
}

static void bare_send_allowed(void) {
    txf_transaction *bare = inside(NULL, TXF_SUPPORTS);
    OK(emit(bare, 1));
    txf_transaction *transaction = inside(bare, TXF_REQUIRED);
    OK(emit(transaction, 9));
    OK(txf_rollback(transaction));
    OK(txf_rollback(bare));
}

static void whole_record(void) {
    txf_transaction *transaction = begin();
    char value[] = "a\0b";
    txf_header headers[] = {{txf_bytes_of("h"), {value, 3}}, {txf_bytes_of("null")}};
    txf_send(transaction, &(txf_output){out_topic,
                                        txf_bytes_of("k"),
                                        {value, 3},
                                        headers,
                                        2,
                                        .partition = &(int32_t){0},
                                        .timestamp = 1700000000000});
    memset(value, 'x', 3);
    txf_send(transaction, &(txf_output){out_topic, txf_bytes_of("")});
    OK(commit(transaction));
}

const scenario producer_scenarios[] = {
    SCENARIO(three_in_turn),
    SCENARIO(two_at_once),
    SCENARIO(outlive_max_age),
    SCENARIO(exhaust_the_pool),
    SCENARIO(fail_to_start),
    SCENARIO(twins_in_peace),
    SCENARIO(twins_with_one_prefix),
    SCENARIO(kafka_in_doubt),
    SCENARIO(free_while_lent),
    SCENARIO(callback_fails),
    SCENARIO(every_result_rolls_back),
    SCENARIO(local_in_local),
    SCENARIO(bare_send_refused),
    SCENARIO(bare_send_allowed),
    SCENARIO(whole_record),
    {0},
};
