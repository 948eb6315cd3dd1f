/* An exported snapshot does not outlive a crash, so the rows that it sees are copied to txflow_snapshot at once.
 * They are stored as pgoutput would send them, and read by the same code. */
#include "resources/postgres/slot.h"

#include <inttypes.h>

enum { FIRST_VERSION_WITH_FAILOVER = 170000 };

static void describe_columns(const PGresult *columns, txf_buffer *relation, txf_buffer *tuple, txf_arena *arena) {
    int count = PQntuples(columns);
    txf_buffer_printf(relation, "'R'::bytea || int4send(0) || '\\x000064' || int2send(%d::int2)", count);
    txf_buffer_printf(tuple, "int2send(%d::int2)", count);
    for (int i = 0; i < count; i++) {
        const char *column = txf_pg_identifier(PQgetvalue(columns, i, 0), arena);
        txf_buffer_printf(relation, " || '\\x00' || convert_to(%s, 'UTF8') || '\\x00' || oidsend(%s) || int4send(%s)",
                          txf_pg_literal(PQgetvalue(columns, i, 0), arena), PQgetvalue(columns, i, 1),
                          PQgetvalue(columns, i, 2));
        /* A cast to text can differ from the type's output function, which format() uses. */
        txf_buffer_printf(
            tuple,
            " || CASE num_nulls(o.%s) WHEN 1 THEN 'n'::bytea ELSE (SELECT 't' || int4send(length(v)) || v "
            "FROM (SELECT convert_to(format('%%s', o.%s), 'UTF8') OFFSET 0) printed (v)) END",
            column, column);
    }
}

static txf_status copy_rows(txf_slot *slot, txf_pg *pg, const char *snapshot, const char *start, txf_arena *arena,
                            txf_error *error) {
    const txf_outbox_table *table = &slot->table;
    const char *flow = txf_pg_literal(slot->spec.flow, arena);
    PGresult *result = NULL;
    TXF_RETURN_ON_ERROR(txf_pg_exec(pg, &result, error,
                                    "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT %s; "
                                    "SET LOCAL row_security = off; "
                                    "SELECT attname, atttypid, atttypmod FROM pg_attribute WHERE attrelid = %" PRIu32
                                    " AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum",
                                    txf_pg_literal(snapshot, arena), table->id));
    txf_buffer relation = {0};
    txf_buffer tuple = {0};
    describe_columns(result, &relation, &tuple, arena);
    PQclear(result);
    const char *relation_sql = txf_buffer_finish(&relation, arena).data;
    const char *tuple_sql = txf_buffer_finish(&tuple, arena).data;

    const char *rows = "SELECT NULL::text, NULL::bigint, NULL::bytea WHERE false";
    if (txf_slot_config(slot)->snapshot == TXF_SNAPSHOT_INITIAL)
        rows = txf_arena_printf(arena, "SELECT %s, row_number() OVER (ORDER BY %s), %s FROM %s o WHERE %s", flow,
                                table->order ? txf_pg_identifier(table->order, arena) : "age(xmin) DESC, ctid",
                                tuple_sql, txf_outbox_table_sql(table, arena), txf_outbox_unmarked_sql(slot, arena));
    TXF_RETURN_ON_ERROR(txf_pg_exec(pg, &result, error,
                                    "DELETE FROM txflow_snapshot WHERE flow = %s; "
                                    "WITH copied AS (INSERT INTO txflow_snapshot %s RETURNING 1) "
                                    "UPDATE txflow_slot SET start_lsn = %s, snapshot_relation = %s, "
                                    "  snapshot_rows = (SELECT count(*) FROM copied) "
                                    "WHERE flow = %s AND maker = '%s' AND start_lsn IS NULL RETURNING snapshot_rows",
                                    flow, rows, txf_pg_literal(start, arena), relation_sql, flow, slot->leased->owner));
    const char *count = PQntuples(result) ? txf_arena_printf(arena, "%s", PQgetvalue(result, 0, 0)) : NULL;
    PQclear(result);
    if (!count)
        return txf_fail(error, TXF_OUTAGE, "another instance is making replication slot \"%s\"", slot->name);
    TXF_RETURN_ON_ERROR(txf_pg_exec(pg, NULL, error, "COMMIT"));
    txf_log_write(&pg->resource->host->log, TXF_LOG_INFO, slot->spec.flow,
                  "created replication slot \"%s\"; rows to publish from before it: %s", slot->name, count);
    return TXF_OK;
}

txf_status txf_slot_create(txf_slot *slot, txf_pg *replication, txf_error *error) {
    bool can_fail_over = PQserverVersion(replication->conn) >= FIRST_VERSION_WITH_FAILOVER;
    PGresult *made = NULL;
    if (txf_pg_exec(replication, &made, error, "CREATE_REPLICATION_SLOT \"%s\" LOGICAL pgoutput %s", slot->name,
                    can_fail_over ? "(SNAPSHOT 'export', FAILOVER)" : "EXPORT_SNAPSHOT"))
        return txf_error_prefix(error, "could not create replication slot \"%s\"", slot->name);
    txf_pg pg;
    txf_arena arena = {0};
    txf_status status = txf_slot_connect(slot, &pg, TXF_PG_DECODING, error);
    if (status == TXF_OK)
        status = copy_rows(slot, &pg, PQgetvalue(made, 0, 2), PQgetvalue(made, 0, 1), &arena, error);
    txf_pg_close(&pg);
    txf_arena_free(&arena);
    PQclear(made);
    return status;
}
