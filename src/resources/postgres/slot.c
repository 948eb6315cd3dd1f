#include "resources/postgres/slot.h"

#include <inttypes.h>

#include "base/map.h"
#include "base/text.h"
#include "resources/postgres/driver.h"

#define WAY_OUT "See \"When txflow stops\" in docs/guarantees.md."

static txf_pg *control_of(const txf_slot *slot) {
    return &((txf_pg_db *)slot->leased->db)->pg;
}

txf_status txf_outbox_check_server(txf_pg *pg, txf_error *error) {
    PGresult *result = NULL;
    TXF_RETURN_ON_ERROR(txf_pg_exec(pg, &result, error, "SHOW wal_level"));
    txf_status status = TXF_OK;
    if (strcmp(PQgetvalue(result, 0, 0), "logical") != 0) {
        txf_error_set(error, TXF_BLOCKED, "", "cannot read an outbox from database \"%s\", whose wal_level is %s",
                      pg->resource->name, PQgetvalue(result, 0, 0));
        status = txf_error_hint(error, "Set wal_level = logical and restart the server.");
    }
    PQclear(result);
    return status;
}

static txf_status read_table(const PGresult *columns, const txf_input_spec *spec, txf_outbox_table *out,
                             txf_error *error) {
    const txf_outbox_config *config = spec->config;
    if (PQntuples(columns) == 0)
        return txf_fail(error, TXF_BLOCKED, "table \"%s\" does not exist in database \"%s\"", spec->name,
                        spec->resource->name);
    *out = (txf_outbox_table){.id = (uint32_t)strtoul(PQgetvalue(columns, 0, 0), NULL, 10), .order = config->order};
    snprintf(out->schema, sizeof out->schema, "%s", PQgetvalue(columns, 0, 1));
    snprintf(out->name, sizeof out->name, "%s", PQgetvalue(columns, 0, 2));
    const char *roles[] = {"id", "key", "payload", "order"};
    const char *names[] = {config->id, config->key, config->payload, config->order};
    for (size_t i = 0; i < TXF_COUNT(names) && names[i]; i++) {
        int row = 0;
        while (row < PQntuples(columns) && strcmp(PQgetvalue(columns, row, 3), names[i]) != 0)
            row++;
        if (row == PQntuples(columns)) {
            txf_error_set(error, TXF_BLOCKED, "", "table \"%s\" has no column \"%s\"", spec->name, names[i]);
            return txf_error_hint(error, "Name the right one with columns: {%s: NAME}.", roles[i]);
        }
        if (i == 0 && !out->order && PQgetvalue(columns, row, 4)[0] == 't')
            out->order = config->id;
    }
    return TXF_OK;
}

txf_status txf_outbox_find_table(txf_pg *pg, const txf_input_spec *spec, txf_outbox_table *out, txf_error *error) {
    txf_arena arena = {0};
    PGresult *columns = NULL;
    txf_status status = txf_pg_exec(
        pg, &columns, error,
        "SELECT c.oid, nspname, relname, attname, atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) "
        "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid "
        "WHERE c.oid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''",
        txf_pg_literal(spec->name, &arena));
    if (status == TXF_OK)
        status = read_table(columns, spec, out, error);
    PQclear(columns);
    txf_arena_free(&arena);
    return status;
}

/* A slot's name may have only 63 small letters, digits and underscores. A hash makes up for what is lost. */
static void make_name(char out[TXF_PG_NAME_SIZE], const char *flow, const char *database) {
    char whole[320];
    snprintf(whole, sizeof whole, "%s/%s", flow, database);
    uint32_t hash = (uint32_t)txf_hash(txf_bytes_of(whole));
    for (char *at = whole; *at; at++)
        *at = (char)(*at >= 'A' && *at <= 'Z' ? *at | 0x20 : txf_is_name_part(*at) ? *at : '_');
    snprintf(out, TXF_PG_NAME_SIZE, "txflow_%.47s_%08" PRIx32, whole, hash);
}

