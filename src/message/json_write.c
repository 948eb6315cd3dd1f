#include "message/json.h"

#include <inttypes.h>

#include "base/text.h"

static bool needs_escape(char c) {
    return (unsigned char)c < ' ' || c == '"' || c == '\\';
}

void txf_json_add_utf8(txf_buffer *out, txf_bytes text) {
    txf_buffer_add_char(out, '"');
    const char *end = text.data + text.size;
    for (const char *at = text.data; at < end;) {
        const char *plain = at;
        while (at < end && !needs_escape(*at))
            at++;
        txf_buffer_add(out, txf_bytes_between(plain, at));
        if (at == end)
            break;
        char c = *at++;
        if (c == '"' || c == '\\' || c == '\n')
            txf_buffer_add(out, (txf_bytes){(const char[]){'\\', (char)(c == '\n' ? 'n' : c)}, 2});
        else
            txf_buffer_printf(out, "\\u%04x", (unsigned)c);
    }
    txf_buffer_add_char(out, '"');
}

txf_status txf_json_add_string(txf_buffer *out, txf_bytes text, txf_error *error) {
    if (!txf_utf8_valid(text))
        return txf_fail_coded(error, TXF_INVALID, "malformed", "cannot put a string that is not UTF-8 into JSON");
    txf_json_add_utf8(out, text);
    return TXF_OK;
}

txf_status txf_json_add_member(txf_buffer *out, txf_bytes name, txf_value value, txf_error *error) {
    txf_buffer_add_text(out, out->data[out->size - 1] == '{' ? "" : ",");
    TXF_RETURN_ON_ERROR(txf_json_add_string(out, name, error));
    txf_buffer_add_char(out, ':');
    return txf_json_add_value(out, value, error);
}

txf_status txf_json_as_value(txf_bytes text, txf_arena *arena, txf_value *out, txf_error *error) {
    txf_json json;
    TXF_RETURN_ON_ERROR(txf_json_parse(&json, text, arena, error));
    *out = txf_json_get(&json, NULL, 0, arena);
    return TXF_OK;
}

txf_status txf_json_add_value(txf_buffer *out, txf_value value, txf_error *error) {
    if (value.kind == TXF_STRING)
        return txf_json_add_string(out, value.text, error);
    txf_buffer_add(out, txf_value_is_nil(value) ? TXF_LITERAL("null") : value.text);
    return TXF_OK;
}

static txf_bytes join(const txf_bytes *pieces, size_t count, txf_arena *arena) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].size;
    char *start = txf_arena_take(arena, size);
    char *at = start;
    for (size_t i = 0; i < count; at += pieces[i++].size)
        memcpy(at, pieces[i].data, pieces[i].size);
    return (txf_bytes){start, size};
}

static txf_bytes replace(txf_bytes text, size_t from, size_t to, txf_bytes with, txf_arena *arena) {
    return join((txf_bytes[]){{text.data, from}, with, {text.data + to, text.size - to}}, 3, arena);
}

/* Gives a string as it stands between JSON's quotes. Most need no change, and so no copy. */
static txf_status escape(txf_bytes *text, txf_arena *arena, txf_error *error) {
    size_t plain = 0;
    while (plain < text->size && (signed char)text->data[plain] > 0 && !needs_escape(text->data[plain]))
        plain++;
    if (plain == text->size)
        return TXF_OK;
    txf_buffer buffer = {0};
    TXF_RETURN_ON_ERROR(txf_json_add_string(&buffer, *text, error));
    txf_bytes quoted = txf_buffer_finish(&buffer, arena);
    *text = (txf_bytes){quoted.data + 1, quoted.size - 2};
    return TXF_OK;
}

static txf_status encode(txf_bytes *out, txf_value value, txf_arena *arena, txf_error *error) {
    *out = txf_value_is_nil(value) ? TXF_LITERAL("null") : value.text;
    if (value.kind == TXF_STRING) {
        TXF_RETURN_ON_ERROR(escape(out, arena, error));
        *out = join((txf_bytes[]){TXF_LITERAL("\""), *out, TXF_LITERAL("\"")}, 3, arena);
    }
    return TXF_OK;
}

