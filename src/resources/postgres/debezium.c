#include "resources/postgres/debezium.h"

#include "resources/postgres/outbox_event.h"

#define CONTEXT "__debezium.context."
enum { CONTEXT_HEADERS = 4 };

static txf_status describe_column(txf_layout *layout, txf_slot *slot, size_t place, int converter, txf_arena *arena,
                                  txf_error *error) {
    const txf_column *column = &layout->relation.columns[place];
    TXF_RETURN_ON_ERROR(txf_debezium_schema(&layout->schemas[place], slot, column, arena, error));
    if (converter != TXF_CONVERT_BYTES || layout->schemas[place].type == TXF_CONNECT_BYTES)
        return TXF_OK;
    txf_error_set(error, TXF_STOP, "", "column \"%.*s\" is no bytea, so the converter `bytes` cannot write it",
                  TXF_SHOW(column->name));
    return txf_error_hint(error, "Name another under `debezium`.");
}

static txf_status describe_placed(txf_layout *layout, txf_slot *slot, txf_pairs placed, int converter, txf_arena *arena,
                                  txf_error *error) {
    for (size_t i = 0; i < placed.count; i++) {
        size_t place = txf_relation_find(&layout->relation, txf_bytes_of(placed.items[i].value));
        if (place < layout->relation.column_count)
            TXF_RETURN_ON_ERROR(describe_column(layout, slot, place, converter, arena, error));
        else if (!txf_slot_wal_config(slot)->debezium.ignore_missing)
            return txf_layout_lacks(slot, placed.items[i].value, error);
    }
    return TXF_OK;
}

txf_status txf_debezium_describe(txf_layout *layout, txf_slot *slot, txf_arena *arena, txf_error *error) {
    const txf_debezium_config *config = &txf_slot_wal_config(slot)->debezium;
    layout->schemas = txf_arena_zeroed(arena, layout->relation.column_count * sizeof *layout->schemas);
    TXF_RETURN_ON_ERROR(describe_column(layout, slot, layout->id, config->header, arena, error));
    TXF_RETURN_ON_ERROR(describe_column(layout, slot, layout->key, config->key, arena, error));
    TXF_RETURN_ON_ERROR(describe_column(layout, slot, layout->payload, config->value, arena, error));
    TXF_RETURN_ON_ERROR(describe_placed(layout, slot, config->headers, config->header, arena, error));
    return describe_placed(layout, slot, config->envelope, config->value, arena, error);
}

typedef struct shaper {
    const txf_slot *slot;
    const txf_debezium_config *config;
    const txf_event *event;
    txf_arena *arena;
    const txf_column *refused; /* The last whose value could not be converted. */
} shaper;

static txf_connect_datum datum_at(shaper *self, size_t place) {
    const txf_layout *layout = self->event->layout;
    const txf_column *column = &layout->relation.columns[place];
    txf_connect_datum datum = {&layout->schemas[place]};
    if (!txf_debezium_value(&datum.value.text, datum.schema, column, self->event->values[place], self->arena)) {
        self->refused = column;
        datum.value.text = TXF_NULL_BYTES;
    }
    return datum;
}

/* Its schema is NULL if there is no such column. */
static txf_connect_datum datum_named(shaper *self, const char *column) {
    const txf_relation *relation = &self->event->layout->relation;
    size_t place = txf_relation_find(relation, txf_bytes_of(column));
    return place < relation->column_count ? datum_at(self, place) : (txf_connect_datum){0};
}

static txf_header header_of(const shaper *self, const char *name, txf_connect_datum datum) {
    return (txf_header){txf_bytes_of(name),
                        txf_connect_convert(datum, (txf_converter)self->config->header, self->arena)};
}

