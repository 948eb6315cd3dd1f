/* Reads an outbox's events into batches: first the snapshot's, and then the WAL's.
 *
 * A row's own LSN is no position: it runs backwards between transactions, and COPY shares one among many rows.
 * A position is (the commit's LSN, the event's place in its transaction), or (0, its number) in the snapshot.
 * Every insert and transactional message has a place, whether or not it is the outbox's. */
#ifndef TXF_RESOURCES_POSTGRES_OUTBOX_READER_H
#define TXF_RESOURCES_POSTGRES_OUTBOX_READER_H

#include "resources/postgres/outbox_cleanup.h"
#include "resources/postgres/outbox_event.h"
#include "resources/postgres/wal.h"

typedef struct txf_outbox_reader {
    txf_slot slot;
    txf_wal wal;
    txf_layouts layouts;
    txf_wal_cleanup cleanup;
    txf_replay replay;
    txf_position replay_start;
    txf_position seen;    /* It trails the lane's horizon during a replay, and while cleanup catches up. */
    txf_position reading; /* The transaction being received, and the events seen in it. Zero between them. */
    uint16_t stamp;       /* That transaction's. */
    uint64_t snapshot_deleted;
    bool busy;
    int64_t counted; /* The messages since `counted_from`. */
    txf_time counted_from, rest_until;
} txf_outbox_reader;

void txf_outbox_reader_init(txf_outbox_reader *reader, const txf_input_spec *spec, txf_leased_input *leased);

/* After a claim. Gives TXF_STOP unless the slot can be read on from the lane's checkpoint. */
txf_status txf_outbox_reader_resume(txf_outbox_reader *reader, txf_error *error);
/* Closes the stream, and forgets what has not committed. */
void txf_outbox_reader_rewind(txf_outbox_reader *reader);

/* These two need every message that was read to have been committed or rewound. */
txf_status txf_outbox_reader_clean_up(txf_outbox_reader *reader, bool at_once, txf_error *error);
txf_status txf_outbox_reader_fill(txf_outbox_reader *reader, txf_batch *batch, txf_time wait, txf_error *error);

txf_status txf_outbox_reader_tend(txf_outbox_reader *reader, txf_error *error);
void txf_outbox_reader_free(txf_outbox_reader *reader);

#endif
