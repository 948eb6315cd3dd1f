#include "store/db.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/text.h"

int64_t txf_cell_integer(const txf_rows *rows, size_t row, size_t column) {
    int64_t value = 0;
    txf_parse_integer(txf_cell(rows, row, column), &value);
    return value;
}

txf_status txf_db_query(txf_db *db, const txf_statement *statement, const txf_bytes *arguments, txf_rows *rows,
                        txf_arena *arena, txf_error *error) {
    txf_call call = {statement, arguments, rows, TXF_NO_CULPRIT};
    txf_status status = db->ops->run(db, &call, 1, false, arena, error);
    return status == TXF_OK || status == TXF_STOP ? status : txf_error_reclass(error, TXF_OUTAGE);
}

txf_status txf_db_number(txf_db *db, const txf_statement *statement, const txf_bytes *arguments, int64_t *out,
                         txf_error *error) {
    txf_arena arena = {};
    txf_rows rows;
    txf_status status = txf_db_query(db, statement, arguments, &rows, &arena, error);
    if (status == TXF_OK && rows.count && txf_cell(&rows, 0, 0).data)
        *out = txf_cell_integer(&rows, 0, 0);
    txf_arena_free(&arena);
    return status;
}

txf_status txf_db_refuse_borrower(txf_error *error) {
    return txf_fail_coded(error, TXF_INVALID, TXF_MISUSE,
                          "code that borrowed the connection has ended the transaction");
}

static txf_status set_up(txf_db *db, txf_arena *arena, txf_error *error) {
    txf_rows rows;
    TXF_RETURN_ON_ERROR(txf_db_query(db, &db->dialect->has_tables, NULL, &rows, arena, error));
    if (rows.count == 0 && db->ops->script(db, db->dialect->create_tables, error)) {
        txf_error_prefix(error, "could not create txflow's tables");
        return txf_error_reclass(error, TXF_OUTAGE);
    }
    TXF_RETURN_ON_ERROR(txf_db_query(db, &db->dialect->read_schema, NULL, &rows, arena, error));
    if (rows.count != 1)
        return txf_fail(error, TXF_STOP, "the table txflow_schema has %zu rows, and should have one", rows.count);
    if (txf_cell_integer(&rows, 0, 0) != TXF_SCHEMA_VERSION) {
        txf_error_set(error, TXF_STOP, "", "txflow's tables have version %" PRId64 ", and this txflow reads version %d",
                      txf_cell_integer(&rows, 0, 0), TXF_SCHEMA_VERSION);
        return txf_error_hint(error, "Run the txflow that wrote them, or a newer one.");
    }
    snprintf(db->id, sizeof db->id, "%s", txf_cell(&rows, 0, 1).data);
    return TXF_OK;
}

typedef struct schema_once {
    pthread_mutex_t mutex;
    bool done;
} schema_once;

txf_status txf_db_init_resource(txf_resource *resource, txf_error *) {
    schema_once *once = resource->shared = txf_alloc(sizeof *once);
    pthread_mutex_init(&once->mutex, NULL);
    return TXF_OK;
}

void txf_db_free_resource(txf_resource *resource) {
    pthread_mutex_destroy(&((schema_once *)resource->shared)->mutex);
    free(resource->shared);
}

txf_status txf_db_run_schema(txf_db *db, const txf_resource *resource, const char *schema, txf_error *error) {
    schema_once *once = resource->shared;
    pthread_mutex_lock(&once->mutex);
    txf_status status = schema && !once->done ? db->ops->script(db, schema, error) : TXF_OK;
    once->done = status == TXF_OK;
    pthread_mutex_unlock(&once->mutex);
    if (status == TXF_OK)
        return TXF_OK;
    txf_error_prefix(error, "the schema of database \"%s\" failed", resource->name);
    if (strstr(error->message, "already exists"))
        txf_error_hint(error, "It runs at every start, so write IF NOT EXISTS.");
    bool may_pass = status == TXF_OUTAGE || status == TXF_RERUN || strcmp(error->code, TXF_SQLSTATE_LOCK_TIMEOUT) == 0;
    return txf_error_reclass(error, may_pass ? TXF_OUTAGE : TXF_STOP);
}

txf_status txf_db_ensure(txf_db **db, txf_resource *resource, txf_error *error) {
    if (*db && !(*db)->broken)
        return TXF_OK;
    txf_db_close(db);
    txf_arena arena = {0};
    txf_status status = resource->type->connect(db, resource, error);
    if (status == TXF_OK && !(*db)->keeps_nothing)
        status = set_up(*db, &arena, error);
    txf_arena_free(&arena);
    if (status != TXF_OK)
        txf_db_close(db);
    return status;
}

void txf_db_close(txf_db **db) {
    if (*db)
        (*db)->ops->close(*db);
    *db = NULL;
}
