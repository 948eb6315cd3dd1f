#include "message/connect.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

static const txf_connect_schema string_schema = {.type = TXF_CONNECT_STRING};

txf_connect_field *txf_connect_add_field(txf_connect_schema *owner, txf_bytes name, txf_connect_schema *schema,
                                         txf_arena *arena) {
    txf_connect_field *field = txf_arena_take(arena, sizeof *field);
    *field = (txf_connect_field){.name = name, .schema = schema, .place = txf_connect_field_count(owner)};
    *(owner->last ? &owner->last->next : &owner->first) = field;
    return owner->last = field;
}

static double read_real(const char *text, txf_connect_type type) {
    return type == TXF_CONNECT_FLOAT ? strtof(text, NULL) : strtod(text, NULL);
}

txf_bytes txf_connect_real(txf_bytes number, txf_connect_type type, txf_arena *arena) {
    double real = read_real(txf_arena_text(arena, number), type);
    double size = fabs(real);
    if (!isfinite(real))
        return txf_bytes_of(isnan(real) ? "NaN" : real < 0 ? "-Infinity" : "Infinity");
    bool single = type == TXF_CONNECT_FLOAT;
    char text[32];
    int precision = size < (single ? FLT_MIN : DBL_MIN) ? 1 : (single ? FLT_DIG : DBL_DIG) - 1;
    do
        snprintf(text, sizeof text, "%.*e", precision++, size);
    while (read_real(text, type) != size);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    char *digits = text + 1; /* Without the point. */
    digits[0] = text[0];
    int count = precision;
    while (count > 1 && digits[count - 1] == '0')
        count--;

    bool plain = exponent >= -3 && exponent < 7;
    int point = plain ? exponent + 1 : 1;
    char out[32];
    size_t used = 0;
    for (int i = TXF_MIN(point - 1, 0); i < TXF_MAX(count, point + 1); i++) {
        if (i == point)
            out[used++] = '.';
        out[used++] = (char)(i >= 0 && i < count ? digits[i] : '0');
    }
    return txf_bytes_of(
        txf_arena_printf(arena, plain ? "%s%.*s" : "%s%.*sE%d", signbit(real) ? "-" : "", (int)used, out, exponent));
}

static void add_base64(txf_buffer *out, txf_bytes bytes) {
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (txf_reader reader = {.rest = bytes}; reader.rest.size;) {
        size_t count = TXF_MIN(reader.rest.size, (size_t)3);
        uint64_t bits = txf_read_integer(&reader, count) << 8 * (3 - count);
        for (size_t i = 0; i < 4; i++)
            txf_buffer_add_char(out, (char)(i <= count ? letters[bits >> 6 * (3 - i) & 63] : '='));
    }
}

/* Its digits as one integer, in the fewest bytes of two's complement. */
static void add_decimal(txf_buffer *out, txf_bytes text) {
    size_t size = text.size / 2 + 2;
    unsigned char *bytes = txf_alloc(size);
    int sign = text.data[0] == '-' ? -1 : 1;
    for (size_t i = 0; i < text.size; i++) {
        int carry = sign * (text.data[i] - '0');
        for (size_t at = size; txf_is_digit(text.data[i]) && at-- > 0;) {
            carry += bytes[at] * 10;
            bytes[at] = (unsigned char)carry;
            carry = (carry - bytes[at]) / 256;
        }
    }
    size_t first = 0;
    while (first + 1 < size && bytes[first] == (bytes[first + 1] & 0x80 ? 0xff : 0))
        first++;
    add_base64(out, (txf_bytes){(const char *)bytes + first, size - first});
    free(bytes);
}

/* What an escape of half a surrogate pair was read as. */
static bool is_half_pair(const unsigned char *at, const unsigned char *end) {
    return at[0] == 0xed && end - at >= 3 && at[1] >= 0xa0;
}

/* With Jackson's choice of escapes, which writes a character beyond 16 bits as two. */
static void add_string(txf_buffer *out, txf_bytes text) {
    static const char special[] = "\"\\\b\f\n\r\t";
    const unsigned char *at = (const unsigned char *)text.data;
    txf_buffer_add_char(out, '"');
    for (const unsigned char *end = at + text.size; at < end; at++) {
        const unsigned char *plain = at;
        while (at < end && *at >= ' ' && *at < 0xf0 && !is_half_pair(at, end) && *at != '"' && *at != '\\')
            at++;
        txf_buffer_add(out, txf_bytes_between((const char *)plain, (const char *)at));
        if (at == end)
            break;
        const char *found = *at ? strchr(special, *at) : NULL;
        if (found) {
            txf_buffer_add(out, (txf_bytes){(const char[]){'\\', "\"\\bfnrt"[found - special]}, 2});
        } else if (*at >= 0xf0 && end - at >= 4) {
            unsigned code = ((at[0] & 7U) << 18 | (at[1] & 63U) << 12 | (at[2] & 63U) << 6 | (at[3] & 63U)) - 0x10000;
            txf_buffer_printf(out, "\\u%04X\\u%04X", 0xd800 + (code >> 10 & 0x3ff), 0xdc00 + (code & 0x3ff));
            at += 3;
        } else if (is_half_pair(at, end)) {
            txf_buffer_printf(out, "\\u%04X", 0xd000 | (at[1] & 63U) << 6 | (at[2] & 63U));
            at += 2;
        } else {
            txf_buffer_printf(out, "\\u%04X", *at);
        }
    }
    txf_buffer_add_char(out, '"');
}

