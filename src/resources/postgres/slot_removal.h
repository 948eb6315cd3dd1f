/* Finds and removes the slot and the publication of a flow that does not run. */
#ifndef TXF_RESOURCES_POSTGRES_SLOT_REMOVAL_H
#define TXF_RESOURCES_POSTGRES_SLOT_REMOVAL_H

#include "store/db.h"

/* Each is NULL if there is none. */
typedef struct txf_slot_remains {
    const char *slot;
    const char *publication; /* Only one that txflow has named. */
    const char *identity;    /* Of its state topic. */
} txf_slot_remains;

txf_status txf_slot_find_remains(txf_db *db, const char *flow, txf_slot_remains *out, txf_arena *arena,
                                 txf_error *error);

/* Whether the flow has still to read a row. `publication` may be NULL. A slot that cannot be read has none. */
bool txf_slot_has_unread(txf_db *db, const char *flow, const char *slot, const char *publication, txf_arena *arena);

txf_status txf_slot_drop(txf_db *db, const char *slot, txf_arena *arena, txf_error *error);
txf_status txf_publication_drop(txf_db *db, const char *publication, txf_arena *arena, txf_error *error);

#endif
