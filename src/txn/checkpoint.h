#ifndef TXF_TXN_CHECKPOINT_H
#define TXF_TXN_CHECKPOINT_H

#include "base/error.h"
#include "message/message.h"

enum { TXF_IDENTITY_SIZE = 48, TXF_BOOKMARK_SIZE = 256 };

/* The identities of the deciders that are not databases. */
#define TXF_GROUP_DECIDER "group"   /* The consumer group's offsets, which are the bookmark too. */
#define TXF_MARKER_DECIDER "marker" /* A record on a state topic. */

/* How far a lane has come. The decider keeps it, and commits it with the work. */
typedef struct txf_checkpoint {
    bool known;
    char origin[TXF_IDENTITY_SIZE]; /* What the position counts in: a topic's id, a server's timeline. */
    txf_position position;
    uint32_t attempts; /* Failed attempts of the next message. */
    uint32_t crashes;  /* Unclean claims since the position last moved. */
    uint32_t deaths;   /* Of those, the ones with the next message alone in flight. */
} txf_checkpoint;

/* The input's own note of a lane, which trails the checkpoint. It shows when a decider has changed or lost data. */
typedef struct txf_bookmark {
    txf_checkpoint checkpoint;       /* With no decider, this is where a new flow starts. */
    char decider[TXF_IDENTITY_SIZE]; /* Empty if txflow has not written it. */
    bool clean;                      /* The flow stopped here, with all of its output published. */
} txf_bookmark;

void txf_bookmark_format(const txf_bookmark *bookmark, char out[TXF_BOOKMARK_SIZE]);

/* Leaves *out alone if another program wrote the text. */
txf_status txf_bookmark_parse(txf_bookmark *out, txf_bytes text, txf_error *error);

/* Decides where a lane resumes, or gives TXF_STOP if that cannot be known. */
txf_status txf_checkpoint_choose(txf_checkpoint *out, const txf_checkpoint *stored, const txf_bookmark *bookmark,
                                 const char *decider, txf_error *error);

#endif