static txf_headers make_headers(shaper *self) {
    const txf_debezium_config *config = self->config;
    const txf_pair context[CONTEXT_HEADERS] = {{CONTEXT "connectorLogicalName", config->connector},
                                               {CONTEXT "taskId", "0"},
                                               {CONTEXT "connectorName", "postgresql"},
                                               {CONTEXT "runId", self->slot->leased->owner}};
    txf_connect_schema string = {.type = TXF_CONNECT_STRING, .required = true};
    txf_header *headers = txf_arena_take(self->arena, (CONTEXT_HEADERS + 1 + config->headers.count) * sizeof *headers);
    size_t count = 0;
    for (size_t i = 0; config->context_headers && i < CONTEXT_HEADERS; i++)
        headers[count++] =
            header_of(self, context[i].name, (txf_connect_datum){&string, {txf_bytes_of(context[i].value)}});
    headers[count++] = header_of(self, "id", datum_at(self, self->event->layout->id));
    for (size_t i = 0; i < config->headers.count; i++) {
        txf_connect_datum datum = datum_named(self, config->headers.items[i].value);
        if (datum.schema)
            headers[count++] = header_of(self, config->headers.items[i].name, datum);
    }
    return (txf_headers){headers, count};
}

static txf_connect_datum wrap(shaper *self, txf_connect_datum payload) {
    const txf_debezium_config *config = self->config;
    const txf_outbox_table *table = &self->slot->table;
    txf_connect_schema *schema = txf_arena_take(self->arena, sizeof *schema);
    *schema = (txf_connect_schema){.type = TXF_CONNECT_STRUCT, .required = true};
    if (config->value == TXF_CONVERT_JSON_SCHEMA) {
        txf_bytes route = txf_event_field(self->event, self->slot, txf_bytes_of(config->route), self->arena).text;
        schema->name = txf_bytes_of(txf_arena_printf(self->arena, "%s.%s.%s.%.*s.Value", config->connector,
                                                     table->schema, table->name, TXF_SHOW(route)));
    }
    txf_connect_value *items = txf_arena_take(self->arena, (1 + config->envelope.count) * sizeof *items);
    items[txf_connect_add_field(schema, TXF_LITERAL("payload"), payload.schema, self->arena)->place] = payload.value;
    for (size_t i = 0; i < config->envelope.count; i++) {
        const txf_pair *placed = &config->envelope.items[i];
        txf_connect_datum datum = datum_named(self, placed->value);
        if (datum.schema)
            items[txf_connect_add_field(schema, txf_bytes_of(placed->name), datum.schema, self->arena)->place] =
                datum.value;
    }
    return (txf_connect_datum){schema, {TXF_LITERAL(""), items, txf_connect_field_count(schema)}};
}

/* By Java's trim(), for which every control character is a space. */
static bool is_blank(txf_connect_datum datum) {
    txf_bytes text = datum.value.text;
    if (datum.schema->type != TXF_CONNECT_STRING)
        return !text.data;
    while (text.size && (unsigned char)text.data[text.size - 1] <= ' ')
        text.size--;
    return text.size == 0;
}

static txf_bytes make_body(shaper *self) {
    const txf_debezium_config *config = self->config;
    const txf_layout *layout = self->event->layout;
    txf_connect_datum payload = datum_at(self, layout->payload);
    if (config->tombstones && is_blank(payload))
        return TXF_NULL_BYTES;
    if (config->expansion.wanted)
        txf_connect_expand(&payload, layout->relation.columns[layout->payload].name, config->expansion, self->arena);
    return txf_connect_convert(config->envelope.count ? wrap(self, payload) : payload, (txf_converter)config->value,
                               self->arena);
}

txf_status txf_debezium_shape(txf_message *message, const txf_slot *slot, txf_arena *arena, txf_error *error) {
    txf_event *event = message->native;
    shaper self = {slot, &txf_slot_wal_config(slot)->debezium, event, arena};
    message->key = txf_connect_convert(datum_at(&self, event->layout->key), (txf_converter)self.config->key, arena);
    message->raw = make_body(&self);
    event->headers = make_headers(&self);
    if (!self.refused)
        return TXF_OK;
    return txf_fail_coded(error, TXF_INVALID, "malformed", "cannot write the value of column \"%.*s\" as Debezium does",
                          TXF_SHOW(self.refused->name));
}
