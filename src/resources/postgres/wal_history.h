/* After a restore or a failover the server uses LSNs again, for other transactions, and would skip those up to the
 * flow's position without a word. So a checkpoint's origin says which history its position lies in. */
#ifndef TXF_RESOURCES_POSTGRES_WAL_HISTORY_H
#define TXF_RESOURCES_POSTGRES_WAL_HISTORY_H

#include "resources/postgres/slot.h"

/* The last transaction from which the flow handled an event. With none yet, `lsn` is 0 and `stamp` is the start's. */
typedef struct txf_witness {
    uint64_t lsn;   /* Of its commit. */
    uint16_t stamp; /* The low bits of that commit's time. */
} txf_witness;

void txf_history_origin(const txf_slot *slot, txf_witness witness, char out[TXF_IDENTITY_SIZE]);

/* Gives TXF_STOP if that origin is another database system's. */
txf_status txf_history_check_system(const txf_slot *slot, const char *text, txf_error *error);

/* Moves a checkpoint onto the server's timeline, or gives TXF_STOP if that has lost a part of what was handled. */
txf_status txf_history_follow(txf_slot *slot, txf_checkpoint *checkpoint, txf_error *error);

/* A restore from a copy of the disk keeps the timeline. It shows when the stream from the slot's own place up to the
 * flow's position is read again: that must hold the witness, and no event after it. */
typedef struct txf_replay {
    bool active, awaits_witness;
    txf_position end;
    txf_witness witness;
} txf_replay;

txf_replay txf_replay_between(txf_position from, const txf_checkpoint *to);
void txf_replay_see_transaction(txf_replay *replay, txf_witness transaction);
txf_status txf_replay_see_event(const txf_replay *replay, txf_position position, txf_error *error);
/* Ends the replay if `position` is at its end or beyond. */
txf_status txf_replay_reach(txf_replay *replay, txf_position position, txf_error *error);

#endif
