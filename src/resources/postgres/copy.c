/* COPY in place of a run of one plain INSERT. */
#include "resources/postgres/driver.h"

#include <strings.h>

#include "base/text.h"

enum { PIECE_SIZE = 128 * 1024 };

static const char *skip_space(const char *at) {
    return at + strspn(at, " \t\r\n");
}

static bool take_word(const char **at, const char *word) {
    size_t size = strlen(word);
    if (strncasecmp(*at, word, size) != 0 || (txf_is_name_part(word[size - 1]) && txf_is_name_part((*at)[size])))
        return false;
    *at = skip_space(*at + size);
    return true;
}

static bool take_name(const char **at) {
    const char *end = *at;
    while (txf_is_name_part(*end))
        end++;
    if (**at == '"' && strchr(*at + 1, '"'))
        end = strchr(*at + 1, '"') + 1;
    bool found = end > *at;
    *at = skip_space(end);
    return found;
}

/* INSERT INTO table (a, b) VALUES ($1, $2), and nothing else. */
bool txf_pg_is_plain_insert(const char *sql, txf_bytes *table, txf_bytes *columns) {
    const char *at = skip_space(sql);
    if (!take_word(&at, "insert") || !take_word(&at, "into"))
        return false;
    const char *start = at;
    if (!take_name(&at) || (take_word(&at, ".") && !take_name(&at)))
        return false;
    *table = txf_trim(txf_bytes_between(start, at));
    start = at;
    int count = 0;
    for (const char *separator = "("; take_word(&at, separator); separator = ",", count++)
        if (!take_name(&at))
            return false;
    if (!take_word(&at, ")"))
        return false;
    *columns = txf_bytes_between(start, at);
    if (!take_word(&at, "values"))
        return false;
    for (int i = 1; i <= count; i++) {
        char parameter[16];
        snprintf(parameter, sizeof parameter, "$%d", i);
        if (!take_word(&at, i == 1 ? "(" : ",") || !take_word(&at, parameter))
            return false;
    }
    return count > 0 && take_word(&at, ")") && !*at;
}

/* Whether nothing on the table could tell a COPY from INSERTs. Foreign keys and deferrable constraints are triggers. */
static txf_status ask_if_same(txf_pg_db *db, txf_bytes table, bool *same, txf_error *error) {
    txf_arena arena = {0};
    PGresult *result = NULL;
    txf_status status = txf_pg_exec(
        &db->pg, &result, error,
        "SELECT relkind = 'r' AND NOT (relhastriggers OR relhasrules OR relrowsecurity) "
        "AND NOT EXISTS (SELECT FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid "
        "  AND (typtype = 'd' OR (typname IN ('interval', '_interval') AND atttypmod <> -1))) "
        "AND NOT EXISTS (SELECT FROM (SELECT tableoid, oid FROM pg_attrdef WHERE adrelid = c.oid "
        "    UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE conrelid = c.oid) part "
        "  JOIN pg_depend ON classid = part.tableoid AND objid = part.oid AND refclassid = 'pg_proc'::regclass "
        "  WHERE (SELECT prosrc <> '' AND probin IS NOT NULL FROM pg_proc WHERE oid = refobjid) IS NOT TRUE) "
        "FROM pg_class c WHERE oid = %s::regclass",
        txf_pg_literal(txf_arena_text(&arena, table), &arena));
    *same = status == TXF_OK && PQntuples(result) == 1 && PQgetvalue(result, 0, 0)[0] == 't';
    PQclear(result);
    txf_arena_free(&arena);
    return status;
}

/* A zero byte goes as it is, and the server refuses it. */
static char *write_text(char *out, txf_bytes value) {
    for (size_t i = 0; i < value.size; i++) {
        char c = value.data[i];
        if (c == '\\' || ((unsigned char)c <= '\r' && (c == '\n' || c == '\r' || c == '\t'))) {
            *out++ = '\\';
            c = (char)(c == '\n' ? 'n' : c == '\r' ? 'r' : c == '\t' ? 't' : c);
        }
        *out++ = c;
    }
    return out;
}

static void add_row(txf_buffer *rows, const txf_pg_prepared *prepared, const txf_bytes *values) {
    for (int i = 0; i < prepared->parameter_count; i++) {
        if (!values[i].data) {
            txf_buffer_add_text(rows, "\\N");
        } else if (prepared->types[i] == TXF_PG_BYTEA && prepared->statement->parameters[i] == 'b') {
            txf_buffer_add_text(rows, "\\\\x");
            txf_add_hex(rows, values[i]);
        } else {
            char *start = txf_buffer_reserve(rows, 2 * values[i].size);
            rows->size += (size_t)(write_text(start, values[i]) - start);
        }
        txf_buffer_add_char(rows, i + 1 < prepared->parameter_count ? '\t' : '\n');
    }
}

static txf_status send_rows(txf_pg_db *db, const txf_pg_prepared *prepared, const txf_call *calls, size_t count,
                            txf_error *error) {
    txf_pg *pg = &db->pg;
    txf_buffer *rows = &db->scratch;
    for (size_t i = 0; i < count; i++) {
        add_row(rows, prepared, calls[i].arguments);
        if (rows->size < PIECE_SIZE && i + 1 < count)
            continue;
        int queued = PQputCopyData(pg->conn, rows->data, (int)rows->size);
        rows->size = 0;
        if (queued != 1)
            return txf_pg_lost(pg, error);
        TXF_RETURN_ON_ERROR(txf_pg_flush(pg, error));
    }
    return PQputCopyEnd(pg->conn, NULL) == 1 ? txf_pg_finish(pg, NULL, error) : txf_pg_lost(pg, error);
}

txf_status txf_pg_copy(txf_pg_db *db, txf_pg_prepared *prepared, const txf_call *calls, size_t count, bool *copied,
                       txf_error *error) {
    txf_bytes table;
    txf_bytes columns;
    bool same = txf_pg_is_plain_insert(prepared->statement->text, &table, &columns);
    txf_status status = same && prepared->copy == TXF_COPY_UNKNOWN ? ask_if_same(db, table, &same, error) : TXF_OK;
    *copied = same;
    if (same)
        status = txf_pg_exec(&db->pg, NULL, error, "COPY %.*s %.*s FROM STDIN", (int)table.size, table.data,
                             (int)columns.size, columns.data);
    if (same && status == TXF_OK)
        status = send_rows(db, prepared, calls, count, error);
    /* The COPY's lock keeps the table as it is, so only this answer is certain. */
    if (same && status == TXF_OK && prepared->statement->place)
        status = ask_if_same(db, table, &same, error);
    prepared->copy = same ? TXF_COPY_SAME : TXF_COPY_DIFFERENT;
    if (status == TXF_OK)
        return *copied && !same ? txf_fail(error, TXF_RERUN, "table %.*s has changed", TXF_SHOW(table)) : TXF_OK;
    if (status == TXF_OUTAGE || status == TXF_RERUN)
        return status;
    if (db->base.unrepeatable && (status == TXF_FAILED || status == TXF_INVALID))
        return txf_pg_blame(db, calls, error);
    db->avoid_copy_until = db->transaction + 1;
    return txf_error_reclass(error, TXF_RERUN);
}
