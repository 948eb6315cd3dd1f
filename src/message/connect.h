/* Kafka Connect's data, and the bytes that its converters make of it. */
#ifndef TXF_MESSAGE_CONNECT_H
#define TXF_MESSAGE_CONNECT_H

#include "message/json.h"

typedef enum txf_connect_type {
    TXF_CONNECT_BOOLEAN,
    TXF_CONNECT_INT16,
    TXF_CONNECT_INT32,
    TXF_CONNECT_INT64,
    TXF_CONNECT_FLOAT,
    TXF_CONNECT_DOUBLE,
    TXF_CONNECT_STRING,
    TXF_CONNECT_BYTES,
    TXF_CONNECT_DECIMAL,
    TXF_CONNECT_ARRAY,
    TXF_CONNECT_STRUCT,
} txf_connect_type;

typedef struct txf_connect_field {
    struct txf_connect_field *next;
    txf_bytes name;
    struct txf_connect_schema *schema;
    size_t place;
} txf_connect_field;

typedef struct txf_connect_schema {
    txf_connect_type type;
    bool required, versioned;
    txf_bytes name, parameters, fallback; /* Each may be null. `parameters` is a JSON object. */
    struct txf_connect_schema *element;   /* An array's. NULL stands for a string. */
    txf_connect_field *first, *last;      /* A struct's. */
} txf_connect_schema;

typedef struct txf_connect_value {
    txf_bytes text; /* As Java prints it, or the bytes themselves. Empty in a container, and null for null. */
    const struct txf_connect_value *items;
    size_t count;
} txf_connect_value;

typedef struct txf_connect_datum {
    txf_connect_schema *schema;
    txf_connect_value value;
} txf_connect_datum;

typedef enum { TXF_CONVERT_STRING, TXF_CONVERT_JSON, TXF_CONVERT_JSON_SCHEMA, TXF_CONVERT_BYTES } txf_converter;
#define TXF_CONVERTERS "string json json-with-schema bytes"

static inline size_t txf_connect_field_count(const txf_connect_schema *schema) {
    return schema->last ? schema->last->place + 1 : 0;
}

const txf_connect_schema *txf_connect_element(const txf_connect_schema *array);
txf_connect_field *txf_connect_add_field(txf_connect_schema *owner, txf_bytes name, txf_connect_schema *schema,
                                         txf_arena *arena);

/* The string converter writes bytes in base64, as Connect does in a header. */
txf_bytes txf_connect_convert(txf_connect_datum datum, txf_converter converter, txf_arena *arena);

/* Java's Double.toString() or Float.toString() of a number. */
txf_bytes txf_connect_real(txf_bytes number, txf_connect_type type, txf_arena *arena);

/* connect_expand.c */
typedef struct txf_expansion {
    bool wanted, keep_nulls, keep_empty_arrays;
} txf_expansion;

/* Replaces a string that holds a JSON object with a struct, as Debezium does, unless Debezium would fail to. */
void txf_connect_expand(txf_connect_datum *datum, txf_bytes name, txf_expansion how, txf_arena *arena);

#endif
