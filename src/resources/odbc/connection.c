#include "resources/odbc/connection.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/text.h"
#include "message/json.h"
#include "resources/odbc/text.h"
#include "resources/odbc/watchdog.h"
#include "txn/txn.h"

#define TICK (250 * TXF_MILLISECOND)
#define CONNECT_PATIENCE (6 * TXF_SECOND)
#define PLAIN_PATIENCE (60 * TXF_SECOND) /* On top of lock_timeout. */

/* Later settings override the user's. Option 2 counts the rows that an UPDATE finds, changed or not. A driver that
 * reconnects by itself would run the rest of a transaction outside it. */
#define MARIADB_SETTINGS ";OPTION=2;AUTO_RECONNECT=0;CHARSET=utf8mb4"

void txf_odbc_hang_up(txf_odbc *db) {
    if (db->line)
        txf_odbc_line_close(db->line);
    db->line = NULL;
    db->request = NULL;
    db->base.broken = true;
}

txf_status txf_odbc_ask(txf_odbc *db, txf_odbc_action action, txf_bytes text, txf_error *error) {
    db->native_error = 0;
    if (!db->line)
        return txf_fail(error, TXF_OUTAGE, "lost the connection to database \"%s\"", db->resource->name);
    db->request = txf_odbc_line_request(db->line, action, text);
    return TXF_OK;
}

static txf_status await(txf_odbc *db, txf_error *error) {
    txf_host *host = db->resource->host;
    txf_time began = txf_now(host);
    txf_time check_at = began + TXF_ODBC_SUSPICIOUS_SILENCE;
    txf_status status = TXF_OK;
    while (!txf_odbc_line_wait(db->line, status ? 0 : TICK)) {
        TXF_RETURN_ON_ERROR(status);
        if (db->base.waiting)
            txf_txn_keep_alive(db->base.waiting);
        txf_time silence = txf_now(host) - began;
        if (db->patience && silence > db->patience)
            return txf_fail(error, TXF_OUTAGE, "database \"%s\" does not answer", db->resource->name);
        if (db->patience || db->request->answered)
            continue;
        if (db->base.outer && !db->deadlocked)
            status = txf_odbc_check_for_deadlock(db, error);
        if (status == TXF_OK && txf_now(host) >= check_at) {
            status = txf_odbc_check_silence(db, silence, error);
            check_at = txf_now(host) + TXF_ODBC_SUSPICIOUS_SILENCE;
        }
    }
    db->answered_at = txf_now(host);
    return db->request->failed ? txf_odbc_error(db, error) : TXF_OK;
}

txf_status txf_odbc_perform_request(txf_odbc *db, txf_error *error) {
    txf_odbc_line_send(db->line);
    txf_status status = await(db, error);
    db->deadlocked = false;
    if (status == TXF_OUTAGE) /* A new connection may well reach a new primary. */
        txf_odbc_hang_up(db);
    return status;
}

static txf_value take_cell(txf_value cell, bool as_hex, txf_arena *arena) {
    if (!cell.text.data)
        return cell;
    txf_buffer hex = {0};
    if (as_hex) {
        txf_buffer_add_text(&hex, "\\x");
        txf_add_hex(&hex, cell.text);
        return txf_string_value(txf_buffer_finish(&hex, arena));
    }
    txf_json json;
    txf_error ignored; /* ZEROFILL writes 007, which is no number in JSON. */
    bool is_number = cell.kind == TXF_NUMBER && !txf_json_parse(&json, cell.text, arena, &ignored);
    return (txf_value){is_number ? TXF_NUMBER : TXF_STRING, {txf_arena_text(arena, cell.text), cell.text.size}};
}

static void *extend(const void *items, size_t size, size_t added, txf_arena *arena) {
    void *longer = txf_arena_take(arena, size + added);
    return size ? memcpy(longer, items, size) : longer;
}

void txf_odbc_take_rows(const txf_odbc *db, txf_rows *rows, bool for_flow, txf_arena *arena) {
    const txf_rows *found = &db->request->rows;
    rows->affected += found->affected;
    if (found->columns == 0)
        return;
    size_t earlier = rows->count * found->columns;
    size_t added = found->count * found->columns;
    rows->columns = found->columns;
    rows->count += found->count;
    rows->names = txf_arena_take(arena, rows->columns * sizeof *rows->names);
    for (size_t i = 0; i < rows->columns; i++)
        rows->names[i] = txf_arena_copy(arena, found->names[i]);
    rows->cells = extend(rows->cells, earlier * sizeof *rows->cells, added * sizeof *rows->cells, arena);
    rows->kinds = extend(rows->kinds, earlier * sizeof *rows->kinds, added * sizeof *rows->kinds, arena);
    for (size_t i = 0; i < added; i++) {
        bool as_hex = for_flow && db->request->binary[i % rows->columns];
        txf_value cell = take_cell((txf_value){found->kinds[i], found->cells[i]}, as_hex, arena);
        rows->cells[earlier + i] = cell.text;
        rows->kinds[earlier + i] = cell.kind;
    }
}

txf_status txf_odbc_exec(txf_odbc *db, txf_rows *rows, txf_arena *arena, txf_error *error, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    TXF_CHECK(size >= 0);
    txf_status status = txf_odbc_ask(db, TXF_ODBC_DIRECT, txf_bytes_of(text), error);
    free(text);
    TXF_RETURN_ON_ERROR(status);
    db->request->wants_rows = rows;
    TXF_RETURN_ON_ERROR(txf_odbc_perform_request(db, error));
    if (rows) {
        *rows = (txf_rows){0};
        txf_odbc_take_rows(db, rows, false, arena);
    }
    return TXF_OK;
}

