/* A database with Kafka: timeouts, ordered commits, faults and threads. */
#include "transactions.h"

#include <locale.h>
#include <pthread.h>

#define FAIL_AT_COMMIT "INSERT INTO cards VALUES (404)"

static txf_status write_both(int n) {
    return txf_transact(app, NULL, NULL, both_number, &n, &last);
}

static void do_nothing(void) {
    pause_at("start");
}

static void send_refused(void) {
    static char big[2 << 20];
    const txf_output refused[] = {
        {out_topic, .value = {big, sizeof big}},
        {"absent", .value = {big, 1}},
        {out_topic, .partition = &(int32_t){7}},
    };
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        txf_transaction *transaction = begin();
        both(transaction, 9);
        txf_status status = txf_send(transaction, &refused[i]);
        EXPECT(status != TXF_OK && commit(transaction) == status && strstr(last.message, refused[i].topic));
    }
    OK(write_both(1));
}

static void timeout_in_a_statement(void) {
    OK(write_both(1));
    txf_transaction *transaction = begin_with(NULL, OPTIONS(.timeout_ms = 500));
    both(transaction, 9);
    FAILS(sql(transaction, "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT count(*) FROM r"),
          TXF_FAILED, "timeout");
    FAILS(commit(transaction), TXF_FAILED, "timeout");
    OK(write_both(2));
}

static void timeout_at_a_lock(void) {
    OK(write_both(1));
    OK(txf_app_flush(app, 30000, &last));
    pause_at("start");
    txf_transaction *transaction = begin_with(NULL, OPTIONS(.timeout_ms = 300));
    FAILS(sql(transaction, "INSERT INTO accounts VALUES (1)"), TXF_FAILED, "timeout");
    FAILS(commit(transaction), TXF_FAILED, "timeout");
    pause_at("end");
    OK(write_both(2));
}

static void timeout_while_idle(void) {
    OK(write_both(1));
    txf_transaction *transaction = begin_with(NULL, OPTIONS(.timeout_ms = 1000));
    both(transaction, 9);
    OK(sql(transaction, "INSERT INTO accounts VALUES (1)"));
    pause_at("lock");
    FAILS(commit(transaction), TXF_FAILED, "timeout");
    OK(write_both(2));
}

static void timeout_ends_with_its_transaction(void) {
    OK(txf_transact(app, NULL, OPTIONS(.timeout_ms = 1500), both_number, &(int){1}, &last));
    txf_transaction *transaction = begin();
    both(transaction, 2);
    OK(sql(transaction, "SELECT 1"));
    sleep_ms(3000);
    OK(commit(transaction));
}

static void hold_before_commit(void) {
    txf_transaction *transaction = begin();
    both(transaction, 1);
    OK(sql(transaction, "SELECT 1"));
    pause_at("open");
    OK(commit(transaction));
    OK(txf_app_flush(app, 30000, &last));
    pause_at("flushed");
}

static void commit_refused(void) {
    txf_transaction *transaction = begin();
    both(transaction, 9);
    OK(sql(transaction, FAIL_AT_COMMIT));
    txf_status status = commit(transaction);
    EXPECT(status == TXF_FAILED || status == TXF_INVALID);
    OK(write_both(1));
}

static void database_in_doubt(void) {
    OK(write_both(1));
    OK(txf_app_flush(app, 30000, &last));
    pause_at("start");
    EXPECT(write_both(2) == TXF_UNKNOWN);
    pause_at("doubt");
    OK(write_both(3));
}

static void commit_without_kafka(void) {
    OK(write_both(1));
    OK(txf_app_flush(app, 30000, &last));
    pause_at("start");
    OK(write_both(2));
    FAILS(txf_app_flush(app, 200, &last), TXF_OUTAGE, "timeout");
    pause_at("committed");
    OK(txf_app_flush(app, 60000, &last));
}

static void connection_lost_while_idle(void) {
    OK(write_both(1));
    pause_at("idle");
    OK(write_both(2));
    OK(txf_app_flush(app, 30000, &last)); /* A stop does not wait for a publisher that is reconnecting. */
}

static void keep_outcome(txf_status outcome, void *kept) {
    *(txf_status *)kept = outcome;
}

static txf_transaction *begin_ordered(const char *order, int n, txf_status *outcome) {
    txf_transaction *transaction = begin_with(NULL, OPTIONS(.uses = order, .ordered = true));
    txf_after_completion(transaction, keep_outcome, outcome);
    both(transaction, n);
    return transaction;
}

static void database_first(void) {
    txf_status outcome;
    OK(commit(begin_ordered("db bus", 1, &outcome)));
    txf_transaction *transaction = begin_ordered("db bus", 9, &outcome);
    sql(transaction, FAIL_AT_COMMIT);
    EXPECT(commit(transaction) != TXF_OK && outcome != TXF_PARTIAL);
    transaction = begin_ordered("db bus", 2, &outcome);
    pause_at("open");
    EXPECT(commit(transaction) == TXF_PARTIAL && outcome == TXF_PARTIAL && strstr(last.message, "\"db\" committed"));
}

