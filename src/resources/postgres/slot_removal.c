#include "resources/postgres/slot_removal.h"

#include "resources/postgres/slot.h"

txf_status txf_slot_find_remains(txf_db *db, const char *flow, txf_slot_remains *out, txf_arena *arena,
                                 txf_error *error) {
    static const txf_statement find = {
        "SELECT (SELECT slot_name FROM pg_replication_slots WHERE slot_name = slot AND database = current_database()), "
        "  (SELECT pubname FROM pg_publication WHERE pubname = $2), "
        "  slot || '-' || (SELECT to_hex(system_identifier) FROM pg_control_system()) "
        "FROM (SELECT) one LEFT JOIN txflow_slot ON flow = $1",
        "tt"};
    txf_slot usual = {.spec = {.flow = flow, .config = &(txf_wal_config){}}};
    txf_slot_choose_names(&usual, PQdb(((txf_pg_db *)db)->pg.conn));
    txf_rows rows;
    TXF_RETURN_ON_ERROR(txf_db_query(db, &find, (txf_bytes[]){txf_bytes_of(flow), txf_bytes_of(usual.publication)},
                                     &rows, arena, error));
    *out = (txf_slot_remains){txf_cell(&rows, 0, 0).data, txf_cell(&rows, 0, 1).data, txf_cell(&rows, 0, 2).data};
    return TXF_OK;
}

bool txf_slot_has_unread(txf_db *db, const char *flow, const char *slot, const char *publication, txf_arena *arena) {
    static const txf_statement read = {"SELECT bookmark, snapshot_rows FROM txflow_slot WHERE flow = $1", "t"};
    /* A transaction's first message, B, has the LSN of its commit. I is an insert. */
    static const txf_statement peek = {
        "SELECT FROM pg_logical_slot_peek_binary_changes($1, NULL, 100000, 'proto_version', '1', "
        "  'publication_names', quote_ident($2)) GROUP BY xid::text "
        "HAVING bool_or(get_byte(data, 0) = ascii('I')) AND bool_or(CASE WHEN get_byte(data, 0) = ascii('B') "
        "  THEN ('x' || encode(substr(data, 2, 8), 'hex'))::bit(64)::bigint > $3 END) LIMIT 1",
        "ttt"};
    txf_rows rows;
    txf_error ignored;
    txf_bookmark bookmark = {};
    if (txf_db_query(db, &read, (txf_bytes[]){txf_bytes_of(flow)}, &rows, arena, &ignored) || rows.count == 0 ||
        txf_bookmark_parse(&bookmark, txf_cell(&rows, 0, 0), &ignored))
        return false;
    txf_position at = bookmark.checkpoint.position;
    if (at.major == 0 && at.minor < (uint64_t)txf_cell_integer(&rows, 0, 1))
        return true;
    txf_bytes arguments[] = {txf_bytes_of(slot), txf_bytes_of(publication),
                             txf_arena_integer(arena, (int64_t)at.major)};
    return publication && txf_db_query(db, &peek, arguments, &rows, arena, &ignored) == TXF_OK && rows.count;
}

txf_status txf_slot_drop(txf_db *db, const char *slot, txf_arena *arena, txf_error *error) {
    static const txf_statement drop = {"SELECT pg_drop_replication_slot($1)", "t"};
    return txf_db_query(db, &drop, (txf_bytes[]){txf_bytes_of(slot)}, NULL, arena, error);
}

txf_status txf_publication_drop(txf_db *db, const char *publication, txf_arena *arena, txf_error *error) {
    return db->ops->script(db, txf_arena_printf(arena, "DROP PUBLICATION %s", txf_pg_identifier(publication, arena)),
                           error);
}
