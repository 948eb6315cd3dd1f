/* What `check --connect` asks of a database. It changes nothing. */
#include "resources/postgres/grants.h"

typedef struct inspector {
    txf_pg pg;
    txf_demand *demand;
    txf_arena *arena;
    txf_findings *findings;
    const char *role;
} inspector;

txf_status txf_pg_try_schema(txf_pg *pg, txf_error *error) {
    const char *schema = ((const txf_pg_config *)pg->resource->config)->schema;
    if (txf_pg_exec(pg, NULL, error, "BEGIN;\n%s", schema ? schema : ""))
        return txf_error_prefix(error, "the schema of database \"%s\" fails", pg->resource->name);
    return TXF_OK;
}

txf_status txf_pg_report(txf_pg *pg, const char *query, txf_findings *findings, txf_error *error) {
    PGresult *result = NULL;
    TXF_RETURN_ON_ERROR(txf_pg_exec(pg, &result, error, "%s", query));
    for (int i = 0; i < PQntuples(result); i++) {
        txf_error *problem = TXF_APPEND(findings->problems);
        txf_error_set(problem, TXF_BLOCKED, "", "database \"%s\": %s", pg->resource->name, PQgetvalue(result, i, 0));
        txf_error_hint(problem, "%s", PQgetvalue(result, i, 1));
    }
    PQclear(result);
    return TXF_OK;
}

static txf_status report(inspector *self, const char *query, txf_error *error) {
    return txf_pg_report(&self->pg, query, self->findings, error);
}

static txf_status check_server(inspector *self, txf_error *error) {
    return report(
        self,
        "SELECT 'the role cannot create txflow''s tables: it lacks CREATE on schema ' || schema, "
        "  format('Run what txflow setup --print writes, or: GRANT USAGE, CREATE ON SCHEMA %I TO %I;', schema, "
        "current_user) "
        "FROM coalesce(current_schema(), 'public') schema "
        "WHERE to_regclass('txflow_schema') IS NULL AND has_schema_privilege(current_schema(), 'CREATE') IS NOT TRUE "
        "UNION ALL SELECT 'the server is a standby, and txflow must write', 'Name the primary in url.' "
        "WHERE pg_is_in_recovery() "
        "UNION ALL SELECT 'the role''s transactions are read-only', "
        "  format('Run: ALTER ROLE %I SET default_transaction_read_only = off;', current_user) "
        "WHERE current_setting('default_transaction_read_only')::boolean AND NOT pg_is_in_recovery() "
        "UNION ALL SELECT 'the server has fsync off, so it can lose commits', "
        "  'Run: ALTER SYSTEM SET fsync = on; SELECT pg_reload_conf();' WHERE current_setting('fsync') = 'off'",
        error);
}

static txf_status identify(txf_pg *pg, const char **role, const char **identity, txf_arena *arena, txf_error *error) {
    PGresult *result = NULL;
    TXF_RETURN_ON_ERROR(txf_pg_exec(pg, &result, error,
                                    "SELECT current_user, (session_user, current_database(), "
                                    "extract(epoch FROM pg_postmaster_start_time()))"));
    *role = txf_arena_printf(arena, "%s", PQgetvalue(result, 0, 0));
    *identity = txf_arena_printf(arena, "%s", PQgetvalue(result, 0, 1));
    PQclear(result);
    return TXF_OK;
}

static txf_status check_direct_url(const inspector *self, const char *identity, txf_error *error) {
    txf_pg direct;
    const char *role;
    const char *other = identity;
    txf_status status = txf_pg_open(&direct, self->pg.resource, TXF_PG_DECODING, error);
    if (status == TXF_OK)
        status = identify(&direct, &role, &other, self->arena, error);
    txf_pg_close(&direct);
    if (strcmp(identity, other) == 0)
        return status;
    txf_error_set(error, TXF_BLOCKED, "",
                  "the url and the direct_url of database \"%s\" differ in server, database or role",
                  self->pg.resource->name);
    return txf_error_hint(error, "Make them differ only in the pooler.");
}

/* A table that does not exist is someone else's to report. */
static txf_status check_table(inspector *self, const txf_access *access, txf_error *error) {
    return report(self,
                  txf_arena_printf(
                      self->arena,
                      "SELECT format('the role lacks %%s on table %%s', string_agg(needed, ', '), name), "
                      "  format('Run: GRANT %%s ON %%s TO %%I;', string_agg(needed, ', '), name, current_user) "
                      "FROM to_regclass(%s) name, unnest('{%s}'::text[]) needed "
                      "WHERE NOT has_table_privilege(name, needed) GROUP BY name",
                      txf_pg_literal(access->table, self->arena), txf_pg_privileges(access->privileges, self->arena)),
                  error);
}

/* A plan calls no nextval(). A default counts if the statement lists columns and never names that one. */
static txf_status check_sequences(inspector *self, const txf_access *access, txf_error *error) {
    const char *name = txf_pg_literal(access->table, self->arena);
    const char *text = txf_pg_literal(access->statement->text, self->arena);
    const char *from =
        access->privileges == TXF_USAGE
            ? txf_arena_printf(self->arena, "FROM to_regclass(%s) seq WHERE true", name)
            : txf_arena_printf(
                  self->arena,
                  TXF_PG_FROM_DEFAULT_SEQUENCES
                  "WHERE adrelid = to_regclass(%s) "
                  "AND %s ~* '[)]\\s*(values|select)|default' "
                  "AND NOT lower(attname) = ANY (regexp_split_to_array(lower(substring(%s from '[(][^)]*')), '\\W'))",
                  name, text, text);
    return report(self,
                  txf_arena_printf(self->arena,
                                   "SELECT 'the role lacks USAGE on sequence ' || seq, "
                                   "  format('Run: GRANT USAGE ON SEQUENCE %%s TO %%I;', seq, current_user) "
                                   "%s AND NOT has_sequence_privilege(seq, 'USAGE, UPDATE')",
                                   from),
                  error);
}

