/* Usage: library_xa SCENARIO FLOW_FILE. The file has the xa resource `manager`, and the database `db` with a table t.
 * The scenarios that name Berkeley DB use that, and the others the scripted switch at $SWITCH. */
#include <db.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include <txflow/connection.h>
#include <txflow/txflow.h>

enum { THREADS = 4, ROUNDS = 20 };

static txf_app *app;
static thread_local txf_error last;
static DB *berkeley;

#define EXPECT(claim)                                                                                                  \
    ((claim) ? (void)0 : (fprintf(stderr, "line %d: expected %s: %s\n", __LINE__, #claim, last.message), _exit(1)))

static void *scripted(const char *name) {
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the test names its own library. */
    void *found = dlsym(dlopen(getenv("SWITCH"), RTLD_NOW), name);
    EXPECT(found);
    return found;
}

static bool work(int amount) {
    return ((bool (*)(int, bool))scripted("scripted_work"))(amount, getenv("DYNAMIC"));
}

static txf_transaction *begin(txf_transaction *outer, txf_propagation propagation) {
    txf_transaction *transaction;
    EXPECT(txf_begin(&transaction, app, outer, &(txf_transaction_options){propagation}, &last) == TXF_OK);
    return transaction;
}

static txf_status insert(txf_transaction *transaction, txf_bytes n) {
    return txf_sql(transaction, "db", "INSERT INTO t VALUES ($1)", TXF_VALUES(n));
}

static txf_status only_manager(txf_transaction *, void *) {
    EXPECT(work(1));
    return TXF_OK;
}

static txf_status only_database(txf_transaction *transaction, void *) {
    return insert(transaction, txf_bytes_of("1"));
}

static txf_status both(txf_transaction *transaction, void *) {
    only_manager(transaction, NULL);
    return only_database(transaction, NULL);
}

static txf_status refused_at_commit(txf_transaction *transaction, void *) {
    both(transaction, NULL);
    return txf_sql(transaction, "db", "INSERT INTO late VALUES (1), (1)", 0, NULL);
}

static void transact(txf_work *what) {
    txf_status status = txf_transact(app, NULL, NULL, what, NULL, &last);
    fprintf(stderr, "> result %d %s\n", status, status ? last.code : "");
    while (((int (*)(void))scripted("scripted_unfinished"))())
        usleep(10000);
}

static void nesting(void) {
    txf_transaction *outer = begin(NULL, TXF_REQUIRED);
    EXPECT(work(1));
    txf_transaction *inner = begin(outer, TXF_REQUIRES_NEW);
    EXPECT(work(10) && txf_commit(inner, &last) == TXF_OK);
    inner = begin(outer, TXF_REQUIRES_NEW);
    EXPECT(work(100) && txf_rollback(inner) == TXF_OK);
    EXPECT(work(1000) && insert(outer, txf_bytes_of("1")) == TXF_OK && txf_commit(outer, &last) == TXF_OK);
    EXPECT(!work(10000));

    outer = begin(NULL, TXF_REQUIRED);
    inner = begin(outer, TXF_NESTED);
    EXPECT(work(100000) && txf_rollback(inner) == TXF_OK);
    EXPECT(txf_commit(outer, &last) == TXF_FAILED && strcmp(last.code, "no-savepoint") == 0);
}

static void *transact_often(void *) {
    for (int i = 0; i < ROUNDS; i++)
        EXPECT(txf_transact(app, NULL, NULL, both, NULL, &last) == TXF_OK);
    return NULL;
}

static void *commit_elsewhere(void *transaction) {
    EXPECT(txf_commit(transaction, &last) == TXF_INVALID && strstr(last.message, "must stay on the thread"));
    return NULL;
}

static void threads(void) {
    pthread_t started[THREADS];
    txf_transaction *moved = begin(NULL, TXF_REQUIRED);
    EXPECT(both(moved, NULL) == TXF_OK && pthread_create(started, NULL, commit_elsewhere, moved) == 0);
    pthread_join(started[0], NULL);
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&started[i], NULL, transact_often, NULL) == 0);
    transact_often(NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(started[i], NULL);
}

/* Counts each number in Berkeley DB, so that a repeat shows. A negative one is refused by the table. */
static txf_status count_number(txf_transaction *transaction, txf_event *event, void *) {
    int count = 0;
    DBT key = {(void *)event->value.data, (uint32_t)event->value.size};
    DBT value = {&count, sizeof count, sizeof count, .flags = DB_DBT_USERMEM};
    int result = berkeley->get(berkeley, NULL, &key, &value, DB_RMW);
    count++;
    value.size = sizeof count;
    if ((result && result != DB_NOTFOUND) || berkeley->put(berkeley, NULL, &key, &value, 0))
        return txf_raise(transaction, TXF_BLOCKED, NULL, "Berkeley DB: %s", db_strerror(result));
    return insert(transaction, event->value);
}

static void drain_into_berkeley(void) {
    EXPECT(txf_app_open_xa(app, "db", &last) == TXF_INVALID && txf_app_open_xa(app, "manager", &last) == TXF_OK);
    EXPECT(db_create(&berkeley, NULL, DB_XA_CREATE) == 0);
    EXPECT(berkeley->open(berkeley, NULL, "counts.db", NULL, DB_BTREE, DB_CREATE | DB_AUTO_COMMIT | DB_THREAD, 0) == 0);
    EXPECT(txf_app_handle(app, "count", count_number, NULL, &last) == TXF_OK);
    EXPECT(txf_app_run(app, &(txf_run_options){.drain = true}, &last) == TXF_OK);

    txf_transaction *transaction = begin(NULL, TXF_REQUIRED);
    DBC *cursor;
    char text[32];
    int count;
    DBT key = {text, .ulen = sizeof text, .flags = DB_DBT_USERMEM};
    DBT value = {&count, .ulen = sizeof count, .flags = DB_DBT_USERMEM};
    EXPECT(berkeley->cursor(berkeley, NULL, &cursor, 0) == 0);
    while (cursor->get(cursor, &key, &value, DB_NEXT) == 0)
        fprintf(stderr, "> count %.*s %d\n", (int)key.size, text, count);
    EXPECT(cursor->close(cursor) == 0 && txf_commit(transaction, &last) == TXF_OK && berkeley->close(berkeley, 0) == 0);
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
        txf_work *work;
    } scenarios[] = {
        {"both", .work = both},
        {"manager", .work = only_manager},
        {"database", .work = only_database},
        {"refused", .work = refused_at_commit},
        {"nesting", nesting},
        {"threads", threads},
        {"berkeley", drain_into_berkeley},
    };
    EXPECT(count == 3 && txf_app_open(&app, arguments[2], &last) == TXF_OK);
    size_t i = 0;
    while (strcmp(scenarios[i].name, arguments[1]) != 0)
        EXPECT(++i < sizeof scenarios / sizeof *scenarios);
    if (scenarios[i].work)
        transact(scenarios[i].work);
    else
        scenarios[i].run();
    txf_app_free(app);
    return 0;
}
