#include "app/import/connector.h"

#include <ctype.h>

#include "base/text.h"

enum { MOST_OPTIONS = 1000 };

txf_status txf_connector_parse(txf_connector *connector, txf_bytes text, txf_error *error) {
    txf_arena *arena = &connector->arena;
    txf_json json;
    if (txf_json_parse(&json, text, arena, error))
        return txf_error_hint(error, "Give it the answer to GET /connectors/NAME/config.");
    txf_value name = txf_json_get(&json, &(txf_selector){TXF_LITERAL("name")}, 1, arena);
    txf_value config = txf_json_get(&json, &(txf_selector){TXF_LITERAL("config")}, 1, arena);
    if (config.kind == TXF_OBJECT)
        json = txf_json_open(config, arena);
    if (!txf_json_is_object(&json) || json.count > MOST_OPTIONS)
        return txf_fail(error, TXF_INVALID, "it must be a JSON object of at most %d options", MOST_OPTIONS);
    for (size_t i = 0; i < json.count; i++) {
        txf_value value = txf_json_value(&json, &json.members[i], arena);
        const char *key = txf_arena_text(arena, txf_json_name(&json, &json.members[i], arena));
        if (txf_value_is_container(value))
            return txf_fail(error, TXF_INVALID, "option \"%.200s\" must be a string", key);
        if (txf_trim(value.text).size)
            *TXF_APPEND(connector->options) = (txf_connector_option){key, txf_arena_text(arena, txf_trim(value.text))};
    }
    connector->name =
        txf_connector_take(connector, "", "name", name.kind == TXF_STRING ? txf_arena_text(arena, name.text) : NULL);
    return TXF_OK;
}

void txf_connector_free(txf_connector *connector) {
    free(connector->options.items);
    txf_buffer_free(&connector->warnings);
    txf_arena_free(&connector->arena);
}

const char *txf_connector_take(txf_connector *connector, const char *prefix, const char *name, const char *fallback) {
    size_t size = strlen(prefix);
    for (size_t i = 0; i < connector->options.count; i++) {
        txf_connector_option *option = &connector->options.items[i];
        if (strncmp(option->name, prefix, size) == 0 && strcmp(option->name + size, name) == 0) {
            option->taken = true;
            fallback = option->value;
        }
    }
    return fallback;
}

bool txf_connector_take_is(txf_connector *connector, const char *prefix, const char *name, const char *fallback,
                           const char *words) {
    char *value =
        txf_arena_text(&connector->arena, txf_bytes_of(txf_connector_take(connector, prefix, name, fallback)));
    for (char *at = value; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return txf_is_one_of(txf_bytes_of(value), words);
}

void txf_connector_take_all(txf_connector *connector, const char *prefix) {
    for (size_t i = 0; i < connector->options.count; i++)
        connector->options.items[i].taken |= strncmp(connector->options.items[i].name, prefix, strlen(prefix)) == 0;
}

void txf_connector_warn(txf_connector *connector, const char *prefix, const char *name, const char *why) {
    const char *line = txf_arena_printf(&connector->arena, "%.200s%.200s: %s", prefix, name, why);
    txf_add_printable(&connector->warnings, txf_bytes_of(line));
    txf_buffer_add_char(&connector->warnings, '\n');
}

void txf_connector_refuse(txf_connector *connector, const char *prefix, const char *name, const char *why) {
    txf_connector_warn(connector, prefix, name, why);
    connector->unfit = true;
}

const char *txf_connector_next(txf_connector *connector, const char **list, char separator) {
    if (!**list)
        return NULL;
    const char *end = strchrnul(*list, separator);
    txf_bytes item = txf_trim(txf_bytes_between(*list, end));
    *list = end + (*end != '\0');
    return txf_arena_text(&connector->arena, item);
}

static bool is_plain(txf_bytes text) {
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (!txf_is_name_part(c) && c != '$' && (i == 0 || !strchr(".-=,/{}", c)) &&
            (i == 0 || i + 1 == text.size || (c != ' ' && (c != ':' || text.data[i + 1] == ' '))))
            return false;
    }
    return text.size && !txf_equal_ignoring_case(text, TXF_LITERAL("null"));
}

static void add_scalar(txf_buffer *out, const char *text) {
    const unsigned char *at = (const unsigned char *)text;
    while (*at >= ' ' && *at < 0x7f && *at != '\'')
        at++;
    if (is_plain(txf_bytes_of(text)))
        txf_buffer_add_text(out, text);
    else if (!*at)
        txf_buffer_printf(out, "'%s'", text);
    else
        txf_json_add_utf8(out, txf_bytes_of(text));
}

void txf_add_yaml(txf_buffer *out, int indent, const char *key, const char *text) {
    txf_buffer_printf(out, "%*s", indent, "");
    add_scalar(out, key);
    txf_buffer_add_text(out, text ? ": " : ":");
    if (text)
        add_scalar(out, text);
    txf_buffer_add_char(out, '\n');
}