const txf_connect_schema *txf_connect_element(const txf_connect_schema *array) {
    return array->element ? array->element : &string_schema;
}

static void add_json(txf_buffer *out, const txf_connect_schema *schema, txf_connect_value value) {
    txf_connect_type type = schema->type;
    if (!value.text.data) {
        txf_buffer_add_text(out, "null");
    } else if (type == TXF_CONNECT_STRUCT) {
        txf_buffer_add_char(out, '{');
        for (const txf_connect_field *field = schema->first; field; field = field->next) {
            txf_buffer_add_text(out, field->place ? "," : "");
            add_string(out, field->name);
            txf_buffer_add_char(out, ':');
            add_json(out, field->schema, value.items[field->place]);
        }
        txf_buffer_add_char(out, '}');
    } else if (type == TXF_CONNECT_ARRAY) {
        txf_buffer_add_char(out, '[');
        for (size_t i = 0; i < value.count; i++) {
            txf_buffer_add_text(out, i ? "," : "");
            add_json(out, txf_connect_element(schema), value.items[i]);
        }
        txf_buffer_add_char(out, ']');
    } else if (type == TXF_CONNECT_BYTES || type == TXF_CONNECT_DECIMAL) {
        txf_buffer_add_char(out, '"');
        (type == TXF_CONNECT_BYTES ? add_base64 : add_decimal)(out, value.text);
        txf_buffer_add_char(out, '"');
    } else if (type == TXF_CONNECT_STRING || txf_is_one_of(value.text, "NaN Infinity -Infinity")) {
        add_string(out, value.text);
    } else {
        txf_buffer_add(out, value.text);
    }
}

/* It leaves the object open. */
static void add_schema(txf_buffer *out, const txf_connect_schema *schema) {
    static const char *const types[] = {"boolean", "int16", "int32", "int64", "float", "double",
                                        "string",  "bytes", "bytes", "array", "struct"};
    txf_buffer_add_text(out, "{\"type\":");
    add_string(out, txf_bytes_of(types[schema->type]));
    if (schema->type == TXF_CONNECT_ARRAY) {
        txf_buffer_add_text(out, ",\"items\":");
        add_schema(out, txf_connect_element(schema));
        txf_buffer_add_char(out, '}');
    } else if (schema->type == TXF_CONNECT_STRUCT) {
        txf_buffer_add_text(out, ",\"fields\":[");
        for (const txf_connect_field *field = schema->first; field; field = field->next) {
            add_schema(out, field->schema);
            txf_buffer_add_text(out, ",\"field\":");
            add_string(out, field->name);
            txf_buffer_add_text(out, field->next ? "}," : "}");
        }
        txf_buffer_add_char(out, ']');
    }
    txf_buffer_add_text(out, schema->required ? ",\"optional\":false" : ",\"optional\":true");
    if (schema->name.data) {
        txf_buffer_add_text(out, ",\"name\":");
        add_string(out, schema->name);
    }
    txf_buffer_add_text(out, schema->versioned ? ",\"version\":1" : "");
    if (schema->parameters.data) {
        txf_buffer_add_text(out, ",\"parameters\":");
        txf_buffer_add(out, schema->parameters);
    }
    if (schema->fallback.data) {
        txf_buffer_add_text(out, ",\"default\":");
        add_json(out, schema, (txf_connect_value){schema->fallback});
    }
}

/* As Java's toString() has it. */
static void add_text(txf_buffer *out, const txf_connect_schema *schema, txf_connect_value value) {
    if (!value.text.data) {
        txf_buffer_add_text(out, "null");
    } else if (schema->type == TXF_CONNECT_STRUCT) {
        const char *separator = "";
        txf_buffer_add_text(out, "Struct{");
        for (const txf_connect_field *field = schema->first; field; field = field->next) {
            if (!value.items[field->place].text.data)
                continue;
            txf_buffer_add_text(out, separator);
            txf_buffer_add(out, field->name);
            txf_buffer_add_char(out, '=');
            add_text(out, field->schema, value.items[field->place]);
            separator = ",";
        }
        txf_buffer_add_char(out, '}');
    } else if (schema->type == TXF_CONNECT_ARRAY) {
        txf_buffer_add_char(out, '[');
        for (size_t i = 0; i < value.count; i++) {
            txf_buffer_add_text(out, i ? ", " : "");
            add_text(out, txf_connect_element(schema), value.items[i]);
        }
        txf_buffer_add_char(out, ']');
    } else {
        (schema->type == TXF_CONNECT_BYTES ? add_base64 : txf_buffer_add)(out, value.text);
    }
}

txf_bytes txf_connect_convert(txf_connect_datum datum, txf_converter converter, txf_arena *arena) {
    txf_connect_type type = datum.schema->type;
    bool is_printed = type <= TXF_CONNECT_STRING || type == TXF_CONNECT_DECIMAL || !datum.value.text.data;
    if (converter == TXF_CONVERT_BYTES || (converter == TXF_CONVERT_STRING && is_printed))
        return datum.value.text;
    txf_buffer out = {0};
    if (converter == TXF_CONVERT_JSON_SCHEMA) {
        txf_buffer_add_text(&out, "{\"schema\":");
        add_schema(&out, datum.schema);
        txf_buffer_add_text(&out, "},\"payload\":");
    }
    (converter == TXF_CONVERT_STRING ? add_text : add_json)(&out, datum.schema, datum.value);
    txf_buffer_add_text(&out, converter == TXF_CONVERT_JSON_SCHEMA ? "}" : "");
    return txf_buffer_finish(&out, arena);
}
