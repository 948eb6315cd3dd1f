#include "resources/postgres/driver.h"

#include "base/text.h"
#include "resources/postgres/pgoutput.h"

#define FACTS_LAST (5 * TXF_SECOND)
enum { SHORTEST_COPY = 32, MOST_IN_FLIGHT = 2048, MOST_BYTES_IN_FLIGHT = 1024 * 1024 };

static txf_time now(const txf_pg_db *db) {
    return txf_now(db->pg.resource->host);
}

static txf_status blame(txf_pg_db *db, const txf_call *call, txf_error *error) {
    db->base.failed = call->statement;
    error->culprit = call->message;
    return txf_error_place(error, call->statement->place);
}

static void keep_rows(const PGresult *result, txf_rows *rows, txf_arena *arena) {
    *rows = (txf_rows){.count = (size_t)PQntuples(result), .columns = (size_t)PQnfields(result)};
    txf_bytes *cell = rows->cells = txf_arena_take(arena, rows->count * rows->columns * sizeof *cell);
    for (int row = 0; row < (int)rows->count; row++) {
        for (int column = 0; column < (int)rows->columns; column++, cell++) {
            *cell = (txf_bytes){PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column)};
            cell->data = PQgetisnull(result, row, column) ? NULL : txf_arena_text(arena, *cell);
        }
    }
}

/* A bytea stays in its hexadecimal form, since rows become JSON. */
static void describe_rows(PGresult *result, txf_rows *rows, txf_arena *arena) {
    txf_parse_integer(txf_bytes_of(PQcmdTuples(result)), &rows->affected);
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
        return blame(db, call, error);
    }
    /* The COMMIT of a transaction that has failed succeeds, with the tag ROLLBACK. */
    if (call->statement == &txf_pg_dialect.commit && strcmp(PQcmdStatus(result), "COMMIT") != 0) {
        txf_error_set(error, TXF_OUTAGE, "", "database \"%s\" answered COMMIT with %s", db->pg.resource->name,
                      PQcmdStatus(result));
        return blame(db, call, error);
    }
    for (int i = 0; i < PQnparams(result); i++)
        db->checking->outdated |= PQparamtype(result, i) != db->checking->types[i];
    if (call->rows)
        keep_rows(result, call->rows, arena);
    if (call->rows && call->statement->place)
        describe_rows(result, call->rows, arena);
    return TXF_OK;
}

/* Ends the pipeline and reads its results. After an error the server skips the rest, a COMMIT included. */
static txf_status drain(txf_pg_db *db, txf_arena *arena, txf_error *error) {
    txf_pg *pg = &db->pg;
    size_t count = db->in_flight.count;
    if (count == 0)
        return TXF_OK;
    db->in_flight.count = db->bytes_in_flight = 0;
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

static txf_status begin_flight(txf_pg_db *db, const txf_call *call, txf_error *error) {
    if (db->in_flight.count == 0 && !PQenterPipelineMode(db->pg.conn))
        return txf_pg_lost(&db->pg, error);
    *TXF_APPEND(db->in_flight) = *call;
    return TXF_OK;
}

static txf_status send_call(txf_pg_db *db, const txf_pg_prepared *prepared, const txf_call *call, txf_error *error) {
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
            return blame(db, call, error);
        }
        if (!text)
            text = txf_buffer_reserve(&db->scratch, room);
        values[i] = memcpy(text, argument.data, argument.size);
        text += argument.size;
        *text++ = '\0';
    }
    TXF_RETURN_ON_ERROR(begin_flight(db, call, error));
    PGconn *conn = db->pg.conn;
    int format = statement->binary_results;
    int sent = statement->plan_each_time
                   ? PQsendQueryParams(conn, statement->text, count, prepared->types, values, lengths, binary, format)
                   : PQsendQueryPrepared(conn, prepared->name, count, values, lengths, binary, format);
    return sent ? TXF_OK : txf_pg_lost(&db->pg, error);
}

