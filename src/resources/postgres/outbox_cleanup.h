/* Deletes or marks the rows whose events have committed.
 *
 * The slot is not confirmed past a row that waits for this, so after a crash the row is found again. The same
 * statement notes how far cleanup has come, so it never runs twice: by then the id may be another row's. */
#ifndef TXF_RESOURCES_POSTGRES_OUTBOX_CLEANUP_H
#define TXF_RESOURCES_POSTGRES_OUTBOX_CLEANUP_H

#include "resources/postgres/slot.h"

typedef struct txf_waiting_row {
    txf_position position;
    size_t offset; /* In `ids`. */
} txf_waiting_row;

typedef struct txf_wal_cleanup {
    txf_slot *slot;
    bool wanted, failed;
    txf_position done;
    txf_buffer ids; /* The elements of an array, each with a comma before it. */
    TXF_LIST(txf_waiting_row) waiting;
    txf_time due_at;
} txf_wal_cleanup;

/* Sets `done` to where cleanup has to go on, from `earliest` to `latest`. */
txf_status txf_wal_cleanup_load(txf_wal_cleanup *cleanup, txf_position earliest, txf_position latest, txf_error *error);
void txf_wal_cleanup_add(txf_wal_cleanup *cleanup, txf_bytes id, txf_position position);
void txf_wal_cleanup_forget_after(txf_wal_cleanup *cleanup, txf_position position);
bool txf_wal_cleanup_is_full(const txf_wal_cleanup *cleanup);

/* Every row up to `reached`, and no other, must have been added. Unless `at_once`, it may wait for more. */
txf_status txf_wal_cleanup_run(txf_wal_cleanup *cleanup, txf_position reached, bool at_once, txf_error *error);
void txf_wal_cleanup_free(txf_wal_cleanup *cleanup);

#endif