static txf_status keep_lease(void *slot, txf_error *error) {
    txf_leased_input *leased = ((txf_slot *)slot)->leased;
    if (leased->resource->host->stopping)
        return txf_fail(error, TXF_OUTAGE, "asked to stop while waiting for database \"%s\"", leased->resource->name);
    return txf_lease_renew(&leased->base, error);
}

txf_status txf_slot_connect(txf_slot *slot, txf_pg *pg, txf_pg_purpose purpose, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_pg_open(pg, slot->spec.resource, purpose, error));
    pg->while_waiting = keep_lease;
    pg->context = slot;
    return TXF_OK;
}

static txf_status identify(txf_slot *slot, txf_pg *replication, txf_error *error) {
    PGresult *result = NULL;
    TXF_RETURN_ON_ERROR(txf_pg_exec(replication, &result, error, "IDENTIFY_SYSTEM"));
    slot->system_id = strtoull(PQgetvalue(result, 0, 0), NULL, 10);
    snprintf(slot->origin, sizeof slot->origin, "%" PRIx64 "/%s", slot->system_id, PQgetvalue(result, 0, 1));
    PQclear(result);
    return TXF_OK;
}

txf_status txf_slot_look(txf_slot *slot, txf_slot_state *out, txf_error *error) {
    static const txf_statement look = {
        "SELECT pg_current_wal_flush_lsn() - '0/0', restart_lsn - '0/0', confirmed_flush_lsn - '0/0', slot_name, "
        "  (wal_status = 'lost' OR restart_lsn IS NULL)::integer, "
        "  current_setting('max_replication_slots')::integer - (SELECT count(*) FROM pg_replication_slots) "
        "FROM (SELECT) one LEFT JOIN pg_replication_slots ON slot_name = $1 AND database = current_database()",
        "t"};
    txf_rows rows;
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &look, (txf_bytes[]){txf_bytes_of(slot->name)}, &rows, error));
    *out = (txf_slot_state){
        .flushed_lsn = (uint64_t)txf_cell_integer(&rows, 0, 0),
        .restart_lsn = (uint64_t)txf_cell_integer(&rows, 0, 1),
        .confirmed_lsn = (uint64_t)txf_cell_integer(&rows, 0, 2),
        .exists = txf_cell(&rows, 0, 3).data != NULL,
        .invalidated = txf_cell_integer(&rows, 0, 4) != 0,
        .free_slots = txf_cell_integer(&rows, 0, 5),
    };
    return TXF_OK;
}

txf_status txf_slot_evict(txf_slot *slot, txf_error *error) {
    static const txf_statement evict = {
        "SELECT active_pid, CASE WHEN application_name = 'txflow' THEN pg_terminate_backend(active_pid)::integer END "
        "FROM pg_replication_slots LEFT JOIN pg_stat_activity ON pid = active_pid "
        "WHERE slot_name IN ($1, $2) AND active",
        "tt"};
    txf_bytes names[] = {txf_bytes_of(slot->name), txf_bytes_of(slot->copy_name)};
    txf_host *host = slot->spec.resource->host;
    for (txf_time deadline = txf_now(host) + TXF_SECOND;; txf_sleep(5 * TXF_MILLISECOND)) {
        txf_rows rows;
        TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &evict, names, &rows, error));
        if (rows.count == 0)
            return TXF_OK;
        if (txf_now(host) > deadline)
            return txf_fail(error, TXF_BLOCKED, "server process %s is using replication slot \"%s\"",
                            txf_cell(&rows, 0, 0).data, slot->name);
    }
}