static txf_pg_prepared *find_prepared(txf_pg_db *db, const txf_statement *statement) {
    for (size_t i = db->prepared.count; i-- > 0;)
        if (db->prepared.items[i]->statement == statement)
            return db->prepared.items[i];
    txf_pg_prepared *prepared = *TXF_APPEND(db->prepared) = txf_alloc(sizeof *prepared);
    prepared->statement = statement;
    prepared->parameter_count = (int)strlen(statement->parameters);
    prepared->types = txf_alloc((size_t)prepared->parameter_count * sizeof *prepared->types);
    snprintf(prepared->name, sizeof prepared->name, "txflow_%zu", db->prepared.count);
    return prepared;
}

static txf_status prepare(txf_pg_db *db, txf_pg_prepared *prepared, txf_error *error) {
    txf_pg *pg = &db->pg;
    const txf_statement *statement = prepared->statement;
    if (prepared->on_server)
        TXF_RETURN_ON_ERROR(txf_pg_exec(pg, NULL, error, "DEALLOCATE %s", prepared->name));
    prepared->on_server = false;
    if (!PQsendPrepare(pg->conn, prepared->name, statement->text, prepared->parameter_count, NULL))
        return txf_pg_lost(pg, error);
    txf_status status = txf_pg_finish(pg, NULL, error);
    if (status != TXF_OK) /* No message has had a part in it yet. */
        return status == TXF_FAILED || status == TXF_INVALID ? txf_error_reclass(error, TXF_BLOCKED) : status;
    prepared->on_server = true;
    prepared->outdated = false;
    prepared->checked_in = db->transaction;
    if (prepared->parameter_count) {
        PGresult *description = NULL;
        if (!PQsendDescribePrepared(pg->conn, prepared->name))
            return txf_pg_lost(pg, error);
        TXF_RETURN_ON_ERROR(txf_pg_finish(pg, &description, error));
        for (int i = 0; i < prepared->parameter_count; i++)
            prepared->types[i] = PQparamtype(description, i);
        PQclear(description);
    }
    prepared->copy = TXF_COPY_UNKNOWN;
    prepared->expires_at = statement->place ? now(db) + FACTS_LAST : TXF_NEVER;
    return TXF_OK;
}

/* A prepared statement keeps its parameters' types when a column changes, and "007" would go into text as 7.
 * Parsing it again locks its tables, so the answer holds for the rest of the transaction. */
static txf_status check_types(txf_pg_db *db, txf_pg_prepared *prepared, const txf_call *call, txf_arena *arena,
                              txf_error *error) {
    PGconn *conn = db->pg.conn;
    db->checking = prepared;
    prepared->checked_in = db->transaction;
    txf_call question = {.statement = call->statement, .message = call->message};
    for (int i = 0; i < 2; i++)
        TXF_RETURN_ON_ERROR(begin_flight(db, &question, error));
    if (!PQsendPrepare(conn, "", call->statement->text, prepared->parameter_count, NULL) ||
        !PQsendDescribePrepared(conn, ""))
        return txf_pg_lost(&db->pg, error);
    return drain(db, arena, error);
}

static txf_status look_for_deferrable_constraints(txf_pg_db *db, txf_error *error) {
    PGresult *result = NULL;
    TXF_RETURN_ON_ERROR(txf_pg_exec(
        &db->pg, &result, error,
        "SELECT count(*) > 0, 'SET CONSTRAINTS ' || string_agg(DISTINCT format('%%s.%%I', connamespace::regnamespace, "
        "  conname), ', ') FILTER (WHERE condeferred AND has_schema_privilege(connamespace, 'USAGE')) || ' DEFERRED' "
        "FROM pg_constraint WHERE condeferrable AND NOT pg_is_other_temp_schema(connamespace)"));
    db->has_deferrable = PQgetvalue(result, 0, 0)[0] == 't';
    free(db->defer_again);
    db->defer_again = PQgetisnull(result, 0, 1) ? NULL : txf_copy_text(txf_bytes_of(PQgetvalue(result, 0, 1)));
    PQclear(result);
    db->constraints_expire_at = now(db) + FACTS_LAST;
    return TXF_OK;
}

