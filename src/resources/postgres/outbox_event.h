/* Makes messages of an outbox's rows, and of what pg_logical_emit_message wrote. */
#ifndef TXF_RESOURCES_POSTGRES_OUTBOX_EVENT_H
#define TXF_RESOURCES_POSTGRES_OUTBOX_EVENT_H

#include "resources/postgres/pgoutput.h"
#include "resources/postgres/wal_history.h"

/* The columns of the table or of one of its partitions, as they were at some place in the WAL. */
typedef struct txf_layout {
    struct txf_layout *older;
    txf_bytes message;
    txf_relation relation;
    size_t id, key, payload;
    txf_connect_schema *schemas; /* By column, under `debezium`. */
    txf_error *flaw;             /* Why no message can be made of its rows, or NULL. */
} txf_layout;

typedef struct txf_layouts {
    txf_arena arena;
    txf_layout *newest;
} txf_layouts;

/* outbox_layout.c. Takes in a relation message, unless it is another table's. */
txf_status txf_layouts_learn(txf_layouts *layouts, txf_slot *slot, txf_bytes message, txf_error *error);
const txf_layout *txf_layouts_find(const txf_layouts *layouts, uint32_t relation); /* Or NULL. */
txf_status txf_layout_lacks(const txf_slot *slot, const char *column, txf_error *error);

/* A message's `native`. */
typedef struct txf_event {
    const txf_layout *layout; /* NULL for a logical message, whose one value is its content. */
    txf_witness transaction;
    txf_error *flaw;     /* Why it cannot be handled, or NULL. */
    txf_headers headers; /* If there are more than the id. */
    txf_bytes id;
    txf_bytes values[];
} txf_event;

txf_status txf_wal_malformed(const txf_slot *slot, txf_error *error);

/* The bytes must be in the arena. These fill the message's key, body and `native`. */
txf_status txf_event_of_row(txf_message *out, const txf_slot *slot, const txf_layout *layout, txf_bytes tuple,
                            txf_arena *arena, txf_error *error);
void txf_event_of_content(txf_message *out, const txf_slot *slot, txf_bytes content, txf_arena *arena);

txf_headers txf_outbox_event_headers(const txf_event *event, txf_arena *arena);
txf_value txf_event_field(const txf_event *event, const txf_slot *slot, txf_bytes name, txf_arena *arena);

#endif
