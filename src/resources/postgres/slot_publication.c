/* The server raises nothing for rows that are not published, so txflow keeps checking that they all are. */
#include "resources/postgres/slot.h"

enum { FIRST_VERSION_WITH_MESSAGES = 140000 };

/* Any change to the publication, or to the table's entry in it, changes the membership, even if it was undone. */
static const txf_statement published = {
    "WITH present AS (SELECT concat(p.oid, '/', p.xmin, '/', "
    "    (SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = outbox)) AS id "
    "  FROM pg_publication p JOIN pg_publication_tables USING (pubname), "
    "    to_regclass(format('%I.%I', $2::text, $3::text)) outbox "
    "  WHERE pubname = $1 AND pubinsert AND schemaname = $2 AND tablename = $3), "
    "noted AS (UPDATE txflow_slot SET membership = id FROM present "
    "  WHERE flow = $4 AND membership IS NULL AND start_lsn IS NOT NULL) "
    "SELECT (SELECT count(*) FROM txflow_slot WHERE flow = $4 AND membership <> id) FROM present",
    "tttt"};

static txf_status check_parts(txf_slot *slot, txf_error *error) {
    static const txf_statement unseen = {
        "WITH RECURSIVE part (id) AS (SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN part ON inhparent = "
        "id) "
        "SELECT oid::regclass, relispartition::integer FROM part JOIN pg_class ON oid = id WHERE id <> $1 "
        "AND relkind <> 'p' AND (NOT relispartition OR relpersistence <> 'p' OR relkind = 'f') LIMIT 1",
        "t"};
    txf_rows rows;
    txf_bytes table = txf_arena_integer(&slot->leased->scratch, slot->table.id);
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &unseen, &table, &rows, error));
    if (rows.count == 0)
        return TXF_OK;
    txf_error_set(error, TXF_STOP, "", "cannot read the rows of \"%s\" that go to table %s: it is %s", slot->spec.name,
                  txf_cell(&rows, 0, 0).data,
                  txf_cell_integer(&rows, 0, 1) ? "unlogged or foreign" : "a child, and not a partition");
    return txf_error_hint(error,
                          "Make it an ordinary partition, and insert the rows that it has into the outbox again.");
}

txf_status txf_slot_check_publication(txf_slot *slot, txf_error *error) {
    txf_rows rows;
    txf_bytes arguments[] = {txf_bytes_of(slot->publication), txf_bytes_of(slot->table.schema),
                             txf_bytes_of(slot->table.name), txf_bytes_of(slot->spec.flow)};
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &published, arguments, &rows, error));
    if (rows.count && txf_cell_integer(&rows, 0, 0) == 0)
        return check_parts(slot, error);
    if (rows.count)
        txf_error_set(error, TXF_STOP, "",
                      "publication \"%s\" has been changed, so it may have missed inserts into table \"%s\"",
                      slot->publication, slot->spec.name);
    else
        txf_error_set(error, TXF_STOP, "", "publication \"%s\" does not publish the inserts into table \"%s\"",
                      slot->publication, slot->spec.name);
    return txf_error_hint(
        error, "%sRows that were not published are not in the stream. " TXF_START_OVER,
        !rows.count && slot->table.partitioned ? "For a partitioned table it needs publish_via_partition_root. " : "");
}

/* With updates and deletes published, they would fail on a table that has no replica identity. */
const char *txf_slot_publication_sql(const txf_slot *slot, const char *table, txf_arena *arena) {
    return txf_arena_printf(arena,
                            "CREATE PUBLICATION %s FOR TABLE %s WITH (publish = 'insert', publish_via_partition_root)",
                            txf_pg_identifier(slot->publication, arena), table);
}

/* The publication must be older than the slot, or the server fails at that place in the WAL or drops rows. */
txf_status txf_slot_publish(txf_slot *slot, txf_error *error) {
    static const txf_statement exists = {"SELECT FROM pg_publication WHERE pubname = $1", "t"};
    txf_arena *arena = &slot->leased->scratch;
    txf_rows rows;
    TXF_RETURN_ON_ERROR(
        txf_lease_query(slot->leased, &exists, (txf_bytes[]){txf_bytes_of(slot->publication)}, &rows, error));
    if (rows.count)
        return txf_slot_check_publication(slot, error);
    TXF_RETURN_ON_ERROR(check_parts(slot, error));
    if (txf_pg_exec(txf_slot_control(slot), NULL, error, "%s",
                    txf_slot_publication_sql(slot, txf_outbox_table_sql(&slot->table, arena), arena)))
        return txf_error_prefix(error, "could not create publication \"%s\"", slot->publication);
    return TXF_OK;
}

/* Messages are asked for even if none is wanted, so that a position means the same under every flow file. */
const char *txf_slot_plugin_options(const txf_slot *slot, bool in_sql) {
    txf_arena *arena = &slot->leased->scratch;
    const char *names = txf_pg_literal(txf_pg_identifier(slot->publication, arena), arena); /* A list, in a string. */
    bool messages = PQserverVersion(txf_slot_control(slot)->conn) >= FIRST_VERSION_WITH_MESSAGES ||
                    txf_slot_wal_config(slot)->messages;
    if (in_sql)
        return txf_arena_printf(arena, "'proto_version', '1', 'publication_names', %s%s", names,
                                messages ? ", 'messages', 'true'" : "");
    return txf_arena_printf(arena, "proto_version '1', publication_names %s%s", names,
                            messages ? ", messages 'true'" : "");
}