/* Before another message's call, does what the last one's own COMMIT would, or a later message could hide its
 * violation. */
static txf_status check_constraints(txf_pg_db *db, const txf_call *next, txf_error *error) {
    txf_call last = {.statement = db->unchecked.statement, .message = db->unchecked.message};
    if (!last.statement || last.message == next->message)
        return TXF_OK;
    const char *commands[] = {"SET CONSTRAINTS ALL IMMEDIATE", db->defer_again};
    db->unchecked = (txf_call){0};
    for (size_t i = 0; i < TXF_COUNT(commands) && commands[i]; i++) {
        TXF_RETURN_ON_ERROR(begin_flight(db, &last, error));
        if (!PQsendQueryParams(db->pg.conn, commands[i], 0, NULL, NULL, NULL, NULL, 0))
            return txf_pg_lost(&db->pg, error);
    }
    return TXF_OK;
}

static txf_status pipeline(txf_pg_db *db, const txf_pg_prepared *prepared, const txf_call *call, txf_arena *arena,
                           txf_error *error) {
    if (db->in_flight.count >= MOST_IN_FLIGHT || db->bytes_in_flight >= MOST_BYTES_IN_FLIGHT)
        TXF_RETURN_ON_ERROR(drain(db, arena, error));
    TXF_RETURN_ON_ERROR(check_constraints(db, call, error));
    txf_error refusal;
    if (send_call(db, prepared, call, &refusal)) {
        if (txf_pg_is_open(&db->pg))
            TXF_RETURN_ON_ERROR(drain(db, arena, error)); /* An earlier call's error comes first. */
        *error = refusal;
        return error->status;
    }
    if (db->has_deferrable && call->statement->place && !db->base.one_unit && !db->strict)
        db->unchecked = *call;
    return TXF_OK;
}

/* Runs the calls of one statement, starting with *next. */
static txf_status run_statement(txf_pg_db *db, const txf_call **next, const txf_call *end, txf_time began,
                                txf_arena *arena, txf_error *error) {
    const txf_call *first = *next;
    const txf_statement *statement = first->statement;
    txf_pg_prepared *prepared = find_prepared(db, statement);
    if (statement == &txf_pg_dialect.begin) {
        db->transaction++;
        db->unchecked = (txf_call){0};
    }
    bool afresh = db->strict && statement->place && prepared->checked_in != db->transaction;
    bool usable = prepared->on_server && began < prepared->expires_at && !afresh;
    if (usable && statement->place && prepared->parameter_count && prepared->checked_in != db->transaction)
        TXF_RETURN_ON_ERROR(check_types(db, prepared, first, arena, error));
    if (!usable || prepared->outdated) {
        TXF_RETURN_ON_ERROR(drain(db, arena, error));
        if (prepare(db, prepared, error))
            return blame(db, first, error);
    }
    if (statement->place && began >= db->constraints_expire_at) {
        TXF_RETURN_ON_ERROR(drain(db, arena, error));
        if (look_for_deferrable_constraints(db, error))
            return txf_error_reclass(error, TXF_OUTAGE);
    }
    while (*next < end && (*next)->statement == statement)
        ++*next;

    bool copied = false;
    if (*next - first >= SHORTEST_COPY && prepared->copy != TXF_COPY_DIFFERENT &&
        db->transaction > db->avoid_copy_until) {
        TXF_RETURN_ON_ERROR(check_constraints(db, first, error));
        TXF_RETURN_ON_ERROR(drain(db, arena, error));
        TXF_RETURN_ON_ERROR(txf_pg_copy(db, prepared, first, (size_t)(*next - first), &copied, error));
    }
    for (const txf_call *call = first; call < *next && !copied; call++)
        TXF_RETURN_ON_ERROR(pipeline(db, prepared, call, arena, error));
    return TXF_OK;
}

