#include "resources/odbc/driver.h"

#include "resources/odbc/calls.h"
#include "resources/odbc/text.h"
#include "resources/odbc/transaction.h"
#include "resources/odbc/watchdog.h"

#define FACTS_LAST (60 * TXF_SECOND)
#define PING_AFTER TXF_SECOND
#define SCRIPT_LOCK "CONCAT('txflow-script/', MD5(DATABASE()))"

static const txf_dialect *const dialect = &txf_mariadb_dialect;

txf_status txf_odbc_refuse_product(const txf_odbc *db, txf_error *error) {
    txf_error_set(error, TXF_STOP, "",
                  "database \"%s\" is %s, which through ODBC can only run sql steps and commit by itself",
                  db->resource->name, db->product);
    return txf_error_hint(error, "Give the flow commit: ordered, or the resource coordinated: false. Keep positions, "
                                 "dedupe, queues and outboxes in another database.");
}

static txf_odbc_form *find_form(txf_odbc *db, const txf_statement *statement) {
    for (size_t i = db->forms.count; i-- > 0;)
        if (db->forms.items[i]->statement == statement)
            return db->forms.items[i];
    return *TXF_APPEND(db->forms) = txf_odbc_form_new(statement, db->is_mariadb);
}

static txf_status run_sql(txf_odbc *db, const txf_call *calls, size_t count, txf_arena *arena, txf_error *error) {
    const txf_statement *statement = calls->statement;
    txf_odbc_form *form = find_form(db, statement);
    txf_time now = txf_now(db->resource->host);
    if (statement->place && now >= form->trusted_until) {
        TXF_RETURN_ON_ERROR(txf_odbc_vet(db, form, error));
        form->trusted_until = now + FACTS_LAST;
    }
    db->wrote |= db->begun && form->writes;
    db->limited |= statement == &dialect->limit_time;
    db->claiming = statement == &dialect->claim_position;
    txf_status status = txf_odbc_run_calls(db, form, calls, count, arena, error);
    db->claiming = false;
    if (status == TXF_BLOCKED) /* The table may come back with another engine. */
        form->trusted_until = 0;
    if (status == TXF_OK && statement == &dialect->move_position && db->request->rows.affected != 1)
        return txf_fail(error, TXF_INVALID, "the position has been claimed since");
    return status;
}

static txf_status ask_if_written(txf_odbc *db, const txf_call *call, txf_arena *arena, txf_error *error) {
    TXF_CHECK(call->rows);
    if (!db->wrote)
        TXF_RETURN_ON_ERROR(run_sql(db, call, 1, arena, error));
    db->wrote |= call->rows->count > 0;
    *call->rows = (txf_rows){.count = db->wrote, .columns = 1, .cells = txf_arena_zeroed(arena, sizeof(txf_bytes))};
    return TXF_OK;
}

/* InnoDB shows a commit a moment before it is on disk, and these rows lead to work on other servers. Its log is
 * written in order, so they are safe once a later commit has returned. */
static txf_status run_and_flush(txf_odbc *db, const txf_call *call, txf_arena *arena, txf_error *error) {
    txf_status status = run_sql(db, call, 1, arena, error);
    bool is_decided = status == TXF_FAILED && strcmp(error->code, TXF_SQLSTATE_DUPLICATE) == 0;
    if (is_decided)
        txf_odbc_rollback(&db->base);
    if ((is_decided || (status == TXF_OK && call->rows && call->rows->count)) &&
        txf_odbc_exec(db, NULL, NULL, error, "UPDATE txflow_schema SET flushes = flushes + 1"))
        return txf_error_reclass(error, TXF_OUTAGE);
    return status;
}

/* A database without txflow's tables has nothing to do for these, and no rows to give. */
static bool needs_no_tables(const txf_statement *statement) {
    const txf_statement *const these[] = {&dialect->ping,           &dialect->limit_time,    &dialect->share_turn,
                                          &dialect->take_turn,      &dialect->journal_depth, &dialect->read_decisions,
                                          &dialect->read_heuristics};
    for (size_t i = 0; i < TXF_COUNT(these); i++)
        if (statement == these[i])
            return true;
    return false;
}

static txf_status run_statement(txf_odbc *db, const txf_call *calls, size_t count, txf_arena *arena, txf_error *error) {
    const txf_statement *statement = calls->statement;
    if (calls->rows)
        *calls->rows = (txf_rows){0};
    if (statement == &dialect->commit)
        return txf_odbc_commit(db, error);
    if (statement == &dialect->rollback_to)
        return txf_odbc_return_to_savepoint(db, error);
    if (db->aborted)
        return txf_fail_coded(error, TXF_FAILED, "25P02", "an earlier statement of the transaction has failed");
    if (statement == &dialect->begin)
        return txf_odbc_begin(db, error);
    if (statement == &dialect->savepoint)
        return txf_odbc_set_savepoint(db, error);
    if (statement == &dialect->release)
        return txf_odbc_release_savepoint(db, error);
    if (!db->is_mariadb && !statement->place)
        return needs_no_tables(statement) ? TXF_OK : txf_odbc_refuse_product(db, error);
    if (statement == &dialect->has_written)
        return ask_if_written(db, calls, arena, error);
    if (statement == &dialect->read_journal || statement == &dialect->read_decisions ||
        statement == &dialect->insert_decision)
        return run_and_flush(db, calls, arena, error);
    if (statement == dialect->poll->begin_reading)
        return txf_odbc_begin_reading(db, error);
    return run_sql(db, calls, count, arena, error);
}

