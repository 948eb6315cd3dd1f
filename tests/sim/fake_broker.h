/* A broker as readers of committed data see it: one log of output, markers, and one consumer group. */
#ifndef SIM_FAKE_BROKER_H
#define SIM_FAKE_BROKER_H

#include "fake_input.h"

enum { FAKE_LARGEST_RECORD = 1024 * 1024, FAKE_MOST_MEMBERS = 32 };

/* A record with this key passes `admit`, and is refused only in the commit. */
#define FAKE_REFUSED_KEY "refused"

typedef struct fake_record {
    txf_bytes topic, value;
    txf_bytes code;      /* A dead letter's. */
    size_t committed_at; /* The number of the call. */
} fake_record;

/* A transactional id, and its state topic. */
typedef struct fake_marker {
    const char *identity;
    int64_t epoch;
    char text[TXF_BOOKMARK_SIZE];
} fake_marker;

typedef struct fake_group {
    uint64_t generation;
    txf_time heard_at[FAKE_MOST_MEMBERS];
    uint64_t member_ids[FAKE_MOST_MEMBERS]; /* Zero in a free place. */
    char offsets[FAKE_LANES][TXF_BOOKMARK_SIZE];
} fake_group;

typedef struct fake_broker {
    TXF_LIST(fake_record) log;
    TXF_LIST(fake_marker *) markers;
    fake_group group;
} fake_broker;

extern const txf_resource_type fake_broker_type;
void fake_broker_free(fake_broker *broker);

/* fake_consumer.c */
extern const txf_input_type fake_consumer_type;
bool fake_consumer_is_current(const txf_input *consumer); /* Whether its lanes are of the group's generation. */

#endif