/* A table that left the publication and came back has a new catalog row, and its rows from in between are lost. */
txf_status txf_slot_check_publication(txf_slot *slot, txf_error *error) {
    static const txf_statement published = {
        "WITH present AS (SELECT concat(p.oid, '/', (SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid "
        "    AND prrelid = to_regclass(format('%I.%I', schemaname, tablename)))) AS id "
        "  FROM pg_publication p JOIN pg_publication_tables USING (pubname) "
        "  WHERE pubname = $1 AND pubinsert AND schemaname = $2 AND tablename = $3), "
        "noted AS (UPDATE txflow_slot SET membership = id FROM present "
        "  WHERE flow = $4 AND membership IS NULL AND start_lsn IS NOT NULL) "
        "SELECT (SELECT count(*) FROM txflow_slot WHERE flow = $4 AND membership <> id) FROM present",
        "tttt"};
    txf_rows rows;
    txf_bytes arguments[] = {txf_bytes_of(slot->publication), txf_bytes_of(slot->table.schema),
                             txf_bytes_of(slot->table.name), txf_bytes_of(slot->spec.flow)};
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &published, arguments, &rows, error));
    if (rows.count && txf_cell_integer(&rows, 0, 0) == 0)
        return TXF_OK;
    txf_error_set(error, TXF_STOP, "", "publication \"%s\" %s publish the inserts into table \"%s\"", slot->publication,
                  rows.count ? "did not always" : "does not", slot->spec.name);
    return txf_error_hint(error, "Rows written meanwhile are not in the stream. " WAY_OUT);
}

/* The publication must be older than the slot, or the server fails at that place in the WAL or drops rows. */
static txf_status publish(txf_slot *slot, txf_error *error) {
    static const txf_statement exists = {"SELECT FROM pg_publication WHERE pubname = $1", "t"};
    txf_arena *arena = &slot->leased->scratch;
    txf_rows rows;
    TXF_RETURN_ON_ERROR(
        txf_lease_query(slot->leased, &exists, (txf_bytes[]){txf_bytes_of(slot->publication)}, &rows, error));
    if (rows.count)
        return txf_slot_check_publication(slot, error);
    /* With updates and deletes published, they would fail on a table that has no replica identity. */
    if (txf_pg_exec(control_of(slot), NULL, error,
                    "CREATE PUBLICATION %s FOR TABLE %s.%s WITH (publish = 'insert', publish_via_partition_root)",
                    txf_pg_identifier(slot->publication, arena), txf_pg_identifier(slot->table.schema, arena),
                    txf_pg_identifier(slot->table.name, arena)))
        return txf_error_prefix(error, "could not create publication \"%s\"", slot->publication);
    return TXF_OK;
}

/* A slot that another program made has no snapshot, and is read from where that program left it. */
static txf_status adopt(txf_slot *slot, txf_error *error) {
    static const txf_statement note = {"INSERT INTO txflow_slot (flow, slot, start_lsn) SELECT $1, slot_name, "
                                       "confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = $2",
                                       "tt"};
    TXF_RETURN_ON_ERROR(txf_slot_check_publication(slot, error));
    TXF_RETURN_ON_ERROR(txf_slot_evict(slot, error));
    txf_bytes arguments[] = {txf_bytes_of(slot->spec.flow), txf_bytes_of(slot->name)};
    return txf_lease_query(slot->leased, &note, arguments, NULL, error);
}

/* Until the record has its start_lsn nothing has been read, so after a crash the next maker can start over. */
static txf_status make(txf_slot *slot, txf_pg *replication, txf_error *error) {
    static const txf_statement note = {"INSERT INTO txflow_slot AS s (flow, slot, maker) VALUES ($1, $2, $3) "
                                       "ON CONFLICT (flow) DO UPDATE SET maker = $3 WHERE s.start_lsn IS NULL",
                                       "ttt"};
    static const txf_statement drop = {"SELECT pg_drop_replication_slot(slot_name) FROM txflow_slot "
                                       "JOIN pg_replication_slots ON slot_name = slot "
                                       "WHERE flow = $1 AND slot = $2 AND maker = $3 AND start_lsn IS NULL",
                                       "ttt"};
    txf_bytes arguments[] = {txf_bytes_of(slot->spec.flow), txf_bytes_of(slot->name),
                             txf_bytes_of(slot->leased->owner)};
    TXF_RETURN_ON_ERROR(publish(slot, error));
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &note, arguments, NULL, error));
    TXF_RETURN_ON_ERROR(txf_slot_evict(slot, error));
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &drop, arguments, NULL, error));
    return txf_slot_create(slot, replication, error);
}

