#include "store/decisions.h"

txf_status txf_decision_probe(txf_db *db, txf_host *host, const char *gid, txf_time deadline, txf_decision *out,
                              txf_error *error) {
    const txf_dialect *dialect = db->dialect;
    txf_arena arena = {};
    txf_time left = TXF_MAX(deadline - txf_now(host), TXF_MILLISECOND);
    txf_bytes limits[] = {txf_arena_integer(&arena, left / TXF_MILLISECOND), TXF_LITERAL("0")};
    txf_bytes row[] = {txf_bytes_of(gid), TXF_LITERAL(""), TXF_LITERAL("")};
    txf_call calls[3] = {{&dialect->begin, .message = TXF_NO_CULPRIT}};
    size_t count = 1;
    if (dialect->limit_time.text)
        calls[count++] = (txf_call){&dialect->limit_time, limits, .message = TXF_NO_CULPRIT};
    calls[count++] = (txf_call){&dialect->insert_decision, row, .message = TXF_NO_CULPRIT};
    db->deadline = deadline;
    txf_status status = db->ops->run(db, calls, count, true, &arena, error);
    db->deadline = 0;
    txf_arena_free(&arena);
    if (!db->broken)
        db->ops->rollback(db);
    bool duplicate = status == TXF_FAILED && strcmp(error->code, TXF_SQLSTATE_DUPLICATE) == 0;
    *out = status == TXF_OK ? TXF_DECIDED_ROLLBACK : duplicate ? TXF_DECIDED_COMMIT : TXF_UNDECIDED;
    return status == TXF_OK || status == TXF_FAILED || status == TXF_RERUN ? TXF_OK
                                                                           : txf_error_reclass(error, TXF_OUTAGE);
}

static txf_status run(txf_db *db, const txf_statement *statement, const txf_bytes *arguments, txf_error *error) {
    txf_arena arena = {};
    txf_status status = txf_db_query(db, statement, arguments, NULL, &arena, error);
    txf_arena_free(&arena);
    return status;
}

txf_status txf_decision_drop(txf_db *db, const txf_statement *statement, const char *gid, txf_error *error) {
    return run(db, statement, (txf_bytes[]){txf_bytes_of(gid)}, error);
}

txf_status txf_heuristic_store(txf_db *db, const txf_heuristic *heuristic, txf_error *error) {
    txf_bytes row[] = {txf_bytes_of(heuristic->gid), txf_bytes_of(heuristic->resource),
                       txf_bytes_of(heuristic->decision), txf_bytes_of(heuristic->outcome)};
    return run(db, &db->dialect->insert_heuristic, row, error);
}

txf_heuristic txf_heuristic_at(const txf_rows *rows, size_t row) {
    return (txf_heuristic){txf_cell(rows, row, 0).data, txf_cell(rows, row, 1).data, txf_cell(rows, row, 2).data,
                           txf_cell(rows, row, 3).data};
}
