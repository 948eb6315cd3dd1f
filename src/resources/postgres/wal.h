/* Gets pgoutput's messages out of a slot.
 *
 * The replication stream has the least delay, but the server makes a system call for each message. A backlog is
 * therefore read in large chunks through the SQL function, which is several times faster. Decoding is then the
 * limit, so a second server process decodes the second half meanwhile, from a temporary copy of the slot. */
#ifndef TXF_RESOURCES_POSTGRES_WAL_H
#define TXF_RESOURCES_POSTGRES_WAL_H

#include "resources/postgres/slot.h"

typedef struct txf_wal {
    txf_slot *slot;
    txf_pg first, second;
    txf_pg *pg; /* The one being read. */
    enum { TXF_WAL_CLOSED, TXF_WAL_STREAM, TXF_WAL_CHUNK } mode;
    uint64_t chunk_end, second_end;
    bool chunk_flowing;
    char *held; /* libpq's buffer behind the last event. */
    uint64_t reported_lsn;
    txf_time report_at, heard_at, review_at, stream_only_until;
} txf_wal;

typedef struct txf_wal_event {
    txf_bytes message; /* Null if there is none. It lasts until the next call. */
    uint64_t passed;   /* If not 0, every transaction that committed before this has been given. */
} txf_wal_event;

/* Starts, restarts or keeps up the reading. It goes on from `read`, and the slot may forget what is before `done`.
 * Transactions before `read` may come again. */
txf_status txf_wal_tend(txf_wal *wal, uint64_t read, uint64_t done, bool may_switch, txf_error *error);

/* Gives an empty event if nothing comes within `wait`. */
txf_status txf_wal_next(txf_wal *wal, txf_wal_event *out, txf_time wait, txf_error *error);

void txf_wal_close(txf_wal *wal, uint64_t done);

#endif
