#include "resources/postgres/outbox_event.h"

txf_status txf_wal_malformed(const txf_slot *slot, txf_error *error) {
    return txf_fail(error, TXF_OUTAGE, "could not decode a change from replication slot \"%s\"", slot->name);
}

txf_status txf_event_of_row(txf_message *out, const txf_slot *slot, const txf_layout *layout, txf_bytes tuple,
                            txf_arena *arena, txf_error *error) {
    const txf_column *columns = layout->relation.columns;
    txf_event *event = txf_arena_take(arena, sizeof *event + layout->relation.column_count * sizeof(txf_bytes));
    *event = (txf_event){.layout = layout};
    *out = (txf_message){.native = event};
    if (!txf_pgoutput_tuple(event->values, layout->relation.column_count, tuple))
        return txf_wal_malformed(slot, error);
    if (layout->id < layout->relation.column_count)
        event->id = event->values[layout->id];
    if (layout->flaw)
        return TXF_OK;
    if (layout->schemas) {
        if (txf_debezium_shape(out, slot, arena, error))
            event->flaw = txf_arena_clone(arena, error, sizeof *error);
        return TXF_OK;
    }
    out->key = txf_column_bytes(&columns[layout->key], event->values[layout->key], arena);
    out->raw = txf_column_bytes(&columns[layout->payload], event->values[layout->payload], arena);
    return TXF_OK;
}

static txf_value member(const txf_json *content, txf_bytes name, txf_arena *arena) {
    return txf_json_get(content, &(txf_selector){.name = name}, 1, arena);
}

static txf_status parse_content(txf_json *out, const txf_event *event, const txf_slot *slot, txf_arena *arena,
                                txf_error *error) {
    const txf_wal_config *config = txf_slot_wal_config(slot);
    if (txf_json_parse(out, event->values[0], arena, error))
        return txf_error_prefix(error, "the logical message with the prefix \"%s\"", config->messages);
    if (!txf_json_is_object(out) || member(out, txf_bytes_of(config->outbox.payload), arena).kind == TXF_MISSING)
        return txf_fail_coded(error, TXF_INVALID, "missing-field",
                              "the logical message with the prefix \"%s\" is not an object with a member \"%s\"",
                              config->messages, config->outbox.payload);
    return TXF_OK;
}

/* Content that cannot be read stays whole, for the dead letter. */
void txf_event_of_content(txf_message *out, const txf_slot *slot, txf_bytes content, txf_arena *arena) {
    const txf_outbox_config *config = txf_slot_config(slot);
    txf_event *event = txf_arena_zeroed(arena, sizeof *event + sizeof(txf_bytes));
    event->values[0] = content;
    *out = (txf_message){.raw = content, .native = event};
    txf_json json;
    txf_error error;
    if (parse_content(&json, event, slot, arena, &error)) {
        event->flaw = txf_arena_clone(arena, &error, sizeof error);
        return;
    }
    event->id = member(&json, txf_bytes_of(config->id), arena).text;
    out->key = member(&json, txf_bytes_of(config->key), arena).text;
    out->raw = member(&json, txf_bytes_of(config->payload), arena).text;
}

txf_headers txf_outbox_event_headers(const txf_event *event, txf_arena *arena) {
    if (event->headers.count)
        return event->headers;
    txf_header id = {TXF_LITERAL("id"), event->id};
    return (txf_headers){txf_arena_clone(arena, &id, sizeof id), 1};
}

txf_value txf_event_field(const txf_event *event, const txf_slot *slot, txf_bytes name, txf_arena *arena) {
    if (txf_bytes_is(name, "id"))
        name = txf_bytes_of(txf_slot_config(slot)->id);
    if (!event->layout) {
        txf_json json;
        txf_error error;
        return parse_content(&json, event, slot, arena, &error) ? TXF_MISSING_VALUE : member(&json, name, arena);
    }
    const txf_relation *relation = &event->layout->relation;
    size_t place = txf_relation_find(relation, name);
    if (place == relation->column_count)
        return TXF_MISSING_VALUE;
    const char *timestamp = txf_slot_wal_config(slot)->debezium.timestamp;
    if (timestamp && txf_bytes_is(name, timestamp))
        return txf_debezium_milliseconds(event->values[place], arena);
    return txf_column_value(&relation->columns[place], event->values[place], arena);
}