static txf_status run(txf_db *base, const txf_call *calls, size_t count, bool strict, txf_arena *arena,
                      txf_error *error) {
    txf_pg_db *db = (txf_pg_db *)base;
    const txf_call *next = calls;
    const txf_call *end = calls + count;
    db->strict = strict;
    db->pg.outer = base->outer ? &((txf_pg_db *)base->outer)->pg : NULL;
    base->failed = calls->statement;
    db->pg.claiming = calls->statement == &txf_pg_dialect.claim_position;
    txf_status status = txf_pg_is_open(&db->pg) ? TXF_OK : txf_pg_lost(&db->pg, error);
    for (txf_time began = now(db); next < end && status == TXF_OK;)
        status = run_statement(db, &next, end, began, arena, error);
    if (status == TXF_OK)
        status = drain(db, arena, error);
    if (db->scratch.capacity > MOST_BYTES_IN_FLIGHT)
        txf_buffer_free(&db->scratch);
    if (status != TXF_OUTAGE)
        return status;
    /* A new connection may well reach a new primary. */
    txf_pg_close(&db->pg);
    base->broken = true;
    return next == end && end[-1].statement == &txf_pg_dialect.commit ? txf_error_reclass(error, TXF_UNKNOWN) : status;
}

static txf_status script(txf_db *base, const char *sql, txf_error *error) {
    txf_pg_db *db = (txf_pg_db *)base;
    txf_status status = txf_pg_exec(&db->pg, NULL, error, "SELECT pg_advisory_xact_lock(hashtext('txflow'));\n%s", sql);
    base->broken = !txf_pg_is_open(&db->pg);
    return status;
}

static void rollback(txf_db *base) {
    txf_pg_db *db = (txf_pg_db *)base;
    txf_error ignored;
    if (PQtransactionStatus(db->pg.conn) != PQTRANS_IDLE)
        base->broken = txf_pg_exec(&db->pg, NULL, &ignored, "ROLLBACK") != TXF_OK;
}

/* A bytea[] in binary form. */
static txf_bytes list(const txf_bytes *items, size_t count, txf_arena *arena) {
    txf_buffer out = {0};
    uint64_t header[] = {1, 0, TXF_PG_BYTEA, count, 1}; /* Dimensions, nulls, type, length, lower bound. */
    for (size_t i = 0; i < TXF_COUNT(header); i++)
        txf_buffer_add_integer(&out, header[i], 4);
    for (size_t i = 0; i < count; i++) {
        txf_buffer_add_integer(&out, items[i].size, 4);
        txf_buffer_add(&out, items[i]);
    }
    return txf_buffer_finish(&out, arena);
}

static void close_db(txf_db *base) {
    txf_pg_db *db = (txf_pg_db *)base;
    txf_pg_close(&db->pg);
    for (size_t i = 0; i < db->prepared.count; i++) {
        free(db->prepared.items[i]->types);
        free(db->prepared.items[i]);
    }
    free(db->prepared.items);
    free(db->in_flight.items);
    free(db->defer_again);
    txf_buffer_free(&db->scratch);
    free(db);
}

txf_status txf_pg_db_open(txf_pg_db **out, txf_resource *resource, txf_error *error) {
    static const txf_db_ops ops = {.run = run, .script = script, .rollback = rollback, .list = list, .close = close_db};
    txf_pg_db *db = txf_alloc(sizeof *db);
    db->base = (txf_db){.ops = &ops, .dialect = &txf_pg_dialect};
    txf_status status = txf_pg_open(&db->pg, resource, TXF_PG_SQL, error);
    if (status != TXF_OK)
        close_db(&db->base);
    *out = status == TXF_OK ? db : NULL;
    return status;
}
