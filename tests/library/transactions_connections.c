/* Code that talks to libpq or SQLite itself. */
#include "transactions.h"

#include <libpq-fe.h>
#include <sqlite3.h>

static void *borrow(txf_transaction *transaction) {
    void *connection =
        on_postgres() ? (void *)txf_borrow_postgres(transaction, NULL) : txf_borrow_sqlite(transaction, NULL);
    EXPECT(connection);
    return connection;
}

static bool execute(void *connection, const char *text) {
    if (!on_postgres())
        return sqlite3_exec(connection, text, NULL, NULL, NULL) == SQLITE_OK;
    PGresult *result = PQexec(connection, text);
    bool worked = PQresultStatus(result) != PGRES_FATAL_ERROR;
    PQclear(result);
    return worked;
}

static void borrowed(void) {
    txf_transaction *transaction = begin();
    EXPECT(execute(borrow(transaction), "INSERT INTO t (n) VALUES (9)"));
    OK(txf_rollback(transaction));

    transaction = begin();
    both(transaction, 1);
    void *connection = borrow(transaction);
    EXPECT(execute(connection, "INSERT INTO t (n) SELECT n + 1 FROM t"));
    emit(transaction, 2);
    both(transaction, 3);
    EXPECT(execute(connection, "INSERT INTO t (n) SELECT max(n) + 1 FROM t"));
    emit(transaction, 4);
    OK(commit(transaction));

    transaction = begin();
    EXPECT(execute(borrow(transaction), "INSERT INTO accounts VALUES (1)"));
    OK(commit(transaction));
    transaction = begin();
    OK(sql(transaction, "INSERT INTO cards VALUES (1)"));
    OK(commit(transaction));
}

static void borrowed_in_a_savepoint(void) {
    txf_transaction *outer = begin();
    for (int n = 1; n <= 2; n++) {
        txf_transaction *inner = inside(outer, TXF_NESTED);
        EXPECT(execute(borrow(inner), "INSERT INTO t (n) VALUES (9)"));
        EXPECT(!execute(borrow(inner), "INSERT INTO t (n) VALUES (-9)"));
        OK(txf_rollback(inner));
        OK(both(outer, n));
        borrow(outer);
    }
    OK(commit(outer));
}

static void borrowers_statement_fails(void) {
    txf_transaction *transaction = begin();
    both(transaction, 9);
    EXPECT(!execute(borrow(transaction),
                    on_postgres() ? "INSERT INTO t (n) VALUES (-9)" : "INSERT OR ROLLBACK INTO t (n) VALUES (-9)"));
    EXPECT(commit(transaction) != TXF_OK && (!on_postgres() || strcmp(last.code, "23514") == 0));
    OK(txf_transact(app, NULL, NULL, both_number, &(int){1}, &last));
}

static void borrower_ends_the_transaction(void) {
    const char *endings[] = {"COMMIT", "ROLLBACK", "ROLLBACK; BEGIN; INSERT INTO t (n) VALUES (9)"};
    for (int i = 0; i < 3; i++) {
        txf_transaction *transaction = begin();
        both(transaction, 9);
        EXPECT(execute(borrow(transaction), endings[i]) == (i > 0));
        both(transaction, 9);
        MISUSE(commit(transaction));
        OK(txf_transact(app, NULL, NULL, both_number, &(int){i + 1}, &last));
    }
}

static txf_status write_event(void *connection, const char *payload, const char *table) {
    txf_outbox_event event = {"order", txf_bytes_of("o'1"), txf_bytes_of(payload), .table = table};
    return on_postgres() ? txf_write_outbox_postgres(connection, &event, &last)
                         : txf_write_outbox_sqlite(connection, &event, &last);
}

static void own_outbox(void) {
    sqlite3 *file = NULL;
    PGconn *server = on_postgres() ? PQconnectdb(getenv("DATABASE_URL")) : NULL;
    EXPECT(server || sqlite3_open(getenv("SQLITE"), &file) == SQLITE_OK);
    EXPECT(server || sqlite3_busy_timeout(file, 30'000) == SQLITE_OK); /* txflow's own threads write there too. */
    void *connection = server ? (void *)server : file;
    MISUSE(write_event(connection, "9", NULL));
    MISUSE(write_event(NULL, "9", NULL));
    EXPECT(execute(connection, "BEGIN"));
    OK(write_event(connection, "9", NULL));
    MISUSE(write_event(connection, "9", "outbox; DROP TABLE t"));
    EXPECT(write_event(connection, "9", "absent") != TXF_OK && strstr(last.message, "absent"));
    EXPECT(execute(connection, "ROLLBACK; BEGIN; INSERT INTO t (n) VALUES (1)"));
    OK(write_event(connection, "1", NULL));
    EXPECT(execute(connection, "COMMIT"));
    PQfinish(server);
    sqlite3_close(file);
}

const scenario connection_scenarios[] = {
    SCENARIO(borrowed),
    SCENARIO(borrowed_in_a_savepoint),
    SCENARIO(borrowers_statement_fails),
    SCENARIO(borrower_ends_the_transaction),
    SCENARIO(own_outbox),
    {0},
};
