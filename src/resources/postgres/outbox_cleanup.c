#include "resources/postgres/outbox_cleanup.h"

#define LONGEST_WAIT (250 * TXF_MILLISECOND)
enum { MOST_ROWS = 20000 };

txf_status txf_wal_cleanup_load(txf_wal_cleanup *cleanup, txf_position earliest, txf_position latest,
                                txf_error *error) {
    /* Rows leave txflow_snapshot only once they have been cleaned up. */
    static const txf_statement read = {
        "SELECT cleaned_major, greatest(cleaned_minor, CASE cleaned_major WHEN 0 THEN "
        "  coalesce((SELECT min(number) - 1 FROM txflow_snapshot WHERE flow = $1), snapshot_rows) END) "
        "FROM txflow_slot WHERE flow = $1",
        "t", .plan_each_time = true};
    txf_slot *slot = cleanup->slot;
    cleanup->waiting.count = cleanup->ids.size = 0;
    cleanup->failed = false;
    cleanup->done = latest;
    if (!cleanup->wanted)
        return TXF_OK;
    txf_rows rows;
    TXF_RETURN_ON_ERROR(
        txf_lease_query(slot->leased, &read, (txf_bytes[]){txf_bytes_of(slot->spec.flow)}, &rows, error));
    if (rows.count == 0)
        return txf_fail(error, TXF_OUTAGE, "the flow's row has left txflow_slot");
    txf_position noted = {(uint64_t)txf_cell_integer(&rows, 0, 0), (uint64_t)txf_cell_integer(&rows, 0, 1)};
    cleanup->done = txf_position_earlier(txf_position_later(noted, earliest), latest);
    return TXF_OK;
}

void txf_wal_cleanup_add(txf_wal_cleanup *cleanup, txf_bytes id, txf_position position) {
    if (!cleanup->wanted || !id.data)
        return;
    if (cleanup->waiting.count == 0)
        cleanup->due_at = txf_now(cleanup->slot->spec.resource->host) + LONGEST_WAIT;
    *TXF_APPEND(cleanup->waiting) = (txf_waiting_row){position, cleanup->ids.size};
    txf_buffer_add_text(&cleanup->ids, ",\"");
    for (size_t i = 0; i < id.size; i++) {
        if (id.data[i] == '"' || id.data[i] == '\\')
            txf_buffer_add_char(&cleanup->ids, '\\');
        txf_buffer_add_char(&cleanup->ids, id.data[i]);
    }
    txf_buffer_add_char(&cleanup->ids, '"');
}

void txf_wal_cleanup_forget_after(txf_wal_cleanup *cleanup, txf_position position) {
    while (cleanup->waiting.count &&
           txf_position_compare(cleanup->waiting.items[cleanup->waiting.count - 1].position, position) > 0)
        cleanup->ids.size = cleanup->waiting.items[--cleanup->waiting.count].offset;
}

bool txf_wal_cleanup_is_full(const txf_wal_cleanup *cleanup) {
    return cleanup->waiting.count >= MOST_ROWS;
}

static const char *command(const txf_slot *slot, txf_arena *arena) {
    const txf_outbox_config *config = txf_slot_config(slot);
    const char *table = txf_outbox_table_sql(&slot->table, arena);
    const char *change =
        config->mark ? txf_arena_printf(arena, "UPDATE %s SET %s = %s", table, txf_pg_identifier(config->mark, arena),
                                        slot->table.mark_is_boolean ? "true" : "now()")
                     : txf_arena_printf(arena, "DELETE FROM %s", table);
    /* An instance that has been replaced must not repeat its successor's work. */
    return txf_arena_printf(
        arena,
        "WITH noted AS (UPDATE txflow_slot SET cleaned_major = $2, cleaned_minor = $3 "
        "  WHERE flow = $1 AND EXISTS (SELECT FROM txflow_lease WHERE name = $5 AND owner = $6 "
        "  FOR SHARE) RETURNING 1), "
        "cleaned AS (%s WHERE %s = ANY ($4) AND %s AND EXISTS (SELECT FROM noted)) SELECT FROM noted",
        change, txf_pg_identifier(config->id, arena), txf_outbox_unmarked_sql(slot, arena));
}

static txf_status clean(txf_wal_cleanup *cleanup, txf_position reached, txf_error *error) {
    txf_slot *slot = cleanup->slot;
    txf_leased_input *leased = slot->leased;
    txf_arena *arena = &leased->scratch;
    if (!leased->db || leased->db->broken)
        return txf_fail(error, TXF_OUTAGE, "lost the connection to database \"%s\"", leased->resource->name);
    const char *arguments[] = {slot->spec.flow,
                               txf_arena_text(arena, txf_arena_integer(arena, (int64_t)reached.major)),
                               txf_arena_text(arena, txf_arena_integer(arena, (int64_t)reached.minor)),
                               txf_arena_printf(arena, "{%s}", txf_buffer_text(&cleanup->ids) + 1),
                               leased->name,
                               leased->owner};
    txf_pg *pg = txf_slot_control(slot);
    PGresult *noted = NULL;
    /* It is not prepared, so that the ids take the type that the column has now. */
    if (!PQsendQueryParams(pg->conn, command(slot, arena), TXF_COUNT(arguments), NULL, arguments, NULL, NULL, 0))
        return txf_pg_lost(pg, error);
    TXF_RETURN_ON_ERROR(txf_pg_finish(pg, &noted, error));
    int count = PQntuples(noted);
    PQclear(noted);
    return count ? TXF_OK : txf_fail(error, TXF_OUTAGE, "another instance took the lease \"%s\"", leased->name);
}

txf_status txf_wal_cleanup_run(txf_wal_cleanup *cleanup, txf_position reached, bool at_once, txf_error *error) {
    txf_slot *slot = cleanup->slot;
    if (cleanup->waiting.count) {
        if (!at_once && !txf_wal_cleanup_is_full(cleanup) && txf_now(slot->spec.resource->host) < cleanup->due_at)
            return TXF_OK;
        txf_status status = clean(cleanup, reached, error);
        cleanup->waiting.count = cleanup->ids.size = 0; /* After a failure, the next claim finds out how far it came. */
        if (status != TXF_OK) {
            cleanup->failed = true;
            txf_error_prefix(error, "could not clean up table \"%s\"", slot->spec.name);
            return txf_error_reclass(error, TXF_OUTAGE);
        }
    }
    if (!cleanup->failed)
        cleanup->done = txf_position_later(cleanup->done, reached);
    return TXF_OK;
}

void txf_wal_cleanup_free(txf_wal_cleanup *cleanup) {
    txf_buffer_free(&cleanup->ids);
    free(cleanup->waiting.items);
}