/* After an array of rows, LAST_INSERT_ID() is that of the first. So the last goes alone if the flow's SQL follows. */
static size_t count_together(const txf_call *calls, size_t count) {
    size_t same = 1;
    bool repeats = calls->statement->place || calls->statement == &dialect->insert_id ||
                   calls->statement == &dialect->enqueue || calls->statement == &dialect->groups->save_group ||
                   calls->statement == &dialect->groups->add_member;
    while (repeats && same < count && calls[same].statement == calls->statement)
        same++;
    bool is_followed = same == count || calls[same].statement->place;
    return same - (same > 1 && calls->statement->place && is_followed);
}

static txf_status run(txf_db *base, const txf_call *calls, size_t count, bool, txf_arena *arena, txf_error *error) {
    txf_odbc *db = (txf_odbc *)base;
    for (size_t done = 0, together; done < count; done += together) {
        const txf_call *call = calls + done;
        together = count_together(call, count - done);
        txf_status status = run_statement(db, call, together, arena, error);
        if (status == TXF_OK)
            continue;
        base->failed = call->statement;
        base->rolled_back = status == TXF_RERUN;
        db->aborted = db->begun;
        if (together == 1)
            error->culprit = call->message;
        txf_error_place(error, call->statement->place);
        return status;
    }
    return TXF_OK;
}

static txf_status lock_scripts(txf_odbc *db, txf_arena *arena, txf_error *error) {
    txf_host *host = db->resource->host;
    txf_time give_up_at = txf_now(host) + ((const txf_odbc_config *)db->resource->config)->lock_timeout;
    do {
        txf_rows rows;
        TXF_RETURN_ON_ERROR(txf_odbc_exec(db, &rows, arena, error,
                                          "SELECT GET_LOCK(" SCRIPT_LOCK ", 1), IS_USED_LOCK(" SCRIPT_LOCK ")"));
        if (txf_cell_integer(&rows, 0, 0))
            return TXF_OK;
        TXF_RETURN_ON_ERROR(txf_odbc_end_if_stalled(db, txf_cell_integer(&rows, 0, 1), error));
    } while (txf_now(host) < give_up_at);
    return txf_fail(error, TXF_OUTAGE, "another instance is still setting up database \"%s\"", db->resource->name);
}

/* A trigger or a procedure has semicolons of its own. Cut at one of those it is a syntax error, so more is added. */
static txf_status run_script(txf_odbc *db, const char *at, txf_error *error) {
    for (const char *start = NULL; *at;) {
        txf_bytes piece = txf_odbc_next_statement(&at);
        if (piece.size == 0)
            continue;
        bool first = !start;
        start = first ? piece.data : start;
        txf_error failure;
        txf_status status =
            txf_odbc_exec(db, NULL, NULL, &failure, "%.*s", (int)(piece.data + piece.size - start), start);
        bool incomplete = db->is_mariadb && db->native_error == TXF_MARIADB_SYNTAX_ERROR;
        if (status != TXF_OK && (first || !incomplete))
            *error = failure;
        if (status != TXF_OK && !(incomplete && txf_odbc_next_token(&(const char *){at}).size))
            return error->status;
        start = status ? start : NULL;
    }
    return TXF_OK;
}

/* DDL commits on MariaDB, so each statement stands by itself. */
static txf_status script(txf_db *base, const char *sql, txf_error *error) {
    txf_odbc *db = (txf_odbc *)base;
    if (!db->is_mariadb)
        return run_script(db, sql, error);
    txf_arena arena = {0};
    txf_status status = lock_scripts(db, &arena, error);
    txf_arena_free(&arena);
    TXF_RETURN_ON_ERROR(status);
    status = run_script(db, sql, error);
    txf_error ignored; /* The lock ends with the connection. */
    txf_odbc_exec(db, NULL, NULL, &ignored, "DO RELEASE_LOCK(" SCRIPT_LOCK ")");
    return status;
}

/* ODBC cannot tell without a call, so only a connection that has been idle is asked. */
static void notice_loss(txf_db *base) {
    txf_odbc *db = (txf_odbc *)base;
    txf_error ignored;
    if (db->is_mariadb && txf_now(db->resource->host) - db->answered_at > PING_AFTER)
        txf_odbc_exec(db, NULL, NULL, &ignored, "%s", dialect->ping.text);
}

static txf_bytes list(const txf_bytes *items, size_t count, txf_arena *arena) {
    return (txf_bytes){txf_arena_clone(arena, items, count * sizeof *items), count * sizeof *items};
}

static void close_db(txf_db *base) {
    txf_odbc *db = (txf_odbc *)base;
    txf_odbc_hang_up(db);
    for (size_t i = 0; i < db->forms.count; i++)
        txf_odbc_form_free(db->forms.items[i]);
    free(db->forms.items);
    free(db);
}

txf_status txf_odbc_open(txf_db **out, txf_resource *resource, txf_error *error) {
    static const txf_db_ops ops = {.run = run,
                                   .script = script,
                                   .rollback = txf_odbc_rollback,
                                   .list = list,
                                   .close = close_db,
                                   .notice_loss = notice_loss};
    txf_odbc *db = txf_alloc(sizeof *db);
    db->base = (txf_db){.ops = &ops, .dialect = dialect};
    *out = &db->base;
    TXF_RETURN_ON_ERROR(txf_odbc_connect(db, resource, error));
    db->base.two_phase = db->is_mariadb ? &txf_mariadb_two_phase : NULL;
    db->base.keeps_nothing = !db->is_mariadb;
    return TXF_OK;
}
