#include "resources/amqp/scalar.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "base/host.h"
#include "base/text.h"

#define OTHER_TYPE "encoded" /* Its text is the encoding, in hexadecimal. */
enum { UUID_SIZE = 16, LONGEST_NUMBER = 40 };

static const struct {
    const char *name;
    txf_amqp_code code;
    bool is_signed;
} types[] = {
    {"boolean", TXF_AMQP_BOOLEAN}, {"byte", TXF_AMQP_BYTE, true}, {"short", TXF_AMQP_SHORT, true},
    {"int", TXF_AMQP_INT, true},   {"long", TXF_AMQP_LONG, true}, {"timestamp", TXF_AMQP_TIMESTAMP, true},
    {"ubyte", TXF_AMQP_UBYTE},     {"ushort", TXF_AMQP_USHORT},   {"uint", TXF_AMQP_UINT},
    {"ulong", TXF_AMQP_ULONG},     {"float", TXF_AMQP_FLOAT},     {"double", TXF_AMQP_DOUBLE},
    {"uuid", TXF_AMQP_UUID},       {"binary", TXF_AMQP_BINARY},   {"symbol", TXF_AMQP_SYMBOL},
};

static const struct {
    const char *prefix;
    txf_amqp_code code;
} id_types[] = {
    {"ID:AMQP_BINARY:", TXF_AMQP_BINARY}, {"ID:AMQP_UUID:", TXF_AMQP_UUID}, {"ID:AMQP_ULONG:", TXF_AMQP_ULONG}};

typedef union real {
    float single;
    uint32_t single_bits;
    double full;
    uint64_t bits;
} real;

static txf_bytes to_hex(txf_bytes bytes, txf_arena *arena) {
    txf_buffer hex = {0};
    txf_add_hex(&hex, bytes);
    return txf_buffer_finish(&hex, arena);
}

/* With the fewest digits that give the same number back. */
static txf_bytes real_to_text(txf_amqp_value value, txf_arena *arena) {
    bool single = value.code == TXF_AMQP_FLOAT;
    double number = single ? (real){.single_bits = (uint32_t)value.number}.single : (real){.bits = value.number}.full;
    locale_t earlier = txf_use_plain_numbers();
    const char *text;
    int digits = single ? 6 : 15;
    do
        text = txf_arena_printf(arena, "%.*g", digits, number);
    while ((single ? strtof(text, NULL) : strtod(text, NULL)) != number && ++digits <= 17);
    txf_restore_locale(earlier);
    return txf_bytes_of(text);
}

txf_bytes txf_amqp_to_text(txf_amqp_value value, const char **type, txf_arena *arena) {
    *type = NULL;
    if (value.code == TXF_AMQP_STRING || value.code == TXF_AMQP_NULL)
        return value.data;
    size_t i = 0;
    while (i < TXF_COUNT(types) && types[i].code != value.code)
        i++;
    *type = i < TXF_COUNT(types) ? types[i].name : OTHER_TYPE;
    if (i == TXF_COUNT(types))
        return to_hex(value.whole, arena);
    switch (value.code) {
    case TXF_AMQP_BINARY:
    case TXF_AMQP_SYMBOL:
        return value.data;
    case TXF_AMQP_BOOLEAN:
        return txf_bytes_of(value.number ? "true" : "false");
    case TXF_AMQP_FLOAT:
    case TXF_AMQP_DOUBLE:
        return real_to_text(value, arena);
    case TXF_AMQP_UUID:
        const char *hex = to_hex(value.data, arena).data;
        return txf_bytes_of(
            txf_arena_printf(arena, "%.8s-%.4s-%.4s-%.4s-%s", hex, hex + 8, hex + 12, hex + 16, hex + 20));
    default:
        return types[i].is_signed ? txf_arena_integer(arena, (int64_t)value.number)
                                  : txf_bytes_of(txf_arena_printf(arena, "%" PRIu64, value.number));
    }
}

static bool parse_number(txf_bytes text, txf_amqp_code code, bool is_signed, uint64_t *bits) {
    char digits[LONGEST_NUMBER + 1] = {0};
    char *end = digits;
    if (text.size == 0 || text.size > LONGEST_NUMBER)
        return false;
    memcpy(digits, text.data, text.size);
    if (code == TXF_AMQP_FLOAT || code == TXF_AMQP_DOUBLE) {
        locale_t earlier = txf_use_plain_numbers();
        *bits = code == TXF_AMQP_FLOAT ? (real){.single = strtof(digits, &end)}.single_bits
                                       : (real){.full = strtod(digits, &end)}.bits;
        txf_restore_locale(earlier);
        return end == digits + text.size;
    }
    errno = 0;
    *bits = is_signed ? (uint64_t)strtoll(digits, &end, 10) : strtoull(digits, &end, 10);
    uint64_t most = UINT64_MAX >> (64 - 8 * txf_amqp_width(code) + is_signed);
    bool negative = is_signed && (int64_t)*bits < 0;
    return end == digits + text.size && !errno && (negative ? ~*bits : *bits) <= most &&
           (negative || txf_is_digit(digits[0]));
}

