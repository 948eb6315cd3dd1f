#include "resources/odbc/watchdog.h"

#include <inttypes.h>

#define SLOW_REFUSAL (4 * TXF_SECOND)
#define STALLED "(time_ms > 3000 AND (command = 'Sleep' OR state = 'Writing to net'))"
#define OF_A_FLOW "IS_FREE_LOCK(CONCAT(" TXF_MARIADB_PROGRAM_BADGE ", id))"
#define WAITS                                                                                                          \
    "(SELECT waiting.trx_mysql_thread_id AS waiter, holding.trx_mysql_thread_id AS holder "                            \
    "FROM information_schema.innodb_lock_waits "                                                                       \
    "JOIN information_schema.innodb_trx waiting ON waiting.trx_id = requesting_trx_id "                                \
    "JOIN information_schema.innodb_trx holding ON holding.trx_id = blocking_trx_id) waits"

static txf_status end_session(txf_odbc *db, int64_t session, const char *condition, bool *ended, txf_error *error) {
    txf_arena arena = {0};
    txf_rows rows = {0};
    txf_status status = txf_odbc_exec(db, &rows, &arena, error,
                                      "SELECT 1 FROM information_schema.processlist WHERE id = %" PRId64 " AND %s "
                                      "AND IS_USED_LOCK(CONCAT(" TXF_MARIADB_BADGE ", id)) = id",
                                      session, condition);
    txf_arena_free(&arena);
    /* The session may be another user's, or have just ended. */
    *ended = rows.count && (status = txf_odbc_exec(db, NULL, NULL, error, "KILL %" PRId64, session)) == TXF_OK;
    if (*ended)
        txf_log_write(&db->resource->host->log, TXF_LOG_WARN, db->resource->name,
                      "ended session %" PRId64 ": it held a lock for a txflow that has stalled", session);
    return status == TXF_OUTAGE ? status : TXF_OK;
}

txf_status txf_odbc_end_if_stalled(txf_odbc *db, int64_t session, txf_error *error) {
    return end_session(db, session, OF_A_FLOW " AND " STALLED, &(bool){0}, error);
}

txf_status txf_odbc_evict(txf_odbc *db, int64_t session, txf_error *error) {
    return end_session(db, session, STALLED, &(bool){0}, error);
}

static txf_status examine(txf_odbc *watchdog, const txf_odbc *db, txf_time silence, txf_arena *arena,
                          txf_error *error) {
    txf_rows rows;
    TXF_RETURN_ON_ERROR(txf_odbc_exec(watchdog, &rows, arena, error,
                                      "SELECT command = 'Sleep' AND state = '' AND time_ms > 3000 "
                                      "FROM information_schema.processlist WHERE id = %" PRId64
                                      " AND id <> CONNECTION_ID()",
                                      db->session));
    if (rows.count == 0 || (txf_cell_integer(&rows, 0, 0) && silence > 3 * TXF_SECOND && !db->request->answered))
        return txf_fail(error, TXF_OUTAGE, "an answer from database \"%s\" was lost", db->resource->name);
    if (!db->sees_locks)
        return TXF_OK;
    TXF_RETURN_ON_ERROR(txf_odbc_exec(
        watchdog, &rows, arena, error,
        "SELECT DISTINCT holder FROM " WAITS " WHERE waiter = %" PRId64 " AND holder <> waiter", db->session));
    for (size_t i = 0; i < rows.count; i++) {
        bool ended;
        int64_t holder = txf_cell_integer(&rows, i, 0);
        TXF_RETURN_ON_ERROR(
            end_session(watchdog, holder, db->claiming ? OF_A_FLOW : OF_A_FLOW " AND " STALLED, &ended, error));
        if (!ended && holder && silence < 2 * TXF_ODBC_SUSPICIOUS_SILENCE)
            txf_log_write(&db->resource->host->log, TXF_LOG_WARN, db->resource->name,
                          "waiting for a lock that session %" PRId64 " holds", holder);
    }
    return TXF_OK;
}

txf_status txf_odbc_check_silence(txf_odbc *db, txf_time silence, txf_error *error) {
    txf_host *host = db->resource->host;
    txf_odbc watchdog = {0};
    txf_time began = txf_now(host);
    if (txf_odbc_connect_watchdog(&watchdog, db->resource, error)) /* A prompt refusal shows that the server lives. */
        return txf_now(host) - began < SLOW_REFUSAL ? TXF_OK : TXF_OUTAGE;
    txf_arena arena = {0};
    txf_status status = examine(&watchdog, db, silence, &arena, error);
    txf_arena_free(&arena);
    txf_odbc_hang_up(&watchdog);
    return status == TXF_OUTAGE ? status : TXF_OK;
}

/* The server cannot see this deadlock: to it, the outer transaction is merely idle. Asking also keeps that alive. */
txf_status txf_odbc_check_for_deadlock(txf_odbc *db, txf_error *error) {
    txf_odbc *outer = (txf_odbc *)db->base.outer;
    if (!db->sees_locks)
        return txf_odbc_exec(outer, NULL, NULL, error, "DO NULL") ? txf_error_reclass(error, TXF_OUTAGE) : TXF_OK;
    txf_arena arena = {0};
    txf_rows rows = {0};
    txf_status status = txf_odbc_exec(outer, &rows, &arena, error,
                                      "WITH RECURSIVE ahead (id) AS (SELECT CAST(%" PRId64 " AS UNSIGNED) "
                                      "  UNION SELECT holder FROM ahead JOIN " WAITS " ON waiter = id) "
                                      "SELECT 1 FROM ahead WHERE id = CONNECTION_ID()",
                                      db->session);
    txf_arena_free(&arena);
    db->deadlocked = rows.count;
    if (db->deadlocked)
        status = txf_odbc_exec(outer, NULL, NULL, error, "KILL QUERY %" PRId64, db->session);
    return status ? txf_error_reclass(error, TXF_OUTAGE) : TXF_OK;
}
