/* What `check --connect` asks of a database. It changes nothing. */
#include "resources/postgres/connection.h"

txf_status txf_pg_try_schema(txf_pg *pg, txf_error *error) {
    const char *schema = ((const txf_pg_config *)pg->resource->config)->schema;
    if (txf_pg_exec(pg, NULL, error, "BEGIN;\n%s", schema ? schema : ""))
        return txf_error_prefix(error, "the schema of database \"%s\" fails", pg->resource->name);
    return TXF_OK;
}

static txf_status check_own_tables(txf_pg *pg, txf_findings *findings, txf_error *error) {
    PGresult *result = NULL;
    TXF_RETURN_ON_ERROR(txf_pg_exec(
        pg, &result, error,
        "SELECT 'the role cannot create txflow''s tables: it lacks CREATE on schema ' || coalesce(current_schema(), "
        "'(none)') "
        "WHERE to_regclass('txflow_schema') IS NULL AND has_schema_privilege(current_schema(), 'CREATE') IS NOT TRUE "
        "UNION ALL SELECT format('the role lacks %%s on table %%s', string_agg(needed, ', '), relname) "
        "FROM pg_class, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) needed "
        "WHERE relname LIKE 'txflow\\_%%' AND relkind = 'r' AND pg_table_is_visible(oid) "
        "  AND NOT has_table_privilege(oid, needed) GROUP BY relname "
        "UNION ALL SELECT 'the server is a standby, and txflow must write' WHERE pg_is_in_recovery() "
        "UNION ALL SELECT 'the server has fsync off, so it can lose commits' WHERE current_setting('fsync') = 'off'"));
    for (int i = 0; i < PQntuples(result); i++)
        txf_error_set(TXF_APPEND(findings->problems), TXF_BLOCKED, "", "database \"%s\": %s", pg->resource->name,
                      PQgetvalue(result, i, 0));
    PQclear(result);
    return TXF_OK;
}

/* Preparing finds a missing table or column. Only the executor looks at grants, and EXPLAIN starts it. */
static txf_status try_statement(txf_pg *pg, const txf_statement *statement, size_t number, txf_error *error) {
    char name[40];
    snprintf(name, sizeof name, "txflow_check_%zu", number);
    int count = (int)strlen(statement->parameters);
    if (!PQsendPrepare(pg->conn, name, statement->text, count, NULL))
        return txf_pg_lost(pg, error);
    TXF_RETURN_ON_ERROR(txf_pg_finish(pg, NULL, error));
    txf_buffer nulls = {0};
    for (int i = 0; i < count; i++)
        txf_buffer_printf(&nulls, "%sNULL%s", i ? ", " : "(", i + 1 == count ? ")" : "");
    txf_status status =
        txf_pg_exec(pg, NULL, error, "SET LOCAL plan_cache_mode = force_generic_plan; EXPLAIN EXECUTE %s %s", name,
                    txf_buffer_text(&nulls));
    txf_buffer_free(&nulls);
    return status == TXF_FAILED || status == TXF_INVALID ? TXF_OK : status; /* The nulls are to blame for those. */
}

static txf_status check_all(txf_pg *pg, const txf_statement *const *statements, size_t count, txf_findings *findings,
                            txf_error *error) {
    TXF_RETURN_ON_ERROR(check_own_tables(pg, findings, error));
    TXF_RETURN_ON_ERROR(txf_pg_try_schema(pg, error));
    TXF_RETURN_ON_ERROR(txf_pg_exec(pg, NULL, error, "SAVEPOINT before"));
    for (size_t i = 0; i < count; i++) {
        if (try_statement(pg, statements[i], i, error)) {
            txf_error_place(error, statements[i]->place);
            *TXF_APPEND(findings->problems) = *error;
        }
        TXF_RETURN_ON_ERROR(txf_pg_exec(pg, NULL, error, "ROLLBACK TO before"));
    }
    return TXF_OK;
}

void txf_pg_inspect(txf_resource *resource, const txf_statement *const *statements, size_t count,
                    txf_findings *findings) {
    txf_pg pg;
    txf_error error;
    if (txf_pg_open(&pg, resource, TXF_PG_SQL, &error) || check_all(&pg, statements, count, findings, &error))
        *TXF_APPEND(findings->problems) = error;
    txf_pg_close(&pg);
}
