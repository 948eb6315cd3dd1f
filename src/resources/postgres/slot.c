#include "resources/postgres/slot.h"

#include <inttypes.h>

#include "base/map.h"
#include "base/text.h"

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

txf_status txf_slot_identify(txf_slot *slot, txf_pg *replication, txf_error *error) {
    PGresult *result = NULL;
    TXF_RETURN_ON_ERROR(txf_pg_exec(replication, &result, error, "IDENTIFY_SYSTEM"));
    uint64_t system_id = strtoull(PQgetvalue(result, 0, 0), NULL, 10);
    uint32_t timeline = (uint32_t)strtoul(PQgetvalue(result, 0, 1), NULL, 10);
    PQclear(result);
    if (slot->timeline && (system_id != slot->system_id || timeline != slot->timeline)) {
        slot->leased->db->broken = true; /* A pooler can keep that connection open. The lane is then offered anew. */
        return txf_fail(error, TXF_OUTAGE, "database \"%s\" is now on another server", slot->spec.resource->name);
    }
    slot->system_id = system_id;
    slot->timeline = timeline;
    return TXF_OK;
}

txf_status txf_slot_look(txf_slot *slot, txf_slot_state *out, txf_error *error) {
    /* The last free slot is left to others. */
    static const txf_statement look = {
        "SELECT pg_current_wal_flush_lsn() - '0/0', restart_lsn - '0/0', confirmed_flush_lsn - '0/0', slot_name, "
        "  (wal_status = 'lost' OR restart_lsn IS NULL)::integer, "
        "  (current_setting('max_replication_slots')::integer >= 2 + (SELECT count(*) FROM pg_replication_slots) "
        "   AND coalesce(current_setting('synchronized_standby_slots', true), '') = '')::integer "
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
        .may_copy = txf_cell_integer(&rows, 0, 5) != 0,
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
    if (txf_slot_wal_config(slot)->take_over.wanted) {
        txf_error_set(error, TXF_STOP, "", "there is no replication slot \"%s\" to take over", slot->name);
        return txf_error_hint(error, "Name the right one with the key slot, or remove take_over to make a new one.");
    }
    TXF_RETURN_ON_ERROR(txf_outbox_find_table(txf_slot_control(slot), &slot->spec, true, &slot->table, error));
    TXF_RETURN_ON_ERROR(txf_slot_publish(slot, error));
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &note, arguments, NULL, error));
    TXF_RETURN_ON_ERROR(txf_slot_evict(slot, error));
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &drop, arguments, NULL, error));
    return txf_slot_create(slot, replication, error);
}

static txf_status find_or_make(txf_slot *slot, txf_pg *replication, txf_error *error) {
    static const txf_statement find = {
        "SELECT slot, start_lsn - '0/0', snapshot_rows, start_events FROM txflow_slot WHERE flow = $1", "t"};
    for (;;) {
        txf_rows rows;
        TXF_RETURN_ON_ERROR(
            txf_lease_query(slot->leased, &find, (txf_bytes[]){txf_bytes_of(slot->spec.flow)}, &rows, error));
        if (rows.count && !txf_bytes_is(txf_cell(&rows, 0, 0), slot->name)) {
            txf_error_set(error, TXF_STOP, "", "this flow has been reading replication slot \"%s\", not \"%s\"",
                          txf_cell(&rows, 0, 0).data, slot->name);
            return txf_error_hint(error, "Name that one with the key slot. " TXF_START_OVER);
        }
        if (rows.count && txf_cell(&rows, 0, 1).data) {
            slot->start =
                (txf_position){(uint64_t)txf_cell_integer(&rows, 0, 1), (uint64_t)txf_cell_integer(&rows, 0, 3)};
            slot->snapshot_rows = (uint64_t)txf_cell_integer(&rows, 0, 2);
            return TXF_OK;
        }
        txf_slot_state state;
        TXF_RETURN_ON_ERROR(txf_slot_look(slot, &state, error));
        TXF_RETURN_ON_ERROR(state.exists && !rows.count ? txf_slot_adopt(slot, error) : make(slot, replication, error));
    }
}

void txf_slot_choose_names(txf_slot *slot, const char *database) {
    const txf_outbox_config *config = txf_slot_config(slot);
    make_name(slot->name, slot->spec.flow, database);
    snprintf(slot->publication, sizeof slot->publication, "%s", config->publication ? config->publication : slot->name);
    if (config->slot)
        snprintf(slot->name, sizeof slot->name, "%s", config->slot);
    make_name(slot->copy_name, "copy", slot->name);
}

txf_status txf_slot_set_up(txf_slot *slot, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_outbox_check_server(txf_slot_control(slot), error));
    TXF_RETURN_ON_ERROR(txf_outbox_find_table(txf_slot_control(slot), &slot->spec, false, &slot->table, error));
    txf_slot_choose_names(slot, PQdb(txf_slot_control(slot)->conn));

    txf_pg replication;
    TXF_RETURN_ON_ERROR(txf_slot_connect(slot, &replication, TXF_PG_REPLICATION, error));
    slot->timeline = 0;
    txf_status status = txf_slot_identify(slot, &replication, error);
    if (status == TXF_OK)
        status = find_or_make(slot, &replication, error);
    txf_pg_close(&replication);
    return status;
}

/* The server would accept any of these positions without a word, and start elsewhere or send nothing. */
txf_status txf_slot_verify(txf_slot *slot, uint64_t lsn, txf_slot_state *out, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_slot_look(slot, out, error));
    if (!out->exists || out->invalidated)
        txf_error_set(error, TXF_STOP, "", "replication slot \"%s\" is lost: %s", slot->name,
                      out->exists ? "the server has invalidated it, for keeping too much WAL or being idle too long"
                                  : "it no longer exists");
    else if (out->confirmed_lsn > lsn)
        txf_error_set(error, TXF_STOP, "",
                      "replication slot \"%s\" is at " TXF_LSN_FORMAT ", past this flow's position " TXF_LSN_FORMAT,
                      slot->name, TXF_LSN(out->confirmed_lsn), TXF_LSN(lsn));
    else if (out->flushed_lsn < lsn)
        txf_error_set(error, TXF_STOP, "",
                      "the database has been restored: its WAL ends at " TXF_LSN_FORMAT
                      ", before this flow's position " TXF_LSN_FORMAT,
                      TXF_LSN(out->flushed_lsn), TXF_LSN(lsn));
    else
        return txf_slot_check_publication(slot, error);
    return txf_error_hint(error, "Going on could skip events. " TXF_START_OVER);
}
