/* The event router's options and the converters: what each record holds, and where it goes. */
#include "app/import/connector.h"

#include "base/map.h"
#include "base/text.h"

#define PLACEMENT "table.fields.additional.placement"
#define LUA_KEYWORDS                                                                                                   \
    "and break do else elseif end false for function goto if in local nil not or repeat return then true until while"

static const char *take(txf_connector *connector, const char *name, const char *fallback) {
    return txf_connector_take(connector, connector->router, name, fallback);
}

static bool take_is(txf_connector *connector, const char *name, const char *fallback, const char *words) {
    return txf_connector_take_is(connector, connector->router, name, fallback, words);
}

static const char *meta_field(txf_connector *connector, const char *column) {
    const char *end = column;
    while (txf_is_name_part(*end))
        end++;
    if (!*end && txf_is_name_start(*column) && !txf_is_one_of(txf_bytes_of(column), LUA_KEYWORDS))
        return txf_arena_printf(&connector->arena, "meta.%s", column);
    return txf_arena_printf(&connector->arena, "meta[%s]", txf_lua_string(column, &connector->arena));
}

/* `part` is key, value or header. */
static const char *take_converter(txf_connector *connector, const char *part) {
    const char *option = txf_arena_printf(&connector->arena, "%s.converter", part);
    const char *class = txf_connector_take(connector, option, "", NULL);
    if (!class && strcmp(part, "header") == 0)
        return "string";
    if (!class)
        txf_connector_warn(connector, "", option,
                           "not set, so the worker's applied. JSON with schemas is assumed; if the worker had another, "
                           "add it to the connector's options and import again");
    const char *point = class ? strrchr(class, '.') : NULL;
    txf_bytes name = txf_bytes_of(!class ? "Json" : point ? point + 1 : class);
    if (txf_is_one_of(name, "JsonConverter Json") && (!point || strstr(class, "org.apache.kafka.") == class))
        return txf_connector_take_is(connector, option, ".schemas.enable", "true", "true") ? "json-with-schema"
                                                                                           : "json";
    txf_connector_take(connector, option, ".schemas.enable", NULL);
    if (txf_is_one_of(name, "StringConverter String SimpleHeaderConverter"))
        return "string";
    txf_connector_take_all(connector, txf_arena_printf(&connector->arena, "%s.", option));
    if (txf_is_one_of(name, "ByteArrayConverter ByteArray BinaryDataConverter ByteBufferConverter"))
        return "bytes";
    txf_connector_refuse(connector, "", option, "not honoured; txflow has the String, JSON and byte-array converters");
    return "string";
}

static void add_columns(txf_connector *connector, txf_buffer *input) {
    txf_add_yaml(input, 6, "columns", NULL);
    txf_add_yaml(input, 8, "id", take(connector, "table.field.event.id", "id"));
    txf_add_yaml(input, 8, "key", take(connector, "table.field.event.key", "aggregateid"));
    txf_add_yaml(input, 8, "payload", take(connector, "table.field.event.payload", "payload"));
}

static void add_expansion(txf_connector *connector, txf_buffer *input) {
    bool nulls = take_is(connector, "table.json.payload.null.behavior", "ignore", "optional_bytes");
    bool arrays = take_is(connector, "table.json.payload.empty.array.behavior", "ignore", "optional_string");
    if (!take_is(connector, "table.expand.json.payload", "false", "true"))
        return;
    txf_add_yaml(input, 8, "expand", nulls || arrays ? NULL : "true");
    if (nulls)
        txf_add_yaml(input, 10, "keep_nulls", "true");
    if (arrays)
        txf_add_yaml(input, 10, "keep_empty_arrays", "true");
}

/* Writes the entries that have this placement, and gives the last one's column, or NULL. `out` may be NULL. */
static const char *add_placed(txf_connector *connector, const char *placement, const char *key, txf_buffer *out) {
    const char *list = take(connector, PLACEMENT, "");
    const char *last = NULL;
    txf_map names = {0};
    for (const char *entry; (entry = txf_connector_next(connector, &list, ','));) {
        const char *column = txf_connector_next(connector, &entry, ':');
        const char *place = txf_connector_next(connector, &entry, ':');
        const char *name = txf_connector_next(connector, &entry, ':');
        if (!column || !place || !txf_equal_ignoring_case(txf_bytes_of(place), txf_bytes_of(placement)))
            continue;
        if (out && !last)
            txf_add_yaml(out, 8, key, NULL);
        last = column;
        if (out && txf_map_put(&names, txf_bytes_of(name ? name : column), connector))
            txf_add_yaml(out, 10, name ? name : column, column);
        else if (out)
            txf_connector_warn(connector, connector->router, PLACEMENT, "a name is used twice; only the first counts");
    }
    txf_map_free(&names);
    return last;
}

