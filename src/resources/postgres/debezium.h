/* Gives an outbox row the key, body and headers that Debezium's event router and Connect's converters give it. */
#ifndef TXF_RESOURCES_POSTGRES_DEBEZIUM_H
#define TXF_RESOURCES_POSTGRES_DEBEZIUM_H

#include "message/connect.h"
#include "resources/postgres/pgoutput.h"
#include "txn/resource.h"

typedef struct txf_debezium_config {
    bool wanted;
    int key, value, header; /* Converters. */
    txf_expansion expansion;
    bool tombstones, ignore_missing;
    txf_pairs headers, envelope; /* From names to columns. */
    const char *connector, *route, *timestamp;
    bool context_headers;
} txf_debezium_config;

struct txf_event;
struct txf_layout;
struct txf_slot;

extern const txf_option txf_debezium_options[];

/* Fills the layout's `schemas`. Gives TXF_STOP if a column is missing, or of a type that cannot be written. */
txf_status txf_debezium_describe(struct txf_layout *layout, struct txf_slot *slot, txf_arena *arena, txf_error *error);
txf_status txf_debezium_shape(txf_message *message, const struct txf_slot *slot, txf_arena *arena, txf_error *error);

/* debezium_column.c. The first gives TXF_STOP for a type that has no schema here. */
txf_status txf_debezium_schema(txf_connect_schema *out, struct txf_slot *slot, const txf_column *column,
                               txf_arena *arena, txf_error *error);
/* Null gives the column's default. False if Debezium has no value for the text either. */
bool txf_debezium_value(txf_bytes *out, const txf_connect_schema *schema, const txf_column *column, txf_bytes text,
                        txf_arena *arena);
txf_value txf_debezium_milliseconds(txf_bytes timestamp, txf_arena *arena);

#endif
