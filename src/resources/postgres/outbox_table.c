/* What the catalog says of an outbox table. */
#include "resources/postgres/slot.h"

enum { TABLE_ID, SCHEMA, TABLE, PARTITIONED, COLUMN, IS_INTEGER, IS_BOOLEAN, IS_TIMESTAMP };

txf_status txf_outbox_check_server(txf_pg *pg, txf_error *error) {
    PGresult *result = NULL;
    TXF_RETURN_ON_ERROR(txf_pg_exec(pg, &result, error, "SHOW wal_level"));
    txf_status status = TXF_OK;
    if (strcmp(PQgetvalue(result, 0, 0), "logical") != 0) {
        txf_error_set(error, TXF_BLOCKED, "", "cannot read an outbox from database \"%s\", whose wal_level is %s",
                      pg->resource->name, PQgetvalue(result, 0, 0));
        status = txf_error_hint(
            error, "Use mode: poll, or run: ALTER SYSTEM SET wal_level = logical; Then restart the server.");
    }
    PQclear(result);
    return status;
}

static int find_column(const PGresult *columns, const char *name) {
    for (int row = 0; name && row < PQntuples(columns); row++)
        if (strcmp(PQgetvalue(columns, row, COLUMN), name) == 0)
            return row;
    return -1;
}

static bool holds(const PGresult *columns, int row, int fact) {
    return row >= 0 && PQgetvalue(columns, row, fact)[0] == 't';
}

static txf_status check_columns(const PGresult *columns, const txf_input_spec *spec, txf_error *error) {
    const txf_outbox_config *config = spec->config;
    const char *roles[] = {"id", "key", "payload", "order"};
    const char *names[] = {config->id, config->key, config->payload, config->order};
    for (size_t i = 0; i < TXF_COUNT(names) && names[i]; i++) {
        if (find_column(columns, names[i]) < 0) {
            txf_error_set(error, TXF_BLOCKED, "", "table \"%s\" has no column \"%s\"", spec->name, names[i]);
            return txf_error_hint(error, "Name the right one with columns: {%s: NAME}. It cannot be a generated one.",
                                  roles[i]);
        }
    }
    return TXF_OK;
}

static txf_status read_table(const PGresult *columns, const txf_input_spec *spec, txf_outbox_table *out,
                             txf_error *error) {
    const txf_outbox_config *config = spec->config;
    if (PQntuples(columns) == 0)
        return txf_fail(error, TXF_BLOCKED, "table \"%s\" does not exist in database \"%s\"", spec->name,
                        spec->resource->name);
    int mark = find_column(columns, config->mark);
    if (config->mark && !holds(columns, mark, IS_BOOLEAN) && !holds(columns, mark, IS_TIMESTAMP)) {
        txf_error_set(error, TXF_BLOCKED, "", "table \"%s\" has no boolean or timestamp column \"%s\"", spec->name,
                      config->mark);
        return txf_error_hint(error, "Name the right one with cleanup: {mark: NAME}.");
    }
    *out = (txf_outbox_table){
        .id = (uint32_t)strtoul(PQgetvalue(columns, 0, TABLE_ID), NULL, 10),
        .order =
            !config->order && holds(columns, find_column(columns, config->id), IS_INTEGER) ? config->id : config->order,
        .partitioned = holds(columns, 0, PARTITIONED),
        .mark_is_boolean = holds(columns, mark, IS_BOOLEAN),
    };
    snprintf(out->schema, sizeof out->schema, "%s", PQgetvalue(columns, 0, SCHEMA));
    snprintf(out->name, sizeof out->name, "%s", PQgetvalue(columns, 0, TABLE));
    return TXF_OK;
}

txf_status txf_outbox_find_table(txf_pg *pg, const txf_input_spec *spec, bool with_columns, txf_outbox_table *out,
                                 txf_error *error) {
    txf_arena arena = {0};
    PGresult *columns = NULL;
    txf_status status =
        txf_pg_exec(pg, &columns, error,
                    "SELECT c.oid, nspname, relname, relkind = 'p', attname, "
                    "  atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype), atttypid = 'bool'::regtype, "
                    "  atttypid IN ('timestamp'::regtype, 'timestamptz'::regtype) "
                    "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid "
                    "WHERE c.oid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''",
                    txf_pg_literal(spec->name, &arena));
    if (status == TXF_OK)
        status = read_table(columns, spec, out, error);
    if (status == TXF_OK && with_columns)
        status = check_columns(columns, spec, error);
    PQclear(columns);
    txf_arena_free(&arena);
    return status;
}

const char *txf_outbox_table_sql(const txf_outbox_table *table, txf_arena *arena) {
    return txf_arena_printf(arena, "%s.%s", txf_pg_identifier(table->schema, arena),
                            txf_pg_identifier(table->name, arena));
}

const char *txf_outbox_unmarked_sql(const txf_slot *slot, txf_arena *arena) {
    const char *mark = txf_slot_config(slot)->mark;
    if (!mark)
        return "true";
    return txf_arena_printf(arena, "%s IS %s", txf_pg_identifier(mark, arena),
                            slot->table.mark_is_boolean ? "NOT TRUE" : "NULL");
}