static void check_placements(txf_connector *connector) {
    const char *list = take(connector, PLACEMENT, "");
    for (const char *entry; (entry = txf_connector_next(connector, &list, ','));) {
        const char *place = strchr(entry, ':');
        if (*entry && (!place || !(strcasestr(place, "header") || strcasestr(place, "envelope") ||
                                   strcasestr(place, "partition"))))
            txf_connector_refuse(connector, connector->router, PLACEMENT, "an entry is not COLUMN:PLACEMENT[:NAME]");
    }
}

static void add_format(txf_connector *connector, const char *route, const char *timestamp, txf_buffer *input) {
    txf_add_yaml(input, 6, "debezium", NULL);
    txf_add_yaml(input, 8, "key", take_converter(connector, "key"));
    const char *value = take_converter(connector, "value");
    const char *header = take_converter(connector, "header");
    txf_add_yaml(input, 8, "value", value);
    if (strcmp(header, "string") != 0)
        txf_add_yaml(input, 8, "header", header);
    add_expansion(connector, input);
    if (take_is(connector, "route.tombstone.on.empty.payload", "false", "true"))
        txf_add_yaml(input, 8, "tombstones", "true");
    check_placements(connector);
    add_placed(connector, "header", "headers", input);
    bool names_envelope =
        add_placed(connector, "envelope", "envelope", input) && strcmp(value, "json-with-schema") == 0;
    if (take(connector, "table.field.event.schema.version", NULL) && names_envelope)
        txf_connector_warn(connector, connector->router, "table.field.event.schema.version",
                           "not honoured; the envelope's schema has no version");
    if (names_envelope)
        txf_add_yaml(input, 8, "route", route);
    if (take_is(connector, "table.field.additional.missing", "error", "ignore") +
        take_is(connector, "table.fields.additional.error.on.missing", "true", "false"))
        txf_add_yaml(input, 8, "ignore_missing", "true");
    if (timestamp)
        txf_add_yaml(input, 8, "timestamp", timestamp);
    const char *server = txf_import_server_name(connector);
    if (server)
        txf_add_yaml(input, 8, "connector", server);
    if (txf_connector_take_is(connector, "", "extended.headers.enabled", "true", "true"))
        txf_buffer_add_text(input, "        context_headers: true  # Debezium has sent these since 3.2.\n");
}

static void add_step_key(txf_buffer *steps, bool first, const char *key, const char *text) {
    txf_buffer_add_text(steps, first ? "      - " : "        ");
    txf_add_yaml(steps, 0, key, text);
}

void txf_import_records(txf_connector *connector, txf_buffer *input, txf_buffer *steps) {
    const char *route = take(connector, "route.by.field", "aggregatetype");
    const char *timestamp = take(connector, "table.field.event.timestamp", NULL);
    add_columns(connector, input);
    add_format(connector, route, timestamp, input);

    const char *column = meta_field(connector, route);
    const char *topic = txf_import_route(column, take(connector, "route.topic.regex", "(?<routedByValue>.*)"),
                                         take(connector, "route.topic.replacement", "outbox.event.${routedByValue}"),
                                         &connector->arena);
    if (!topic) {
        txf_connector_refuse(connector, connector->router, "route.topic.regex",
                             "not honoured, with route.topic.replacement; write the send step's topic by hand");
        topic = txf_arena_printf(&connector->arena, "{{ %s }}", column);
    }
    if (connector->unfit)
        add_step_key(steps, true, "throw",
                     "the records would differ from those of Debezium. Deal with the warnings at the top of the flow "
                     "file, and remove this step");
    add_step_key(steps, true, "send", topic);
    const char *partition = add_placed(connector, "partition", NULL, NULL);
    if (partition)
        add_step_key(steps, false, "partition", meta_field(connector, partition));
    if (timestamp)
        add_step_key(steps, false, "timestamp", meta_field(connector, timestamp));
}
