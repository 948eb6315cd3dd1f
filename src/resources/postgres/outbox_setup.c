/* What reading the WAL needs of the server and the role: as `check --connect` finds it lacking, and as `setup` writes
 * it. The privileges on the table are in grants.c. */
#include "resources/postgres/grants.h"

#include "resources/postgres/outbox.h"
#include "resources/postgres/slot.h"

static const char *create_publication(const txf_slot *slot, txf_arena *arena) {
    return txf_slot_publication_sql(slot, txf_pg_table_name(slot->spec.name, arena), arena);
}

/* Amazon RDS has a role in place of the attribute. */
#define GRANT_REPLICATION                                                                                              \
    "CASE WHEN to_regrole('rds_replication') IS NULL THEN 'ALTER ROLE %%I REPLICATION'\n"                              \
    "  ELSE 'GRANT rds_replication TO %%I' END"

static txf_status check_needs(txf_pg *pg, const txf_slot *slot, txf_arena *arena, txf_findings *findings,
                              txf_error *error) {
    const char *query = txf_arena_printf(
        arena,
        "SELECT problem, 'Run: ' || remedy FROM pg_class c, pg_roles r, LATERAL (VALUES "
        "(rolreplication OR rolsuper OR pg_has_role(to_regrole('rds_replication'), 'USAGE') IS TRUE, "
        "  'the role lacks REPLICATION', format(" GRANT_REPLICATION ", rolname) || ';'), "
        "((pg_has_role(relowner, 'USAGE') AND has_database_privilege(current_database(), 'CREATE')) "
        "  OR EXISTS (SELECT FROM pg_publication WHERE pubname = %s), "
        "  format('the role may not create the publication of table %%s', c.oid::regclass), %s || ';'), "
        "(relpersistence = 'p', format('table %%s is unlogged, so its rows are not in the WAL', c.oid::regclass), "
        "  format('ALTER TABLE %%s SET LOGGED;', c.oid::regclass)), "
        "((SELECT count(*) FROM pg_replication_slots) < current_setting('max_replication_slots')::integer "
        "  OR EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '%s'), "
        "  'every one of the server''s max_replication_slots is in use', "
        "  format('ALTER SYSTEM SET max_replication_slots = %%s; Then restart the server.', "
        "    current_setting('max_replication_slots')::integer + 10)), "
        "(current_setting('max_wal_senders') <> '0', 'max_wal_senders is 0', "
        "  'ALTER SYSTEM SET max_wal_senders = 10; Then restart the server.')"
        ") need (met, problem, remedy) WHERE c.oid = %u AND rolname = session_user AND NOT met",
        txf_pg_literal(slot->publication, arena), txf_pg_literal(create_publication(slot, arena), arena), slot->name,
        (unsigned)slot->table.id);
    return txf_pg_report(pg, query, findings, error);
}

void txf_outbox_inspect_server(txf_slot *slot, txf_findings *findings) {
    txf_pg pg;
    txf_error error;
    if (txf_pg_open(&pg, slot->spec.resource, TXF_PG_SQL, &error)) {
        *TXF_APPEND(findings->problems) = error;
        return;
    }
    txf_slot_choose_names(slot, PQdb(pg.conn));
    if (txf_outbox_check_server(&pg, &error))
        *TXF_APPEND(findings->problems) = error;
    txf_arena arena = {0};
    if (txf_pg_try_schema(&pg, &error) == TXF_OK &&
        (txf_outbox_find_table(&pg, &slot->spec, true, &slot->table, &error) ||
         check_needs(&pg, slot, &arena, findings, &error)))
        *TXF_APPEND(findings->problems) = error;
    txf_arena_free(&arena);
    txf_pg_close(&pg);
    if (txf_pg_open(&pg, slot->spec.resource, TXF_PG_REPLICATION, &error))
        *TXF_APPEND(findings->problems) = error;
    txf_pg_close(&pg);
}

void txf_pg_outbox_write_setup(const txf_input_spec *spec, const char *database, const char *role, txf_buffer *sql,
                               txf_arena *arena) {
    txf_slot slot = {.spec = *spec};
    if (txf_slot_config(&slot)->mode != TXF_OUTBOX_WAL)
        return;
    txf_slot_choose_names(&slot, database);
    txf_buffer_printf(sql,
                      "\n-- Reading the WAL also needs wal_level = logical.\n"
                      "SELECT format(" GRANT_REPLICATION ", %s) \\gexec\n"
                      "SELECT %s\n  WHERE NOT EXISTS (SELECT FROM pg_publication WHERE pubname = %s) \\gexec\n",
                      txf_pg_literal(role, arena), txf_pg_literal(create_publication(&slot, arena), arena),
                      txf_pg_literal(slot.publication, arena));
    if (txf_slot_wal_config(&slot)->take_over.wanted)
        return;
    if (txf_slot_config(&slot)->snapshot == TXF_SNAPSHOT_INITIAL)
        txf_buffer_printf(
            sql,
            "-- txflow creates the slot %s at its first start.\n"
            "-- One made beforehand has no snapshot, so the rows already in the table would not be read.\n",
            slot.name);
    else /* A slot that txflow has used and lost is never made again. */
        txf_buffer_printf(
            sql,
            "SELECT format('SELECT FROM pg_create_logical_replication_slot(%%L, ''pgoutput''%%s)', name,\n"
            "    CASE WHEN current_setting('server_version_num')::integer >= 170000 THEN ', failover => true' END)\n"
            "  FROM (VALUES ('%s')) wanted (name)\n"
            "  WHERE name NOT IN (SELECT slot_name FROM pg_replication_slots UNION SELECT slot FROM txflow_slot) "
            "\\gexec\n",
            slot.name);
}
