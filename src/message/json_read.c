#include "message/json.h"

#include "base/text.h"

static uint32_t read_code_unit(const char *digits) {
    uint32_t unit = 0;
    for (int i = 0; i < 4; i++)
        unit = unit << 4 | (uint32_t)txf_hex_digit(digits[i]);
    return unit;
}

static char *write_utf8(char *out, uint32_t code) {
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[trailing] | code >> 6 * trailing);
    while (trailing-- > 0)
        *out++ = (char)(0x80 | (code >> 6 * trailing & 0x3f));
    return out;
}

/* Half a surrogate pair gives bytes that are not UTF-8, so whatever needs text refuses it and nothing is replaced. */
static txf_bytes unescape(txf_bytes text, txf_arena *arena) {
    static const char escapes[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    char *start = txf_arena_take(arena, text.size);
    char *out = start;
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        if (*at != '\\') {
            *out++ = *at++;
        } else if (at[1] != 'u') {
            *out++ = meanings[strchr(escapes, at[1]) - escapes];
            at += 2;
        } else {
            uint32_t code = read_code_unit(at + 2);
            at += 6;
            if (code >> 10 == 0x36 && end - at >= 6 && at[0] == '\\' && at[1] == 'u' &&
                read_code_unit(at + 2) >> 10 == 0x37) {
                code = 0x10000 + ((code & 0x3ff) << 10 | (read_code_unit(at + 2) & 0x3ff));
                at += 6;
            }
            out = write_utf8(out, code);
        }
    }
    return txf_bytes_between(start, out);
}

txf_value txf_json_value(const txf_json *json, const txf_json_member *member, txf_arena *arena) {
    txf_bytes text = {json->text.data + member->value, member->value_size};
    switch (text.data[0]) {
    case '"':
        text = (txf_bytes){text.data + 1, text.size - 2};
        return (txf_value){TXF_STRING, member->value_escaped ? unescape(text, arena) : text};
    case '{':
        return (txf_value){TXF_OBJECT, text};
    case '[':
        return (txf_value){TXF_ARRAY, text};
    case 't':
    case 'f':
        return (txf_value){TXF_BOOLEAN, text};
    case 'n':
        return TXF_NULL_VALUE;
    default:
        return (txf_value){TXF_NUMBER, text};
    }
}

txf_bytes txf_json_name(const txf_json *json, const txf_json_member *member, txf_arena *arena) {
    txf_bytes name = {json->text.data + member->name, member->name_size};
    return member->name_escaped ? unescape(name, arena) : name;
}

const txf_json_member *txf_json_find(const txf_json *json, txf_selector selector, txf_arena *arena) {
    if (!selector.name.data) {
        bool within = selector.index >= 1 && (uint64_t)selector.index <= json->count;
        return within && txf_json_is_array(json) ? &json->members[selector.index - 1] : NULL;
    }
    if (!txf_json_is_object(json))
        return NULL;
    for (size_t i = json->count; i-- > 0;) {
        const txf_json_member *member = &json->members[i];
        if ((member->name_size == selector.name.size || member->name_escaped) &&
            txf_bytes_equal(txf_json_name(json, member, arena), selector.name))
            return member;
    }
    return NULL;
}

txf_value txf_json_get(const txf_json *json, const txf_selector *path, size_t depth, txf_arena *arena) {
    const txf_json_member *member = depth ? txf_json_find(json, path[0], arena) : &json->whole;
    if (!member)
        return TXF_MISSING_VALUE;
    txf_value value = txf_json_value(json, member, arena);
    if (depth <= 1)
        return value;
    if (!txf_value_is_container(value))
        return TXF_MISSING_VALUE;
    txf_json inner = txf_json_open(value, arena);
    return txf_json_get(&inner, path + 1, depth - 1, arena);
}
