/* AMQP 1.0's type encoding, read in place. Proton's own message type would encode a body afresh, where a dead letter
 * and a message that passes through must keep their bytes. */
#ifndef TXF_RESOURCES_AMQP_WIRE_H
#define TXF_RESOURCES_AMQP_WIRE_H

#include "base/buffer.h"

/* Each type's widest format code, which stands for its shorter forms too. */
typedef uint8_t txf_amqp_code;
enum : txf_amqp_code {
    TXF_AMQP_NULL = 0x40,
    TXF_AMQP_UBYTE = 0x50,
    TXF_AMQP_BYTE = 0x51,
    TXF_AMQP_BOOLEAN = 0x56,
    TXF_AMQP_USHORT = 0x60,
    TXF_AMQP_SHORT = 0x61,
    TXF_AMQP_UINT = 0x70,
    TXF_AMQP_INT = 0x71,
    TXF_AMQP_FLOAT = 0x72,
    TXF_AMQP_ULONG = 0x80,
    TXF_AMQP_LONG = 0x81,
    TXF_AMQP_DOUBLE = 0x82,
    TXF_AMQP_TIMESTAMP = 0x83,
    TXF_AMQP_UUID = 0x98,
    TXF_AMQP_BINARY = 0xb0,
    TXF_AMQP_STRING = 0xb1,
    TXF_AMQP_SYMBOL = 0xb3,
    TXF_AMQP_LIST = 0xd0,
    TXF_AMQP_MAP = 0xd1,
};

/* The descriptors of a message's sections, in their order. */
enum {
    TXF_AMQP_HEADER = 0x70,
    TXF_AMQP_DELIVERY_ANNOTATIONS,
    TXF_AMQP_ANNOTATIONS,
    TXF_AMQP_FIELDS, /* The standard calls them properties, and JMS's properties application-properties. */
    TXF_AMQP_PROPERTIES,
    TXF_AMQP_DATA,
    TXF_AMQP_SEQUENCE,
    TXF_AMQP_VALUE,
    TXF_AMQP_FOOTER,
};

typedef struct txf_amqp_value {
    txf_amqp_code code;
    uint64_t number; /* Of a fixed width up to 8 bytes: its bits, with the sign extended. */
    txf_bytes data;  /* A text, a UUID, or the items of a list or map. Null for null. */
    txf_bytes whole; /* As encoded. */
} txf_amqp_value;

/* Gives null at the end. It steps over what is nested without looking inside, so no input can make it recurse. */
txf_amqp_value txf_amqp_read(txf_reader *reader);
uint64_t txf_amqp_read_section(txf_reader *reader); /* Its descriptor. The value follows. */

/* The item of a list, from 0, and the value of a map's key. Null if there is none. */
txf_amqp_value txf_amqp_item(txf_bytes items, size_t index);
txf_amqp_value txf_amqp_find(txf_bytes items, const char *key);

size_t txf_amqp_width(txf_amqp_code code); /* Of a type with a fixed width. */

void txf_amqp_add_number(txf_buffer *out, txf_amqp_code code, uint64_t bits);
void txf_amqp_add_bytes(txf_buffer *out, txf_amqp_code code, txf_bytes bytes); /* Null gives null. */
void txf_amqp_add_descriptor(txf_buffer *out, uint8_t descriptor);

/* A list or a map, whose items are added in between. */
size_t txf_amqp_open_items(txf_buffer *out, txf_amqp_code code);
void txf_amqp_close_items(txf_buffer *out, size_t opened);

#endif
