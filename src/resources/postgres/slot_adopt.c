/* A slot that another program made has no snapshot, and is read from where that program left it.
 *
 * The slot trails what Debezium has published. Connect's stored offset names the last row by its transaction and its
 * own LSN, and is turned into a position once, at the first start. */
#include "resources/postgres/slot.h"

#include <inttypes.h>

static txf_status check_plugin(txf_slot *slot, txf_error *error) {
    static const txf_statement find = {
        "SELECT plugin FROM pg_replication_slots WHERE slot_name = $1 AND plugin <> 'pgoutput'", "t"};
    txf_rows rows;
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &find, (txf_bytes[]){txf_bytes_of(slot->name)}, &rows, error));
    if (rows.count == 0)
        return TXF_OK;
    txf_error_set(error, TXF_STOP, "", "replication slot \"%s\" uses the plugin %s, and txflow reads only pgoutput",
                  slot->name, txf_cell(&rows, 0, 0).data);
    return txf_error_hint(error, "See \"Another plugin\" in docs/debezium.md.");
}

/* Finds the offset's transaction among the next few, and counts its events up to the row. A logical message has the
 * LSN of whatever follows it. */
static txf_status find_row(txf_slot *slot, txf_pg *pg, txf_position *start, txf_error *error) {
    const txf_take_over *offset = &txf_slot_wal_config(slot)->take_over;
    PGresult *result = NULL;
    TXF_RETURN_ON_ERROR(txf_pg_exec(
        pg, &result, error,
        "SELECT max(encode(substr(data, 2, 8), 'hex')) FILTER (WHERE kind = 'B'), "
        "  count(*) FILTER (WHERE kind = 'M' AND get_byte(data, 1) = 1 AND lsn <= last) + "
        "  count(*) FILTER (WHERE kind = 'I' AND lsn < last) + "
        "  least(count(*) FILTER (WHERE kind = 'I' AND lsn = last), %" PRId64 ") "
        "FROM pg_logical_slot_peek_binary_changes('%s', NULL, 1000, %s), chr(get_byte(data, 0)) kind, "
        "  CAST('" TXF_LSN_FORMAT "' AS pg_lsn) last WHERE xid = '%" PRIu32 "'",
        offset->rows, slot->name, txf_slot_plugin_options(slot, true), TXF_LSN(offset->lsn), (uint32_t)offset->xid));
    if (!PQgetisnull(result, 0, 0))
        *start =
            (txf_position){strtoull(PQgetvalue(result, 0, 0), NULL, 16), strtoull(PQgetvalue(result, 0, 1), NULL, 10)};
    PQclear(result);
    return TXF_OK;
}

static txf_status follow_offset(txf_slot *slot, txf_position *start, txf_error *error) {
    const txf_take_over *offset = &txf_slot_wal_config(slot)->take_over;
    start->major = TXF_MAX(start->major, (uint64_t)offset->commit_lsn);
    if (!offset->xid)
        return TXF_OK;
    txf_pg pg;
    TXF_RETURN_ON_ERROR(txf_slot_connect(slot, &pg, TXF_PG_DECODING, error));
    txf_status status = txf_pg_exec(&pg, NULL, error, "SELECT pg_replication_slot_advance('%s', '" TXF_LSN_FORMAT "')",
                                    slot->name, TXF_LSN(start->major));
    if (status == TXF_OK)
        status = find_row(slot, &pg, start, error);
    txf_pg_close(&pg);
    return status;
}

txf_status txf_slot_adopt(txf_slot *slot, txf_error *error) {
    static const txf_statement note = {"INSERT INTO txflow_slot (flow, slot, start_lsn, start_events) "
                                       "VALUES ($1, $2, $3, $4)",
                                       "tttt"};
    const txf_take_over *offset = &txf_slot_wal_config(slot)->take_over;
    txf_slot_state state;
    TXF_RETURN_ON_ERROR(check_plugin(slot, error));
    TXF_RETURN_ON_ERROR(txf_slot_check_publication(slot, error));
    TXF_RETURN_ON_ERROR(txf_slot_evict(slot, error));
    TXF_RETURN_ON_ERROR(txf_slot_look(slot, &state, error));
    if ((uint64_t)TXF_MAX(offset->commit_lsn, offset->lsn) > state.flushed_lsn) {
        txf_error_set(error, TXF_STOP, "", "take_over names a place past the end of the WAL, " TXF_LSN_FORMAT,
                      TXF_LSN(state.flushed_lsn));
        return txf_error_hint(error, "It must be the offset of a connector that read this database.");
    }
    txf_position start = {state.confirmed_lsn, 0};
    TXF_RETURN_ON_ERROR(txf_slot_verify(slot, start.major, &state, error));
    TXF_RETURN_ON_ERROR(follow_offset(slot, &start, error));

    txf_arena *arena = &slot->leased->scratch;
    const char *lsn = txf_arena_printf(arena, TXF_LSN_FORMAT, TXF_LSN(start.major));
    txf_bytes arguments[] = {txf_bytes_of(slot->spec.flow), txf_bytes_of(slot->name), txf_bytes_of(lsn),
                             txf_arena_integer(arena, (int64_t)start.minor)};
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &note, arguments, NULL, error));
    txf_log_write(&slot->spec.resource->host->log, TXF_LOG_INFO, slot->spec.flow,
                  "took over replication slot \"%s\" at %s", slot->name, lsn);
    return TXF_OK;
}
