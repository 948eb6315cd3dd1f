/* The replication slot and the publication behind an outbox, and txflow's record of them in txflow_slot. */
#ifndef TXF_RESOURCES_POSTGRES_SLOT_H
#define TXF_RESOURCES_POSTGRES_SLOT_H

#include "resources/postgres/debezium.h"
#include "resources/postgres/driver.h"
#include "store/lease.h"
#include "store/outbox.h"

enum { TXF_PG_NAME_SIZE = 64 };

#define TXF_LSN_FORMAT "%X/%X"
#define TXF_LSN(lsn) (unsigned)((lsn) >> 32), (unsigned)(lsn)

#define TXF_START_OVER "To start the outbox over, see \"When the relay stops\" in docs/outbox.md."

/* How far the slot's last reader had come: through the commit `commit_lsn`, and in transaction `xid` through the
 * first `rows` rows at `lsn`. */
typedef struct txf_take_over {
    bool wanted;
    int64_t commit_lsn, xid, lsn, rows;
} txf_take_over;

typedef struct txf_wal_config {
    txf_outbox_config outbox;
    const char *messages; /* A prefix, or NULL. */
    txf_take_over take_over;
    txf_debezium_config debezium;
} txf_wal_config;

typedef struct txf_outbox_table {
    uint32_t id;
    char schema[TXF_PG_NAME_SIZE], name[TXF_PG_NAME_SIZE];
    const char *order; /* The column that orders rows read from the table, or NULL. */
    bool partitioned, mark_is_boolean;
} txf_outbox_table;

typedef struct txf_slot {
    txf_input_spec spec;
    txf_leased_input *leased; /* Its connection runs the questions about the slot. */
    char name[TXF_PG_NAME_SIZE], publication[TXF_PG_NAME_SIZE];
    char copy_name[TXF_PG_NAME_SIZE]; /* For a temporary copy. */
    txf_outbox_table table;
    txf_position start; /* The stream up to here is not this flow's. */
    uint64_t snapshot_rows;
    uint64_t system_id;
    uint32_t timeline;
} txf_slot;

typedef struct txf_slot_state {
    bool exists, invalidated;
    bool may_copy; /* A temporary copy would find room, and send nothing that the slot itself would hold back. */
    uint64_t restart_lsn, confirmed_lsn, flushed_lsn;
} txf_slot_state;

static inline txf_position txf_position_earlier(txf_position a, txf_position b) {
    return txf_position_compare(a, b) < 0 ? a : b;
}

static inline txf_position txf_position_later(txf_position a, txf_position b) {
    return txf_position_compare(a, b) > 0 ? a : b;
}

static inline const txf_wal_config *txf_slot_wal_config(const txf_slot *slot) {
    return slot->spec.config;
}

static inline const txf_outbox_config *txf_slot_config(const txf_slot *slot) {
    return &txf_slot_wal_config(slot)->outbox;
}

static inline txf_pg *txf_slot_control(const txf_slot *slot) {
    return &((txf_pg_db *)slot->leased->db)->pg;
}

void txf_slot_choose_names(txf_slot *slot, const char *database);

/* Makes whatever a first start needs, and never makes it again. The lease must be held. */
txf_status txf_slot_set_up(txf_slot *slot, txf_error *error);

txf_status txf_slot_look(txf_slot *slot, txf_slot_state *out, txf_error *error);
/* Gives TXF_STOP unless the slot can be read from `lsn` without a gap. */
txf_status txf_slot_verify(txf_slot *slot, uint64_t lsn, txf_slot_state *out, txf_error *error);
/* Ends an earlier txflow's use of the slot and its copy. Gives TXF_BLOCKED if another program uses it. */
txf_status txf_slot_evict(txf_slot *slot, txf_error *error);

/* Opens a connection that keeps the lease alive while it waits. */
txf_status txf_slot_connect(txf_slot *slot, txf_pg *pg, txf_pg_purpose purpose, txf_error *error);
/* Learns the system id and the timeline. Gives TXF_OUTAGE if they are known and have changed. */
txf_status txf_slot_identify(txf_slot *slot, txf_pg *replication, txf_error *error);

/* outbox_table.c. Each gives TXF_BLOCKED for what is missing. */
txf_status txf_outbox_check_server(txf_pg *pg, txf_error *error);
/* The id, key and payload are asked for only `with_columns`: rows in the WAL have the columns of their own time. */
txf_status txf_outbox_find_table(txf_pg *pg, const txf_input_spec *spec, bool with_columns, txf_outbox_table *out,
                                 txf_error *error);
const char *txf_outbox_table_sql(const txf_outbox_table *table, txf_arena *arena);
/* The condition that a row has not been marked. */
const char *txf_outbox_unmarked_sql(const txf_slot *slot, txf_arena *arena);

/* outbox_setup.c. Fills in the slot's table, if it can be found. */
void txf_outbox_inspect_server(txf_slot *slot, txf_findings *findings);

/* slot_publication.c */
const char *txf_slot_publication_sql(const txf_slot *slot, const char *table, txf_arena *arena);
txf_status txf_slot_publish(txf_slot *slot, txf_error *error);
txf_status txf_slot_check_publication(txf_slot *slot, txf_error *error);
const char *txf_slot_plugin_options(const txf_slot *slot, bool in_sql); /* It lives in the lease's scratch. */

/* slot_adopt.c. Notes where to start in a slot that another program made. */
txf_status txf_slot_adopt(txf_slot *slot, txf_error *error);

/* snapshot.c. Creates the slot, copies the rows that its snapshot sees aside, and marks the slot as made. */
txf_status txf_slot_create(txf_slot *slot, txf_pg *replication, txf_error *error);

#endif
