/* Columns are found by name in every relation message, so the table can change while its rows wait in the WAL. */
#include "resources/postgres/outbox_event.h"

enum { FIRST_USER_TYPE = 10000 };

const txf_layout *txf_layouts_find(const txf_layouts *layouts, uint32_t relation) {
    const txf_layout *layout = layouts->newest;
    while (layout && layout->relation.id != relation)
        layout = layout->older;
    return layout;
}

/* The snapshot's relation is 0. A partition's rows come under its own id unless published via the root. */
static txf_status is_ours(txf_slot *slot, const txf_relation *relation, bool *out, txf_error *error) {
    static const txf_statement is_part = {"SELECT FROM pg_partition_ancestors($1::oid) WHERE relid = $2::oid", "tt"};
    const txf_outbox_table *table = &slot->table;
    *out = relation->id == 0 || relation->id == table->id ||
           (txf_bytes_is(relation->schema, table->schema) && txf_bytes_is(relation->name, table->name));
    if (*out || !table->partitioned)
        return TXF_OK;
    txf_rows rows;
    txf_arena *arena = &slot->leased->scratch;
    txf_bytes arguments[] = {txf_arena_integer(arena, relation->id), txf_arena_integer(arena, table->id)};
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &is_part, arguments, &rows, error));
    *out = rows.count > 0;
    return TXF_OK;
}

/* A domain is read as the type that it stands on. */
static txf_status resolve_domain(txf_slot *slot, txf_column *column, txf_error *error) {
    static const txf_statement base = {
        "WITH RECURSIVE base (id, modifier, depth) AS (SELECT $1::oid, $2::integer, 0 UNION ALL "
        "  SELECT typbasetype, greatest(typtypmod, modifier), depth + 1 FROM pg_type JOIN base ON oid = id "
        "  WHERE typtype = 'd') SELECT id, modifier FROM base ORDER BY depth DESC LIMIT 1",
        "tt"};
    txf_rows rows;
    txf_arena *arena = &slot->leased->scratch;
    txf_bytes arguments[] = {txf_arena_integer(arena, column->type), txf_arena_integer(arena, column->modifier)};
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &base, arguments, &rows, error));
    column->type = (uint32_t)txf_cell_integer(&rows, 0, 0);
    column->modifier = (int32_t)txf_cell_integer(&rows, 0, 1);
    return TXF_OK;
}

txf_status txf_layout_lacks(const txf_slot *slot, const char *column, txf_error *error) {
    txf_error_set(error, TXF_STOP, "", "table \"%s\" had no column \"%s\" when the next row was written",
                  slot->spec.name, column);
    return txf_error_hint(error, "Name the columns that it had then in the flow's input, and start the flow again.");
}

static txf_status find_columns(txf_layout *layout, const txf_slot *slot, txf_error *error) {
    const txf_outbox_config *config = txf_slot_config(slot);
    const char *names[] = {config->id, config->key, config->payload};
    size_t *places[] = {&layout->id, &layout->key, &layout->payload};
    for (size_t i = 0; i < TXF_COUNT(names); i++) {
        *places[i] = txf_relation_find(&layout->relation, txf_bytes_of(names[i]));
        if (*places[i] == layout->relation.column_count)
            return txf_layout_lacks(slot, names[i], error);
    }
    return TXF_OK;
}

txf_status txf_layouts_learn(txf_layouts *layouts, txf_slot *slot, txf_bytes message, txf_error *error) {
    txf_relation relation;
    if (!txf_pgoutput_relation(&relation, message, &slot->leased->scratch))
        return txf_wal_malformed(slot, error);
    const txf_layout *known = txf_layouts_find(layouts, relation.id);
    if (known && txf_bytes_equal(known->message, message))
        return TXF_OK;
    bool ours = known != NULL;
    if (!ours)
        TXF_RETURN_ON_ERROR(is_ours(slot, &relation, &ours, error));
    if (!ours)
        return TXF_OK;

    txf_layout *learnt = txf_arena_take(&layouts->arena, sizeof *learnt);
    *learnt = (txf_layout){.older = layouts->newest, .message = txf_arena_copy(&layouts->arena, message)};
    txf_pgoutput_relation(&learnt->relation, learnt->message, &layouts->arena);
    for (size_t i = 0; i < learnt->relation.column_count; i++)
        if (learnt->relation.columns[i].type >= FIRST_USER_TYPE)
            TXF_RETURN_ON_ERROR(resolve_domain(slot, &learnt->relation.columns[i], error));
    txf_status status = find_columns(learnt, slot, error);
    if (status == TXF_OK && txf_slot_wal_config(slot)->debezium.wanted)
        status = txf_debezium_describe(learnt, slot, &layouts->arena, error);
    if (status != TXF_OK && status != TXF_STOP)
        return status;
    if (status == TXF_STOP) /* It matters only if a row comes that has not been handled. */
        learnt->flaw = txf_arena_clone(&layouts->arena, error, sizeof *error);
    layouts->newest = learnt;
    return TXF_OK;
}
