/* PostgreSQL as a branch. A prepared transaction's name is GID:QUALIFIER. */
#include "resources/postgres/driver.h"

#include "base/text.h"

/* These commands must stand alone, so a pooler's settings are not sent before them. */
static txf_status command(txf_db *base, const char *verb, const txf_xid *xid, PGresult **out, txf_error *error) {
    txf_pg *pg = &((txf_pg_db *)base)->pg;
    char sql[32 + sizeof *xid];
    snprintf(sql, sizeof sql, "%s '%s:%s'", verb, xid->gid, xid->qualifier);
    txf_status status =
        txf_pg_is_open(pg) && PQsendQuery(pg->conn, sql) ? txf_pg_finish(pg, out, error) : txf_pg_lost(pg, error);
    base->broken = status == TXF_OUTAGE;
    return status;
}

static txf_status prepare(txf_db *base, txf_error *error) {
    const char *name = ((txf_pg_db *)base)->pg.resource->name;
    PGresult *result = NULL;
    if (command(base, "PREPARE TRANSACTION", base->xid, &result, error) == TXF_OK) {
        /* Preparing a transaction that has failed succeeds, with the tag ROLLBACK. */
        base->broken = strcmp(PQcmdStatus(result), "PREPARE TRANSACTION") != 0;
        PQclear(result);
        return base->broken ? txf_fail(error, TXF_OUTAGE, "database \"%s\" rolled back instead of preparing", name)
                            : TXF_OK;
    }
    if (strcmp(error->code, "55000") == 0)
        return txf_error_hint(error, TXF_PG_ENABLE_PREPARE);
    if (strcmp(error->code, "53200") == 0)
        return txf_error_hint(error, "Raise max_prepared_transactions and restart the server, or free some slots: "
                                     "pg_prepared_xacts and txflow in-doubt list show what holds them.");
    if (strcmp(error->code, "0A000") != 0)
        return error->status;
    txf_error_hint(
        error, "Only the decider can notify or use temporary tables. To make \"%s\" decide, put a step on it first.",
        name);
    return txf_error_reclass(error, TXF_BLOCKED);
}

static txf_status scan(txf_db *base, txf_xids *prepared, txf_error *error) {
    static const txf_statement statement = {
        "SELECT split_part(gid, ':', 1), substr(gid, strpos(gid, ':') + 1) FROM pg_prepared_xacts "
        "WHERE database = current_database() AND strpos(gid, ':') > 0 ORDER BY prepared",
        ""};
    static const txf_statement is_standby = {"SELECT pg_is_in_recovery()::integer", ""};
    int64_t standby = 0;
    TXF_RETURN_ON_ERROR(txf_db_number(base, &is_standby, NULL, &standby, error));
    base->broken =
        standby; /* It lists no branch until it is promoted, and the next connection may reach the primary. */
    if (standby)
        return txf_fail(error, TXF_OUTAGE, "database \"%s\" is a standby", ((txf_pg_db *)base)->pg.resource->name);
    txf_arena arena = {};
    txf_rows rows;
    txf_status status = txf_db_query(base, &statement, NULL, &rows, &arena, error);
    for (size_t i = 0; status == TXF_OK && i < rows.count; i++)
        txf_xids_add(prepared, txf_cell(&rows, i, 0), txf_cell(&rows, i, 1));
    txf_arena_free(&arena);
    return status;
}

static txf_status finish(txf_db *base, const txf_xid *xid, txf_ending *ending, txf_error *error) {
    if (command(base, ending->commit ? "COMMIT PREPARED" : "ROLLBACK PREPARED", xid, NULL, error) == TXF_OK)
        return TXF_OK;
    ending->absent = strcmp(error->code, "42704") == 0;
    return ending->absent ? TXF_OK : txf_error_reclass(error, TXF_OUTAGE);
}

/* The receipt is the transaction's number. A server that has not come as far has lost it. */
static txf_status audit(txf_db *base, txf_bytes receipt, const char **heuristic, txf_error *error) {
    static const txf_statement statement = {"SELECT pg_xact_status($1)", "t"};
    txf_arena arena = {};
    txf_rows rows;
    txf_status status = txf_db_query(base, &statement, &receipt, &rows, &arena, error);
    bool lost = status ? strcmp(error->code, "22023") == 0 : txf_bytes_is(txf_cell(&rows, 0, 0), "aborted");
    if (status == TXF_OK && txf_bytes_is(txf_cell(&rows, 0, 0), "in progress"))
        status = txf_fail(error, TXF_OUTAGE, "a branch on \"%s\" is not listed, and yet has not ended",
                          ((txf_pg_db *)base)->pg.resource->name);
    txf_arena_free(&arena);
    *heuristic = lost ? "rolled back" : NULL;
    return lost ? TXF_OK : status;
}

const txf_db_two_phase txf_pg_two_phase = {.prepare = prepare, .scan = scan, .finish = finish, .audit = audit};
