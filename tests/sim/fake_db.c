/* The connection: transactions, and what a fault does to them. */
#include "fake_db.h"

#include "store/ledger.h"
#include "world.h"

typedef struct fake_db {
    txf_db base;
    txf_resource *resource;
    fake_backend *backend;
    bool in_transaction, aborted;
} fake_db;

static txf_status lose_connection(fake_db *db, txf_error *error) {
    fake_backend_end(db->backend);
    db->base.broken = true;
    return txf_fail(error, TXF_OUTAGE, "lost the connection to the database");
}

static void rollback(txf_db *base) {
    fake_db *db = (fake_db *)base;
    txf_error ignored;
    if (db->in_transaction && (sim_call(db->resource, "ROLLBACK") != FATE_ANSWERED || db->backend->ended))
        lose_connection(db, &ignored);
    db->backend->writes.count = 0;
    db->in_transaction = db->aborted = false;
}

static txf_status check_deferred_constraint(const fake_backend *backend, txf_error *error) {
    for (size_t i = 0; i < backend->writes.count; i++) {
        const fake_row *row = backend->writes.items[i];
        if (row->key.table == TABLE_USER && row->note.data && !fake_read(backend, (fake_key){TABLE_USER, row->note}))
            return txf_fail_coded(error, TXF_FAILED, "23503", "the item has no parent");
    }
    return TXF_OK;
}

static txf_status commit(fake_db *db, bool late, txf_error *error) {
    txf_status status = db->aborted ? (txf_status)txf_fail(error, TXF_OUTAGE, "COMMIT was answered with ROLLBACK")
                                    : check_deferred_constraint(db->backend, error);
    db->in_transaction = db->aborted = false;
    if (status != TXF_OK)
        db->backend->writes.count = 0;
    else if (late)
        db->backend->commit_on_its_way = true;
    else
        fake_backend_commit(db->backend);
    return status;
}

static txf_status execute(fake_db *db, const txf_call *call, bool late, txf_arena *arena, txf_error *error) {
    txf_rows unwanted;
    if (call->statement == &fake_dialect.commit)
        return commit(db, late, error);
    if (db->aborted)
        return txf_fail_coded(error, TXF_FAILED, "25P02", "the transaction is aborted");
    if (call->statement == &fake_dialect.begin) {
        TXF_CHECK(!db->in_transaction);
        db->in_transaction = true;
        return TXF_OK;
    }
    TXF_RETURN_ON_ERROR(fake_execute(db->backend, call, call->rows ? call->rows : &unwanted, arena, error));
    return db->in_transaction ? TXF_OK : commit(db, late, error);
}

static txf_status run_one(fake_db *db, const txf_call *call, txf_arena *arena, txf_error *error) {
    sim_fate fate = db->base.broken ? FATE_FAILED : sim_call(db->resource, call->statement->text);
    if (fate == FATE_FAILED || db->backend->ended)
        return lose_connection(db, error);
    txf_status status = fate == FATE_DEADLOCKED
                            ? (txf_status)txf_fail_coded(error, TXF_RERUN, TXF_SQLSTATE_DEADLOCK, "deadlock detected")
                            : execute(db, call, fate == FATE_LATE, arena, error);
    if (fate == FATE_UNANSWERED || fate == FATE_LATE || status == TXF_OUTAGE)
        return lose_connection(db, error);
    if (status == TXF_OK)
        return TXF_OK;
    db->backend->writes.count = 0;
    db->aborted = db->in_transaction;
    error->culprit = call->message;
    return txf_error_place(error, call->statement->place);
}

static txf_status run(txf_db *base, const txf_call *calls, size_t count, bool, txf_arena *arena, txf_error *error) {
    txf_status status = TXF_OK;
    for (size_t i = 0; i < count && status == TXF_OK; i++) {
        base->failed = calls[i].statement;
        status = run_one((fake_db *)base, &calls[i], arena, error);
    }
    /* The calls travel together, so the caller cannot tell how many of them arrived. */
    bool unknown = status == TXF_OUTAGE && calls[count - 1].statement == &fake_dialect.commit;
    return unknown ? txf_error_reclass(error, TXF_UNKNOWN) : status;
}