static txf_status find_or_make(txf_slot *slot, txf_pg *replication, txf_error *error) {
    static const txf_statement find = {"SELECT slot, start_lsn - '0/0', snapshot_rows FROM txflow_slot WHERE flow = $1",
                                       "t"};
    for (;;) {
        txf_rows rows;
        TXF_RETURN_ON_ERROR(
            txf_lease_query(slot->leased, &find, (txf_bytes[]){txf_bytes_of(slot->spec.flow)}, &rows, error));
        if (rows.count && !txf_bytes_is(txf_cell(&rows, 0, 0), slot->name)) {
            txf_error_set(error, TXF_STOP, "", "this flow has been reading replication slot \"%s\", not \"%s\"",
                          txf_cell(&rows, 0, 0).data, slot->name);
            return txf_error_hint(error, "Name that one with the key slot. " WAY_OUT);
        }
        if (rows.count && txf_cell(&rows, 0, 1).data) {
            slot->start_lsn = (uint64_t)txf_cell_integer(&rows, 0, 1);
            slot->snapshot_rows = (uint64_t)txf_cell_integer(&rows, 0, 2);
            return TXF_OK;
        }
        txf_slot_state state;
        TXF_RETURN_ON_ERROR(txf_slot_look(slot, &state, error));
        TXF_RETURN_ON_ERROR(state.exists && !rows.count ? adopt(slot, error) : make(slot, replication, error));
    }
}

txf_status txf_slot_set_up(txf_slot *slot, txf_error *error) {
    const txf_outbox_config *config = txf_slot_config(slot);
    TXF_RETURN_ON_ERROR(txf_outbox_check_server(control_of(slot), error));
    TXF_RETURN_ON_ERROR(txf_outbox_find_table(control_of(slot), &slot->spec, &slot->table, error));
    make_name(slot->name, slot->spec.flow, PQdb(control_of(slot)->conn));
    snprintf(slot->publication, sizeof slot->publication, "%s", config->publication ? config->publication : slot->name);
    if (config->slot)
        snprintf(slot->name, sizeof slot->name, "%s", config->slot);
    make_name(slot->copy_name, "copy", slot->name);

    txf_pg replication;
    TXF_RETURN_ON_ERROR(txf_slot_connect(slot, &replication, TXF_PG_REPLICATION, error));
    txf_status status = identify(slot, &replication, error);
    if (status == TXF_OK)
        status = find_or_make(slot, &replication, error);
    txf_pg_close(&replication);
    return status;
}

/* The server would accept any of these positions without a word, and start elsewhere or send nothing. */
txf_status txf_slot_verify(txf_slot *slot, uint64_t lsn, txf_error *error) {
    txf_slot_state state;
    TXF_RETURN_ON_ERROR(txf_slot_look(slot, &state, error));
    if (!state.exists || state.invalidated)
        txf_error_set(error, TXF_STOP, "", "replication slot \"%s\" is lost: %s", slot->name,
                      state.exists ? "the server has removed WAL that it needed" : "it no longer exists");
    else if (state.confirmed_lsn > lsn)
        txf_error_set(error, TXF_STOP, "",
                      "replication slot \"%s\" is at " TXF_LSN_FORMAT ", past this flow's position " TXF_LSN_FORMAT,
                      slot->name, TXF_LSN(state.confirmed_lsn), TXF_LSN(lsn));
    else if (state.flushed_lsn < lsn)
        txf_error_set(error, TXF_STOP, "",
                      "the WAL ends at " TXF_LSN_FORMAT ", before this flow's position " TXF_LSN_FORMAT,
                      TXF_LSN(state.flushed_lsn), TXF_LSN(lsn));
    else
        return txf_slot_check_publication(slot, error);
    return txf_error_hint(error, "Going on could skip events. " WAY_OUT);
}