static void kafka_first(void) {
    txf_status outcome;
    OK(commit(begin_ordered("bus db", 1, &outcome)));
    EXPECT(commit(begin_ordered("bus db", -9, &outcome)) != TXF_OK && outcome != TXF_PARTIAL);
    txf_transaction *transaction = begin_ordered("bus db", 2, &outcome);
    OK(sql(transaction, FAIL_AT_COMMIT));
    EXPECT(commit(transaction) == TXF_PARTIAL && outcome == TXF_PARTIAL);
    EXPECT(strstr(last.message, "\"bus\" committed, \"db\" rolled back"));
    OK(commit(begin_ordered("bus db", 3, &outcome)));
}

static txf_status store_and_forward(txf_transaction *transaction, txf_event *event, void *) {
    txf_sql(transaction, NULL, "INSERT INTO t (n) VALUES ($1)", TXF_VALUES(event->value));
    return txf_send(transaction, &(txf_output){out_topic, .value = event->value});
}

static void listen_and_store(void) {
    OK(txf_app_handle(app, "store", store_and_forward, NULL, &last));
    OK(txf_app_run(app, &(txf_run_options){.drain = true}, &last));
}

enum { THREADS = 16, EACH = 25 };

static void *write_many(void *first) {
    bool alone = getenv("KAFKA_ALONE");
    for (int n = *(int *)first; n < *(int *)first + EACH; n++) {
        txf_transaction *transaction = begin();
        OK(txf_transact(app, transaction, OPTIONS(n % 2 ? TXF_NESTED : TXF_REQUIRED), alone ? emit_number : both_number,
                        &n, &last));
        if (n % 10 == 0 && !alone) { /* A fault that shows only in a commit, which may be shared. */
            insert(transaction, -9);
            FAILS(commit(transaction), TXF_FAILED, "23514");
        } else {
            OK(n % 5 ? commit(transaction) : txf_rollback(transaction));
        }
    }
    return NULL;
}

static void sixteen_threads(void) {
    pthread_t threads[THREADS];
    int firsts[THREADS];
    for (int i = 0; i < THREADS; i++) {
        firsts[i] = i * EACH;
        pthread_create(&threads[i], NULL, write_many, &firsts[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    OK(txf_app_flush(app, 60000, &last));
}

static void query_results(void) {
    txf_transaction *transaction = begin();
    txf_result result;
    OK(txf_query(transaction, &result, "db", "INSERT INTO t (n) VALUES (1), (2)", 0, NULL));
    EXPECT(result.affected == 2 && result.rows == 0);
    txf_bytes text = txf_bytes_of("'; DROP TABLE t; --");
    OK(txf_query(transaction, &result, NULL, "SELECT n, CAST($2 AS text) AS said, CAST($1 AS text) FROM t ORDER BY n",
                 TXF_VALUES({0}, text)));
    EXPECT(result.rows == 2 && result.columns == 3 && strcmp(result.names[1].data, "said") == 0);
    EXPECT(strcmp(result.cells[3].data, "2") == 0 && strcmp(result.cells[4].data, text.data) == 0 &&
           !result.cells[5].data);
    emit(transaction, 1);
    emit(transaction, 2);
    OK(commit(transaction));
}

static void decimal_comma(void) {
    EXPECT(*localeconv()->decimal_point == ',');
    txf_transaction *transaction = begin();
    txf_result result;
    OK(txf_query(transaction, &result, NULL, "SELECT CAST($1 AS double precision) / 2",
                 TXF_VALUES(txf_bytes_of("2.5"))));
    EXPECT(strcmp(result.cells[0].data, "1.25") == 0);
    OK(commit(transaction));
    OK(txf_app_run(app, &(txf_run_options){.drain = true}, &last));
    EXPECT(*localeconv()->decimal_point == ',');
}

const scenario database_scenarios[] = {
    SCENARIO(do_nothing),
    SCENARIO(send_refused),
    SCENARIO(timeout_in_a_statement),
    SCENARIO(timeout_at_a_lock),
    SCENARIO(timeout_while_idle),
    SCENARIO(timeout_ends_with_its_transaction),
    SCENARIO(hold_before_commit),
    SCENARIO(commit_refused),
    SCENARIO(database_in_doubt),
    SCENARIO(commit_without_kafka),
    SCENARIO(connection_lost_while_idle),
    SCENARIO(database_first),
    SCENARIO(kafka_first),
    SCENARIO(listen_and_store),
    SCENARIO(sixteen_threads),
    SCENARIO(query_results),
    SCENARIO(decimal_comma),
    {0},
};