/* Preparing finds a missing table or column. Only the executor looks at grants, and EXPLAIN starts it. */
static txf_status try_statement(inspector *self, const txf_statement *statement, bool *prepared, txf_error *error) {
    txf_pg *pg = &self->pg;
    /* A statement that SQL prepares keeps its name behind any pooler. */
    txf_status status = txf_pg_exec(pg, NULL, error, "PREPARE txflow_check AS %s", statement->text);
    *prepared = status == TXF_OK;
    int count = (int)strlen(statement->parameters);
    if (status != TXF_OK) { /* PREPARE takes only queries, and the protocol any statement. */
        TXF_RETURN_ON_ERROR(txf_pg_exec(pg, NULL, error, "ROLLBACK TO before"));
        return PQsendPrepare(pg->conn, "", statement->text, count, NULL) ? txf_pg_finish(pg, NULL, error)
                                                                         : txf_pg_lost(pg, error);
    }
    txf_buffer nulls = {0};
    for (int i = 0; i < count; i++)
        txf_buffer_printf(&nulls, "%sNULL%s", i ? ", " : "(", i + 1 == count ? ")" : "");
    status =
        txf_pg_exec(pg, NULL, error, "SET LOCAL plan_cache_mode = force_generic_plan; EXPLAIN EXECUTE txflow_check %s",
                    txf_buffer_finish(&nulls, self->arena).data);
    return status == TXF_FAILED || status == TXF_INVALID ? TXF_OK : status; /* The nulls are to blame for those. */
}

/* The server names only the first object that it refuses, so the remedy has all that the statement needs. */
static void suggest_grants(const inspector *self, const txf_statement *statement, txf_error *problem) {
    static const char schema_denied[] = "permission denied for schema ";
    const txf_accesses *accesses = &self->demand->accesses;
    txf_buffer grants = {0};
    if (strncmp(problem->message, schema_denied, strlen(schema_denied)) == 0) {
        const char *rest = problem->message + strlen(schema_denied);
        const char *schema = txf_arena_text(self->arena, txf_bytes_between(rest, strstr(rest, " (SQLSTATE")));
        txf_buffer_printf(&grants, " GRANT USAGE ON SCHEMA %s TO %s;", txf_pg_identifier(schema, self->arena),
                          txf_pg_identifier(self->role, self->arena));
    }
    for (const txf_access *access = accesses->items; access < accesses->items + accesses->count; access++)
        if (access->statement == statement)
            txf_buffer_printf(&grants, " %s", txf_pg_grant(access, self->role, self->arena));
    if (grants.size)
        txf_error_hint(problem, "Run:%s", txf_buffer_text(&grants));
    txf_buffer_free(&grants);
}

static txf_status check_statement(inspector *self, const txf_statement *statement, txf_error *error) {
    bool prepared;
    if (try_statement(self, statement, &prepared, error)) {
        if (strcmp(error->code, "42501") == 0)
            suggest_grants(self, statement, error);
        txf_error_place(error, statement->place);
        *TXF_APPEND(self->findings->problems) = *error;
    }
    return txf_pg_exec(&self->pg, NULL, error, "ROLLBACK TO before%s", prepared ? "; DEALLOCATE txflow_check" : "");
}

static txf_status check_all(inspector *self, txf_error *error) {
    const txf_demand *demand = self->demand;
    const char *identity;
    TXF_RETURN_ON_ERROR(identify(&self->pg, &self->role, &identity, self->arena, error));
    if (((const txf_pg_config *)demand->resource->config)->direct_url && check_direct_url(self, identity, error))
        *TXF_APPEND(self->findings->problems) = *error;
    TXF_RETURN_ON_ERROR(check_server(self, error));
    if (demand->is_branch)
        TXF_RETURN_ON_ERROR(txf_pg_report(&self->pg,
                                          "SELECT format('database %s cannot prepare transactions: "
                                          "max_prepared_transactions is 0', current_database()), "
                                          "'" TXF_PG_ENABLE_PREPARE
                                          "' WHERE current_setting('max_prepared_transactions') = '0'",
                                          self->findings, error));
    TXF_RETURN_ON_ERROR(txf_pg_try_schema(&self->pg, error));
    TXF_RETURN_ON_ERROR(txf_pg_exec(&self->pg, NULL, error, "SAVEPOINT before"));
    for (size_t i = 0; i < demand->statements.count; i++)
        TXF_RETURN_ON_ERROR(check_statement(self, demand->statements.items[i], error));
    for (size_t i = 0; i < demand->accesses.count; i++) {
        const txf_access *access = &demand->accesses.items[i];
        if (access->statement && !(access->privileges & (TXF_INSERT | TXF_USAGE)))
            continue;
        /* It fails on a schema that is closed to the role, which has been reported. */
        if ((access->statement ? check_sequences : check_table)(self, access, error))
            TXF_RETURN_ON_ERROR(txf_pg_exec(&self->pg, NULL, error, "ROLLBACK TO before"));
    }
    return txf_pg_exec(&self->pg, NULL, error, "ROLLBACK");
}

void txf_pg_inspect(txf_demand *demand, txf_findings *findings) {
    inspector self = {.demand = demand, .arena = &demand->arena, .findings = findings};
    txf_error error;
    txf_pg_complete_demand(demand);
    if (txf_pg_open(&self.pg, demand->resource, TXF_PG_SQL, &error) || check_all(&self, &error))
        *TXF_APPEND(findings->problems) = error;
    txf_pg_close(&self.pg);
}