/* Skips hyphens. */
static bool parse_hex(txf_bytes text, txf_buffer *out) {
    for (size_t i = 0; i < text.size; i += 2) {
        i += text.data[i] == '-';
        if (i + 1 >= text.size || txf_hex_digit(text.data[i]) < 0 || txf_hex_digit(text.data[i + 1]) < 0)
            return false;
        txf_buffer_add_char(out, (char)(txf_hex_digit(text.data[i]) * 16 + txf_hex_digit(text.data[i + 1])));
    }
    return true;
}

/* `code` is 0 for a whole encoding. */
static bool add_from_hex(txf_buffer *out, txf_amqp_code code, txf_bytes text) {
    txf_buffer bytes = {0};
    bool fits = parse_hex(text, &bytes) && (code != TXF_AMQP_UUID || bytes.size == UUID_SIZE);
    txf_reader reader = {.rest = txf_buffer_bytes(&bytes)};
    fits &= code || (bytes.size && txf_amqp_read(&reader).whole.size == bytes.size && !reader.overrun);
    if (fits && code == TXF_AMQP_UUID)
        txf_buffer_add_char(out, (char)code);
    if (fits && code == TXF_AMQP_BINARY)
        txf_amqp_add_bytes(out, code, txf_buffer_bytes(&bytes));
    else if (fits)
        txf_buffer_add(out, txf_buffer_bytes(&bytes));
    txf_buffer_free(&bytes);
    return fits;
}

static bool add_as(txf_buffer *out, txf_amqp_code code, bool is_signed, txf_bytes text) {
    if (code == TXF_AMQP_UUID)
        return add_from_hex(out, code, text);
    if (code == TXF_AMQP_BINARY || code == TXF_AMQP_SYMBOL) {
        txf_amqp_add_bytes(out, code, text);
        return true;
    }
    uint64_t bits = txf_bytes_is(text, "true");
    bool fits =
        code == TXF_AMQP_BOOLEAN ? txf_is_one_of(text, "true false") : parse_number(text, code, is_signed, &bits);
    if (fits)
        txf_amqp_add_number(out, code, bits);
    return fits;
}

void txf_amqp_add_typed(txf_buffer *out, txf_bytes type, txf_bytes text) {
    for (size_t i = 0; i < TXF_COUNT(types) && type.size && text.data; i++)
        if (txf_bytes_is(type, types[i].name) && add_as(out, types[i].code, types[i].is_signed, text))
            return;
    if (!txf_bytes_is(type, OTHER_TYPE) || !add_from_hex(out, 0, text))
        txf_amqp_add_bytes(out, txf_utf8_valid(text) ? TXF_AMQP_STRING : TXF_AMQP_BINARY, text);
}

txf_bytes txf_amqp_id_to_text(txf_amqp_value id, txf_arena *arena) {
    const char *type;
    txf_bytes text = id.code == TXF_AMQP_BINARY ? to_hex(id.data, arena) : txf_amqp_to_text(id, &type, arena);
    for (size_t i = 0; i < TXF_COUNT(id_types); i++) {
        if (id_types[i].code != id.code)
            continue;
        char *named = txf_arena_printf(arena, "%s%.*s", id_types[i].prefix, (int)text.size, text.data);
        for (char *at = named; *at && id.code == TXF_AMQP_BINARY; at++)
            *at = (char)toupper(*at);
        return txf_bytes_of(named);
    }
    return text;
}

void txf_amqp_add_id(txf_buffer *out, txf_bytes text, bool only_string_or_binary) {
    for (size_t i = 0; i < (only_string_or_binary ? 1 : TXF_COUNT(id_types)); i++) {
        txf_bytes prefix = txf_bytes_of(id_types[i].prefix);
        if (!txf_bytes_start_with(text, prefix))
            continue;
        txf_bytes rest = {text.data + prefix.size, text.size - prefix.size};
        txf_amqp_code code = id_types[i].code;
        if (code == TXF_AMQP_BINARY ? add_from_hex(out, code, rest) : add_as(out, code, false, rest))
            return;
    }
    txf_amqp_add_typed(out, TXF_NULL_BYTES, text);
}