/* A driver may quote any part of the connection string. */
static void hide_passwords(const char *connection, char *message) {
    txf_bytes key;
    txf_bytes value;
    while (txf_odbc_next_setting(&connection, &key, &value)) {
        bool secret = value.size && txf_odbc_is_word(key, "pwd password tlskeypwd");
        for (char *at = message; secret && (at = memmem(at, strlen(at), value.data, value.size)); at += value.size)
            memset(at, '*', value.size);
    }
}

static txf_status dial(txf_odbc *db, const char *extra, txf_error *error) {
    const char *connection = ((const txf_odbc_config *)db->resource->config)->connection;
    TXF_RETURN_ON_ERROR(txf_odbc_ask(db, TXF_ODBC_CONNECT, TXF_LITERAL(""), error));
    txf_bytes settings = txf_trim(txf_bytes_of(connection));
    settings.size -= settings.size && settings.data[settings.size - 1] == ';';
    db->request->text = txf_arena_printf(&db->request->arena, "%.*s%s", (int)settings.size, settings.data, extra);
    if (txf_odbc_perform_request(db, error)) {
        hide_passwords(connection, error->message);
        return TXF_OUTAGE;
    }
    memcpy(db->product, db->request->product, sizeof db->product);
    db->is_mariadb = strcmp(db->product, "MariaDB") == 0;
    return TXF_OK;
}

txf_status txf_odbc_connect_watchdog(txf_odbc *db, txf_resource *resource, txf_error *error) {
    db->resource = resource;
    db->line = txf_odbc_line_open();
    db->patience = CONNECT_PATIENCE;
    return dial(db, "", error);
}

/* Without PROCESS a rival cannot tell who holds a lock, so the server itself has to end a frozen session soon. */
txf_status txf_odbc_reset_limits(txf_odbc *db, txf_error *error) {
    return txf_odbc_exec(db, NULL, NULL, error,
                         "SET max_statement_time = DEFAULT, idle_transaction_timeout = %d, "
                         "@txflow = RELEASE_LOCK(CONCAT(" TXF_MARIADB_PROGRAM_BADGE ", CONNECTION_ID()))",
                         db->sees_locks ? 60 : 8);
}

/* READ COMMITTED shows each statement what a rival has committed, and locks no gaps. */
static txf_status configure(txf_odbc *db, txf_arena *arena, txf_error *error) {
    txf_time lock_timeout = ((const txf_odbc_config *)db->resource->config)->lock_timeout;
    int64_t seconds = lock_timeout ? (lock_timeout + TXF_SECOND - 1) / TXF_SECOND : 365L * 24 * 3600;
    TXF_RETURN_ON_ERROR(txf_odbc_exec(
        db, NULL, NULL, error,
        "SET sql_mode = 'STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION', autocommit = 1, "
        "completion_type = NO_CHAIN, sql_safe_updates = 0, group_concat_max_len = 16777216, "
        "net_read_timeout = 8, net_write_timeout = 8, innodb_lock_wait_timeout = %" PRId64
        ", lock_wait_timeout = %" PRId64,
        seconds, seconds));
    TXF_RETURN_ON_ERROR(txf_odbc_exec(db, NULL, NULL, error, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"));
    txf_rows rows;
    TXF_RETURN_ON_ERROR(txf_odbc_exec(db, &rows, arena, error,
                                      "SELECT CONNECTION_ID(), @@max_allowed_packet, CRC32(DATABASE()) >> 1, "
                                      "GET_LOCK(CONCAT(" TXF_MARIADB_BADGE ", CONNECTION_ID()), 0)"));
    if (!txf_cell(&rows, 0, 2).data) {
        txf_error_set(error, TXF_OUTAGE, "", "the connection of database \"%s\" names no database", db->resource->name);
        return txf_error_hint(error, "Add DATABASE=NAME.");
    }
    db->session = txf_cell_integer(&rows, 0, 0);
    db->largest_packet = txf_cell_integer(&rows, 0, 1);
    db->format = txf_cell_integer(&rows, 0, 2);
    snprintf(db->owner, sizeof db->owner, "%" PRId64 "-%" PRIx64, db->session,
             db->resource->host->random(db->resource->host));
    TXF_RETURN_ON_ERROR(txf_odbc_exec(db, NULL, NULL, error, "DO GET_LOCK('" TXF_MARIADB_OWNER "%s', 0)", db->owner));
    db->sees_locks =
        !txf_odbc_exec(db, &rows, arena, error, "SELECT 1 FROM information_schema.innodb_buffer_pool_stats") &&
        rows.count;
    return txf_odbc_reset_limits(db, error);
}

txf_status txf_odbc_connect(txf_odbc *db, txf_resource *resource, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_odbc_connect_watchdog(db, resource, error));
    if (!db->is_mariadb) {
        db->patience = PLAIN_PATIENCE + ((const txf_odbc_config *)resource->config)->lock_timeout;
        return TXF_OK;
    }
    txf_arena arena = {0};
    bool failed = dial(db, MARIADB_SETTINGS, error) || configure(db, &arena, error);
    txf_arena_free(&arena);
    db->patience = 0;
    if (failed)
        txf_odbc_hang_up(db);
    return failed ? txf_error_reclass(error, TXF_OUTAGE) : TXF_OK;
}
