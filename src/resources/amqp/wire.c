#include "resources/amqp/wire.h"

enum { DESCRIBED = 0, SMALL_ULONG = 0x53, FIRST_VARIABLE = 0xa0, FIRST_COMPOUND = 0xc0, WIDE = 0x10 };

size_t txf_amqp_width(txf_amqp_code code) {
    return (size_t)1 << (code >> 4) >> 5;
}

static txf_amqp_code widest(uint8_t code) {
    static const txf_amqp_code short_forms[FIRST_VARIABLE] = {
        [0x41] = TXF_AMQP_BOOLEAN, [0x42] = TXF_AMQP_BOOLEAN, [0x43] = TXF_AMQP_UINT,
        [0x44] = TXF_AMQP_ULONG,   [0x45] = TXF_AMQP_LIST,    [0x52] = TXF_AMQP_UINT,
        [0x53] = TXF_AMQP_ULONG,   [0x54] = TXF_AMQP_INT,     [0x55] = TXF_AMQP_LONG,
    };
    if (code >= FIRST_VARIABLE)
        return code | WIDE;
    return short_forms[code] ? short_forms[code] : code;
}

static txf_amqp_value read_plain(txf_reader *reader, uint8_t code) {
    txf_amqp_value value = {.code = widest(code), .number = code == 0x41};
    if (code < TXF_AMQP_NULL) {
        reader->overrun = true;
    } else if (code >= FIRST_VARIABLE) {
        size_t width = code & WIDE ? 4 : 1;
        txf_reader inside = {.rest = txf_read_bytes(reader, txf_read_integer(reader, width))};
        txf_read_bytes(&inside, code >= FIRST_COMPOUND ? width : 0); /* The count. */
        value.data = inside.rest;
        reader->overrun |= inside.overrun;
    } else if (code != TXF_AMQP_NULL) {
        value.data = txf_read_bytes(reader, txf_amqp_width(code));
        bool is_signed = value.code == TXF_AMQP_BYTE || value.code == TXF_AMQP_SHORT || value.code == TXF_AMQP_INT ||
                         value.code == TXF_AMQP_LONG;
        if (is_signed && value.data.size && value.data.data[0] & 0x80)
            value.number = UINT64_MAX;
        for (size_t i = 0; i < value.data.size; i++)
            value.number = value.number << 8 | (uint8_t)value.data.data[i];
    }
    return value;
}

static uint8_t read_code(txf_reader *reader) {
    return (uint8_t)txf_read_integer(reader, 1);
}

txf_amqp_value txf_amqp_read(txf_reader *reader) {
    static const txf_amqp_value null = {.code = TXF_AMQP_NULL, .whole = {"\x40", 1}};
    if (reader->rest.size == 0)
        return null;
    const char *start = reader->rest.data;
    uint8_t code = read_code(reader);
    for (; code == DESCRIBED && !reader->overrun; code = read_code(reader))
        read_plain(reader, read_code(reader));
    txf_amqp_value value = read_plain(reader, code);
    if (reader->overrun) {
        reader->rest.size = 0;
        return null;
    }
    value.whole = txf_bytes_between(start, reader->rest.data);
    value.code = *start == DESCRIBED ? DESCRIBED : value.code;
    return value;
}

uint64_t txf_amqp_read_section(txf_reader *reader) {
    static const char *const names[] = {"amqp:header:list",
                                        "amqp:delivery-annotations:map",
                                        "amqp:message-annotations:map",
                                        "amqp:properties:list",
                                        "amqp:application-properties:map",
                                        "amqp:data:binary",
                                        "amqp:amqp-sequence:list",
                                        "amqp:amqp-value:*",
                                        "amqp:footer:map"};
    reader->overrun |= read_code(reader) != DESCRIBED;
    txf_amqp_value descriptor = read_plain(reader, read_code(reader));
    reader->overrun |= reader->rest.size == 0;
    for (size_t i = 0; i < TXF_COUNT(names) && descriptor.code == TXF_AMQP_SYMBOL; i++)
        if (txf_bytes_is(descriptor.data, names[i]))
            return TXF_AMQP_HEADER + i;
    return descriptor.number;
}

txf_amqp_value txf_amqp_item(txf_bytes items, size_t index) {
    txf_reader reader = {.rest = items};
    while (index--)
        txf_amqp_read(&reader);
    return txf_amqp_read(&reader);
}

txf_amqp_value txf_amqp_find(txf_bytes items, const char *key) {
    txf_reader reader = {.rest = items};
    while (reader.rest.size && !txf_bytes_is(txf_amqp_read(&reader).data, key))
        txf_amqp_read(&reader);
    return txf_amqp_read(&reader);
}

void txf_amqp_add_number(txf_buffer *out, txf_amqp_code code, uint64_t bits) {
    txf_buffer_add_char(out, (char)code);
    txf_buffer_add_integer(out, bits, txf_amqp_width(code));
}

void txf_amqp_add_bytes(txf_buffer *out, txf_amqp_code code, txf_bytes bytes) {
    bool wide = bytes.size > UINT8_MAX;
    txf_buffer_add_char(out, (char)(!bytes.data ? TXF_AMQP_NULL : wide ? code : code & ~WIDE));
    if (bytes.data)
        txf_buffer_add_integer(out, bytes.size, wide ? 4 : 1);
    txf_buffer_add(out, bytes);
}

void txf_amqp_add_descriptor(txf_buffer *out, uint8_t descriptor) {
    txf_buffer_add(out, (txf_bytes){(char[]){DESCRIBED, SMALL_ULONG, (char)descriptor}, 3});
}

size_t txf_amqp_open_items(txf_buffer *out, txf_amqp_code code) {
    txf_buffer_add_char(out, (char)code);
    txf_buffer_add_integer(out, 0, 8);
    return out->size;
}

void txf_amqp_close_items(txf_buffer *out, size_t opened) {
    size_t count = 0;
    for (txf_reader reader = {{out->data + opened, out->size - opened}}; reader.rest.size; count++)
        txf_amqp_read(&reader);
    txf_write_integer(out->data + opened - 8, out->size - opened + 4, 4);
    txf_write_integer(out->data + opened - 4, count, 4);
}
