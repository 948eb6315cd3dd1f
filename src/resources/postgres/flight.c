/* A flight: calls that are sent in one pipeline, and then their results. */
#include "resources/postgres/driver.h"

#include "base/text.h"
#include "resources/postgres/pgoutput.h"

txf_status txf_pg_blame(txf_pg_db *db, const txf_call *call, txf_error *error) {
    db->base.failed = call->statement;
    error->culprit = call->message;
    return txf_error_place(error, call->statement->place);
}

static void keep_rows(PGresult *result, txf_rows *rows, txf_arena *arena) {
    *rows = (txf_rows){.count = (size_t)PQntuples(result), .columns = (size_t)PQnfields(result)};
    txf_parse_integer(txf_bytes_of(PQcmdTuples(result)), &rows->affected);
    txf_bytes *cell = rows->cells = txf_arena_take(arena, rows->count * rows->columns * sizeof *cell);
    for (int row = 0; row < (int)rows->count; row++) {
        for (int column = 0; column < (int)rows->columns; column++, cell++) {
            *cell = (txf_bytes){PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column)};
            cell->data = PQgetisnull(result, row, column) ? NULL : txf_arena_text(arena, *cell);
        }
    }
}

/* A bytea stays in its hexadecimal form, since rows become JSON. */
static void describe_rows(const PGresult *result, txf_rows *rows, txf_arena *arena) {
    rows->names = txf_arena_take(arena, rows->columns * sizeof *rows->names);
    rows->kinds = txf_arena_take(arena, rows->count * rows->columns * sizeof *rows->kinds);
    for (size_t i = 0; i < rows->columns; i++) {
        Oid type = PQftype(result, (int)i);
        txf_column column = {.type = type == TXF_PG_BYTEA ? 0 : type};
        rows->names[i] = txf_arena_copy(arena, txf_bytes_of(PQfname(result, (int)i)));
        for (size_t cell = i; cell < rows->count * rows->columns; cell += rows->columns) {
            txf_value value = txf_column_value(&column, rows->cells[cell], arena);
            rows->kinds[cell] = value.kind;
            rows->cells[cell] = value.text;
        }
    }
}

static txf_status accept_result(txf_pg_db *db, const txf_call *call, PGresult *result, txf_arena *arena,
                                txf_error *error) {
    ExecStatusType kind = PQresultStatus(result);
    if (kind != PGRES_COMMAND_OK && kind != PGRES_TUPLES_OK) {
        txf_pg_error(&db->pg, result, error);
        return txf_pg_blame(db, call, error);
    }
    /* The COMMIT of a transaction that has failed succeeds, with the tag ROLLBACK. */
    if (call->statement == &txf_pg_dialect.commit && strcmp(PQcmdStatus(result), "ROLLBACK") == 0) {
        txf_error_set(error, TXF_OUTAGE, "", "database \"%s\" answered COMMIT with %s", db->pg.resource->name,
                      PQcmdStatus(result));
        return txf_pg_blame(db, call, error);
    }
    for (int i = 0; i < TXF_MIN(PQnparams(result), db->checking ? db->checking->parameter_count : 0); i++) {
        db->checking->outdated |= PQparamtype(result, i) != db->checking->types[i];
        db->checking->types[i] = PQparamtype(result, i);
    }
    if (call->rows)
        keep_rows(result, call->rows, arena);
    if (call->rows && call->statement->place)
        describe_rows(result, call->rows, arena);
    return TXF_OK;
}