static txf_status script(txf_db *base, const char *sql, txf_error *error) {
    fake_db *db = (fake_db *)base;
    sim_fate fate = sim_call(db->resource, sql);
    db->backend->tables->created |= sim_takes_effect(fate);
    return fate == FATE_ANSWERED ? TXF_OK : lose_connection(db, error);
}

static txf_bytes list(const txf_bytes *items, size_t count, txf_arena *arena) {
    return (txf_bytes){txf_arena_clone(arena, items, count * sizeof *items), count * sizeof *items};
}

static void close_db(txf_db *base) {
    fake_backend_end(((fake_db *)base)->backend);
    free(base);
}

static txf_status answer(fake_db *db, sim_fate fate, txf_status status, txf_error *error) {
    return fate == FATE_ANSWERED && !db->backend->ended ? status : lose_connection(db, error);
}

static sim_fate arrive(fake_db *db, const char *name) {
    sim_fate fate = db->base.broken ? FATE_FAILED : sim_call(db->resource, name);
    return db->backend->ended ? FATE_FAILED : fate;
}

static txf_status prepare(txf_db *base, txf_error *error) {
    fake_db *db = (fake_db *)base;
    sim_fate fate = arrive(db, "PREPARE");
    txf_status status = sim_takes_effect(fate) ? check_deferred_constraint(db->backend, error) : TXF_OUTAGE;
    if (status == TXF_OK) {
        fake_backend *prepared = fake_backend_start(db->backend->world, db->backend->tables);
        prepared->prepared_as = *base->xid;
        prepared->writes = db->backend->writes;
        db->backend->writes = (fake_rows){};
        db->in_transaction = false;
    }
    return answer(db, fate, status, error);
}

static txf_status scan(txf_db *base, txf_xids *prepared, txf_error *error) {
    fake_db *db = (fake_db *)base;
    TXF_RETURN_ON_ERROR(answer(db, arrive(db, "scan"), TXF_OK, error));
    for (size_t i = 0; i < db->backend->tables->backends.count; i++) {
        const txf_xid *xid = &db->backend->tables->backends.items[i]->prepared_as;
        txf_xids_add(prepared, txf_bytes_of(xid->gid), txf_bytes_of(xid->qualifier));
    }
    return TXF_OK;
}

static txf_status finish(txf_db *base, const txf_xid *xid, txf_ending *ending, txf_error *error) {
    fake_db *db = (fake_db *)base;
    sim_fate fate = arrive(db, ending->commit ? "COMMIT PREPARED" : "ROLLBACK PREPARED");
    ending->absent = true;
    for (size_t i = 0; i < db->backend->tables->backends.count && sim_takes_effect(fate); i++) {
        fake_backend *prepared = db->backend->tables->backends.items[i];
        if (strcmp(prepared->prepared_as.gid, xid->gid) != 0)
            continue;
        if (ending->commit)
            fake_backend_commit(prepared);
        fake_backend_end(prepared);
        prepared->prepared_as = (txf_xid){};
        ending->absent = false;
    }
    return answer(db, fate, TXF_OK, error);
}

static txf_status connect(txf_db **out, txf_resource *resource, txf_error *error) {
    static const txf_db_ops ops = {.run = run, .script = script, .rollback = rollback, .list = list, .close = close_db};
    static const txf_db_two_phase two_phase = {.prepare = prepare, .scan = scan, .finish = finish};
    sim_process *process = sim_process_of(resource);
    fake_tables *tables = resource == &process->branch ? &process->world->branch_tables : &process->world->tables;
    TXF_RETURN_ON_ERROR(sim_ask(resource, "connect to the database", error));
    fake_db *db = txf_alloc(sizeof *db);
    *db = (fake_db){.base = {.ops = &ops, .dialect = &fake_dialect, .two_phase = &two_phase},
                    .resource = resource,
                    .backend = fake_backend_start(process->world, tables)};
    *out = &db->base;
    return TXF_OK;
}

const txf_resource_type fake_db_type = {
    .name = "fake database",
    .role = TXF_DATABASE,
    .inputs = {&fake_outbox_type},
    .prepares = true,
    .open_session = txf_ledger_open,
    .dialect = &fake_dialect,
    .connect = connect,
};