static size_t start_of(const txf_json *json, const txf_json_member *member) {
    return txf_json_is_object(json) ? member->name - 1 : member->value;
}

static size_t end_of(const txf_json_member *member) {
    return (size_t)member->value + member->value_size;
}

/* Removes every member that the selector finds, or an earlier one of the same name would take its place. */
static txf_bytes remove_member(const txf_json *json, const txf_json_member *member, txf_selector selector,
                               txf_arena *arena) {
    txf_buffer out = {0};
    txf_buffer_add(&out, (txf_bytes){json->text.data, start_of(json, json->members)});
    bool first = true;
    for (const txf_json_member *each = json->members; each < json->members + json->count; each++) {
        if (each == member || (selector.name.data && txf_bytes_equal(txf_json_name(json, each, arena), selector.name)))
            continue;
        size_t from = first ? start_of(json, each) : end_of(each - 1);
        txf_buffer_add(&out, (txf_bytes){json->text.data + from, end_of(each) - from});
        first = false;
    }
    size_t tail = end_of(&json->members[json->count - 1]);
    txf_buffer_add(&out, (txf_bytes){json->text.data + tail, json->text.size - tail});
    return txf_buffer_finish(&out, arena);
}

static txf_status append_member(txf_bytes *out, const txf_json *json, txf_selector selector, txf_bytes value,
                                txf_arena *arena, txf_error *error) {
    size_t at = json->count ? end_of(&json->members[json->count - 1]) : (size_t)json->whole.value + 1;
    txf_bytes before = {json->text.data, at};
    txf_bytes after = {json->text.data + at, json->text.size - at};
    txf_bytes comma = {",", json->count > 0};
    if (!selector.name.data) {
        if (!txf_json_is_array(json) || selector.index != (int64_t)json->count + 1)
            return txf_fail(error, TXF_INVALID, "there is no place for element %" PRId64, selector.index);
        *out = join((txf_bytes[]){before, comma, value, after}, 4, arena);
        return TXF_OK;
    }
    if (!txf_json_is_object(json))
        return txf_fail(error, TXF_INVALID, "what should hold \"%.*s\" is not an object", TXF_SHOW(selector.name));
    TXF_RETURN_ON_ERROR(escape(&selector.name, arena, error));
    *out = join((txf_bytes[]){before, comma, TXF_LITERAL("\""), selector.name, TXF_LITERAL("\":"), value, after}, 7,
                arena);
    return TXF_OK;
}

static txf_status set_within(txf_bytes *out, const txf_json *json, const txf_json_member *member,
                             const txf_selector *path, size_t depth, txf_value value, txf_arena *arena,
                             txf_error *error) {
    txf_bytes text = member ? (txf_bytes){json->text.data + member->value, member->value_size} : TXF_NULL_BYTES;
    if (value.kind != TXF_MISSING && (!member || txf_bytes_is(text, "null")))
        text = path->name.data ? TXF_LITERAL("{}") : TXF_LITERAL("[]");
    txf_json inner;
    TXF_RETURN_ON_ERROR(txf_json_parse(&inner, text, arena, error));
    return txf_json_set(out, &inner, path, depth, value, arena, error);
}

txf_status txf_json_set(txf_bytes *out, const txf_json *json, const txf_selector *path, size_t depth, txf_value value,
                        txf_arena *arena, txf_error *error) {
    if (depth == 0)
        return encode(out, value, arena, error);
    const txf_json_member *member = txf_json_find(json, path[0], arena);
    if (value.kind == TXF_MISSING && (!member || depth == 1)) {
        *out = member ? remove_member(json, member, path[0], arena) : json->text;
        return TXF_OK;
    }
    txf_bytes text;
    TXF_RETURN_ON_ERROR(depth == 1 ? encode(&text, value, arena, error)
                                   : set_within(&text, json, member, path + 1, depth - 1, value, arena, error));
    if (!member)
        return append_member(out, json, path[0], text, arena, error);
    *out = replace(json->text, member->value, end_of(member), text, arena);
    return TXF_OK;
}