txf_status txf_pg_drain(txf_pg_db *db, txf_arena *arena, txf_error *error) {
    txf_pg *pg = &db->pg;
    size_t count = db->in_flight.count;
    if (count == 0)
        return TXF_OK;
    db->in_flight.count = db->bytes_in_flight = 0;
    db->unnamed = NULL;
    if (!PQpipelineSync(pg->conn))
        return txf_pg_lost(pg, error);
    txf_status status = TXF_OK;
    for (size_t i = 0;;) {
        PGresult *result;
        txf_error loss;
        if (txf_pg_result(pg, &result, &loss) || (!result && !txf_pg_is_open(pg))) {
            if (pg->conn)
                txf_pg_lost(pg, &loss);
            if (status != TXF_OUTAGE)
                *error = loss;
            return TXF_OUTAGE;
        }
        bool last = PQresultStatus(result) == PGRES_PIPELINE_SYNC;
        if (result && !last && status == TXF_OK)
            status = accept_result(db, &db->in_flight.items[TXF_MIN(i, count - 1)], result, arena, error);
        i += !result;
        PQclear(result);
        if (last)
            return PQexitPipelineMode(pg->conn) ? status : txf_pg_lost(pg, error);
    }
}

txf_status txf_pg_send_command(txf_pg_db *db, const txf_call *call, const char *command, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_pg_begin_flight(db, call, error));
    db->unnamed = NULL;
    return PQsendQueryParams(db->pg.conn, command, 0, NULL, NULL, NULL, NULL, 0) ? TXF_OK : txf_pg_lost(&db->pg, error);
}

/* Settings made at the head of a flight last through a BEGIN in it, or else until its end. */
txf_status txf_pg_begin_flight(txf_pg_db *db, const txf_call *call, txf_error *error) {
    static const txf_statement settings = {"", ""};
    if (PQpipelineStatus(db->pg.conn) == PQ_PIPELINE_OFF) {
        bool needs_settings = txf_pg_needs_settings(&db->pg);
        if (!PQenterPipelineMode(db->pg.conn))
            return txf_pg_lost(&db->pg, error);
        if (needs_settings)
            TXF_RETURN_ON_ERROR(
                txf_pg_send_command(db, &(txf_call){&settings, .message = TXF_NO_CULPRIT}, db->pg.settings, error));
    }
    *TXF_APPEND(db->in_flight) = *call;
    return TXF_OK;
}

txf_status txf_pg_send_call(txf_pg_db *db, const txf_pg_prepared *prepared, const txf_call *call, txf_error *error) {
    const txf_statement *statement = call->statement;
    int count = prepared->parameter_count;
    size_t room = 0;
    for (int i = 0; i < count; i++)
        room += call->arguments[i].size + 1;
    db->bytes_in_flight += room;

    const char *values[TXF_MAX_PARAMETERS];
    int lengths[TXF_MAX_PARAMETERS];
    int binary[TXF_MAX_PARAMETERS];
    char *text = NULL;
    for (int i = 0; i < count; i++) {
        txf_bytes argument = call->arguments[i];
        char kind = statement->parameters[i];
        binary[i] = kind == 'l' || (kind == 'b' && prepared->types[i] == TXF_PG_BYTEA);
        lengths[i] = (int)argument.size;
        values[i] = argument.data;
        if (binary[i] || !argument.data)
            continue;
        if (memchr(argument.data, 0, argument.size)) { /* libpq would cut it short there. */
            txf_error_set(error, TXF_INVALID, "22021", "parameter %d has a zero byte, which text cannot hold", i + 1);
            return txf_pg_blame(db, call, error);
        }
        if (!text)
            text = txf_buffer_reserve(&db->scratch, room);
        values[i] = memcpy(text, argument.data, argument.size);
        text += argument.size;
        *text++ = '\0';
    }
    TXF_RETURN_ON_ERROR(txf_pg_begin_flight(db, call, error));
    PGconn *conn = db->pg.conn;
    int format = statement->binary_results;
    bool parses = statement->plan_each_time || (db->pg.pooled && db->unnamed != prepared);
    db->unnamed = prepared;
    int sent = parses
                   ? PQsendQueryParams(conn, statement->text, count, prepared->types, values, lengths, binary, format)
                   : PQsendQueryPrepared(conn, prepared->name, count, values, lengths, binary, format);
    return sent ? TXF_OK : txf_pg_lost(&db->pg, error);
}
