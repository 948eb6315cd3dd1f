/* The replication slot and the publication behind an outbox, and txflow's record of them in txflow_slot. */
#ifndef TXF_RESOURCES_POSTGRES_SLOT_H
#define TXF_RESOURCES_POSTGRES_SLOT_H

#include "resources/postgres/connection.h"
#include "store/lease.h"
#include "store/outbox.h"

enum { TXF_PG_NAME_SIZE = 64 };

#define TXF_LSN_FORMAT "%X/%X"
#define TXF_LSN(lsn) (unsigned)((lsn) >> 32), (unsigned)(lsn)

typedef struct txf_outbox_table {
    uint32_t id;
    char schema[TXF_PG_NAME_SIZE], name[TXF_PG_NAME_SIZE];
    const char *order; /* The column that orders rows read from the table, or NULL. */
} txf_outbox_table;

typedef struct txf_slot {
    txf_input_spec spec;
    txf_leased_input *leased; /* Its connection runs the questions about the slot. */
    char name[TXF_PG_NAME_SIZE], publication[TXF_PG_NAME_SIZE];
    char copy_name[TXF_PG_NAME_SIZE]; /* For a temporary copy. */
    txf_outbox_table table;
    uint64_t start_lsn, snapshot_rows;
    uint64_t system_id;
    char origin[TXF_IDENTITY_SIZE]; /* System id and timeline. */
} txf_slot;

typedef struct txf_slot_state {
    bool exists, invalidated;
    uint64_t restart_lsn, confirmed_lsn, flushed_lsn;
    int64_t free_slots;
} txf_slot_state;

static inline const txf_outbox_config *txf_slot_config(const txf_slot *slot) {
    return slot->spec.config;
}

/* Each gives TXF_BLOCKED for what is missing. */
txf_status txf_outbox_check_server(txf_pg *pg, txf_error *error);
txf_status txf_outbox_find_table(txf_pg *pg, const txf_input_spec *spec, txf_outbox_table *out, txf_error *error);

/* Makes whatever a first start needs, and never makes it again. The lease must be held. */
txf_status txf_slot_set_up(txf_slot *slot, txf_error *error);

txf_status txf_slot_look(txf_slot *slot, txf_slot_state *out, txf_error *error);
/* Gives TXF_STOP unless the slot can be read from `lsn` without a gap. */
txf_status txf_slot_verify(txf_slot *slot, uint64_t lsn, txf_error *error);
txf_status txf_slot_check_publication(txf_slot *slot, txf_error *error);
/* Ends an earlier txflow's use of the slot and its copy. Gives TXF_BLOCKED if another program uses it. */
txf_status txf_slot_evict(txf_slot *slot, txf_error *error);

/* Opens a connection that keeps the lease alive while it waits. */
txf_status txf_slot_connect(txf_slot *slot, txf_pg *pg, txf_pg_purpose purpose, txf_error *error);

/* snapshot.c. Creates the slot, copies the rows that its snapshot sees aside, and marks the slot as made. */
txf_status txf_slot_create(txf_slot *slot, txf_pg *replication, txf_error *error);

#endif
