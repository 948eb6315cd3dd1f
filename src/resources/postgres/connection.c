#include "resources/postgres/connection.h"

#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>

#define SUSPICIOUS_SILENCE (2 * TXF_SECOND)
#define WATCHDOG_TIMEOUT (4 * TXF_SECOND)
enum { TICK_MS = 250 };

static void on_notice(void *connection, const PGresult *notice) {
    txf_pg *pg = connection;
    const char *source = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    pg->skipped_publication |= source && strcmp(source, "LoadPublications") == 0;
    txf_log_write(&pg->resource->host->log, TXF_LOG_DEBUG, pg->resource->name, "notice: %s",
                  PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
}

void txf_pg_close(txf_pg *pg) {
    PQfinish(pg->conn);
    pg->conn = NULL;
}

static txf_status fail_connection(txf_pg *pg, const char *what, txf_error *error) {
    const char *reason = PQerrorMessage(pg->conn);
    txf_error_set(error, TXF_OUTAGE, "", "%s database \"%s\": %.*s", what, pg->resource->name,
                  (int)strcspn(reason, "\n"), pg->conn ? reason : "");
    txf_pg_close(pg);
    return TXF_OUTAGE;
}

txf_status txf_pg_lost(txf_pg *pg, txf_error *error) {
    return fail_connection(pg, "lost the connection to", error);
}

static txf_status configure(txf_pg *pg, txf_error *error) {
    const txf_pg_config *config = pg->resource->config;
    const char *for_decoding = "SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = UTC; "
                               "SET bytea_output = hex; SET extra_float_digits = 3; SET statement_timeout = 0; ";
    PGresult *result = NULL;
    /* Output is published on the strength of a commit, so the commit has to be on disk. */
    TXF_RETURN_ON_ERROR(txf_pg_exec(pg, &result, error,
                                    "%sSET lock_timeout = %" PRId64
                                    "; SET jit = off; SET standard_conforming_strings = on; "
                                    "SET idle_in_transaction_session_timeout = '60s'; "
                                    "SELECT pg_backend_pid(), CASE current_setting('synchronous_commit') WHEN 'off' "
                                    "THEN set_config('synchronous_commit', 'on', false) END",
                                    pg->purpose == TXF_PG_SQL ? "" : for_decoding,
                                    pg->purpose == TXF_PG_REPLICATION ? 0 : config->lock_timeout / TXF_MILLISECOND));
    snprintf(pg->backend, sizeof pg->backend, "%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    return TXF_OK;
}

txf_status txf_pg_open(txf_pg *pg, txf_resource *resource, txf_pg_purpose purpose, txf_error *error) {
    /* The URL overrides what comes before it, but not what follows. */
    static const char *const keys[] = {"connect_timeout",  "keepalives_idle", "keepalives_interval",
                                       "keepalives_count", "dbname",          "application_name",
                                       "client_encoding",  "replication",     NULL};
    const char *values[] = {"5",
                            "10",
                            "3",
                            "3",
                            ((const txf_pg_config *)resource->config)->url,
                            "txflow",
                            "UTF8",
                            purpose == TXF_PG_REPLICATION ? "database" : "false",
                            NULL};
    *pg = (txf_pg){.resource = resource, .purpose = purpose, .conn = PQconnectdbParams(keys, values, true)};
    if (!txf_pg_is_open(pg) || PQsetnonblocking(pg->conn, true))
        return fail_connection(pg, "could not connect to", error);
    PQsetNoticeReceiver(pg->conn, on_notice, pg);
    if (purpose != TXF_PG_WATCHDOG && configure(pg, error)) {
        txf_pg_close(pg);
        return txf_error_reclass(error, TXF_OUTAGE);
    }
    return TXF_OK;
}

/* No timeout on the server ends a frozen txflow that is in the middle of a pipeline or a COPY, so its rivals do. */
static txf_status examine(txf_pg *watchdog, const txf_pg *pg, bool first, txf_error *error) {
    PGresult *result = NULL;
    TXF_RETURN_ON_ERROR(txf_pg_exec(
        watchdog, &result, error,
        "WITH backend AS (SELECT pid, application_name = 'txflow' AND usename = session_user AS ours, "
        "  wait_event IN ('ClientRead', 'ClientWrite') AND state_change < clock_timestamp() - interval '3s' AS stalled "
        "  FROM pg_stat_activity), "
        "blocker AS (SELECT * FROM backend WHERE pid = ANY (pg_blocking_pids(%s))) "
        "SELECT NOT EXISTS (SELECT FROM backend WHERE pid = %s AND stalled IS NOT TRUE), "
        "  (SELECT string_agg(pid::text, ', ') FROM blocker), "
        "  (SELECT string_agg(pid::text, ', ') FROM blocker "
        "   WHERE CASE WHEN ours AND (stalled OR %s) THEN pg_terminate_backend(pid) END)",
        pg->backend, pg->backend, pg->claiming ? "true" : "false"));
    const txf_log *log = &pg->resource->host->log;
    bool deaf = PQgetvalue(result, 0, 0)[0] == 't';
    if (!PQgetisnull(result, 0, 2))
        txf_log_write(log, TXF_LOG_WARN, pg->resource->name,
                      "ended server process %s: it held a lock for a txflow that has stalled",
                      PQgetvalue(result, 0, 2));
    else if (first && !PQgetisnull(result, 0, 1))
        txf_log_write(log, TXF_LOG_WARN, pg->resource->name, "waiting for a lock that server process %s holds",
                      PQgetvalue(result, 0, 1));
    PQclear(result);
    return deaf ? txf_fail(error, TXF_OUTAGE, "an answer from database \"%s\" was lost", pg->resource->name) : TXF_OK;
}

/* Asks, on a second connection, whether a silence is a slow statement, a lock, or a connection that is dead. */
static txf_status check_silence(txf_pg *pg, txf_time silence, txf_error *error) {
    txf_host *host = pg->resource->host;
    if (!pg->backend[0])
        return silence < WATCHDOG_TIMEOUT
                   ? TXF_OK
                   : txf_fail(error, TXF_OUTAGE, "database \"%s\" does not answer", pg->resource->name);
    txf_pg watchdog;
    txf_time began = txf_now(host);
    if (txf_pg_open(&watchdog, pg->resource, TXF_PG_WATCHDOG,
                    error)) /* A prompt refusal shows that the server lives. */
        return txf_now(host) - began < WATCHDOG_TIMEOUT ? TXF_OK : TXF_OUTAGE;
    txf_status status = examine(&watchdog, pg, silence < 2 * SUSPICIOUS_SILENCE, error);
    txf_pg_close(&watchdog);
    return status ? txf_error_reclass(error, TXF_OUTAGE) : TXF_OK;
}

/* The server cannot see this deadlock: to it, the outer transaction is merely idle. Asking also shows it to be alive.
 */
static txf_status check_for_deadlock(txf_pg *pg, txf_error *error) {
    PGresult *result = NULL;
    if (txf_pg_exec(pg->outer, &result, error,
                    "WITH RECURSIVE ahead (pid) AS (SELECT %s UNION SELECT unnest(pg_blocking_pids(pid)) FROM ahead) "
                    "SELECT pg_cancel_backend(%s) FROM ahead WHERE pid = pg_backend_pid()",
                    pg->backend, pg->backend))
        return txf_error_reclass(error, TXF_OUTAGE);
    pg->deadlocked |= PQntuples(result) > 0;
    PQclear(result);
    return TXF_OK;
}

static bool is_ready(const txf_pg *pg, short events, int timeout_ms) {
    return poll(&(struct pollfd){.fd = PQsocket(pg->conn), .events = events}, 1, timeout_ms) > 0;
}

static txf_status await(txf_pg *pg, short events, txf_error *error) {
    txf_host *host = pg->resource->host;
    txf_time began = txf_now(host);
    txf_time check_at = began + SUSPICIOUS_SILENCE;
    while (!is_ready(pg, events, TICK_MS)) {
        txf_status status = pg->while_waiting ? pg->while_waiting(pg->context, error) : TXF_OK;
        if (status == TXF_OK && pg->outer && !pg->deadlocked)
            status = check_for_deadlock(pg, error);
        if (status == TXF_OK && txf_now(host) >= check_at) {
            status = check_silence(pg, txf_now(host) - began, error);
            check_at = txf_now(host) + SUSPICIOUS_SILENCE;
            if (is_ready(pg, events, 0))
                break;
        }
        if (status != TXF_OK) {
            txf_pg_close(pg);
            return status;
        }
    }
    return PQconsumeInput(pg->conn) ? TXF_OK : txf_pg_lost(pg, error);
}

txf_status txf_pg_poll(txf_pg *pg, txf_time wait, txf_error *error) {
    if (wait > 0)
        is_ready(pg, POLLIN, (int)((wait + TXF_MILLISECOND - 1) / TXF_MILLISECOND));
    return PQconsumeInput(pg->conn) ? TXF_OK : txf_pg_lost(pg, error);
}

txf_status txf_pg_flush(txf_pg *pg, txf_error *error) {
    int unsent;
    while ((unsent = PQflush(pg->conn)) > 0)
        TXF_RETURN_ON_ERROR(await(pg, POLLIN | POLLOUT, error));
    return unsent ? txf_pg_lost(pg, error) : TXF_OK;
}

txf_status txf_pg_result(txf_pg *pg, PGresult **out, txf_error *error) {
    *out = NULL;
    while (PQisBusy(pg->conn)) {
        TXF_RETURN_ON_ERROR(txf_pg_flush(pg, error));
        if (PQisBusy(pg->conn))
            TXF_RETURN_ON_ERROR(await(pg, POLLIN, error));
    }
    *out = PQgetResult(pg->conn);
    return TXF_OK;
}

txf_status txf_pg_finish(txf_pg *pg, PGresult **out, txf_error *error) {
    PGresult *last = NULL;
    txf_status status = TXF_OK;
    for (ExecStatusType kind = PGRES_COMMAND_OK;
         kind != PGRES_COPY_IN && kind != PGRES_COPY_OUT && kind != PGRES_COPY_BOTH;) {
        PGresult *result;
        txf_error loss;
        if (txf_pg_result(pg, &result, &loss)) {
            if (status != TXF_OUTAGE) /* The server's own last words say more. */
                *error = loss;
            status = error->status;
        }
        if (!result)
            break;
        kind = PQresultStatus(result);
        if (kind == PGRES_FATAL_ERROR && status == TXF_OK)
            status = txf_pg_error(pg, result, error);
        PQclear(last);
        last = result;
    }
    if (out && status == TXF_OK)
        *out = last;
    else
        PQclear(last);
    return status;
}

txf_status txf_pg_exec(txf_pg *pg, PGresult **out, txf_error *error, const char *format, ...) {
    char *sql = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&sql, format, arguments);
    va_end(arguments);
    TXF_CHECK(size >= 0);
    int sent = PQsendQuery(pg->conn, sql);
    free(sql);
    return sent ? txf_pg_finish(pg, out, error) : txf_pg_lost(pg, error);
}

static const char *quote(const char *text, char mark, txf_arena *arena) {
    txf_buffer out = {0};
    txf_buffer_add_char(&out, mark);
    for (; *text; text++) {
        if (*text == mark)
            txf_buffer_add_char(&out, mark);
        txf_buffer_add_char(&out, *text);
    }
    txf_buffer_add_char(&out, mark);
    return txf_buffer_finish(&out, arena).data;
}

/* libpq's own would write E'...' for a backslash, which replication commands do not take. */
const char *txf_pg_literal(const char *text, txf_arena *arena) {
    return quote(text, '\'', arena);
}

const char *txf_pg_identifier(const char *name, txf_arena *arena) {
    return quote(name, '"', arena);
}
