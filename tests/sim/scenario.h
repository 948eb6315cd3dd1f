/* What one simulated run is made of. */
#ifndef SIM_SCENARIO_H
#define SIM_SCENARIO_H

#include "listener/listener.h"
#include "world.h"

/* A lane is written as a string, with one of these for each offset. */
enum {
    MESSAGE_GOOD = '.',
    MESSAGE_NONE = '_',            /* An offset without a message. */
    MESSAGE_FAILS = 'F',           /* Always, after its SQL and its send. */
    MESSAGE_FAILS_TWICE = 'f',     /* And then passes. */
    MESSAGE_INVALID = 'I',         /* In the failure steps too. */
    MESSAGE_TOO_LARGE = 'L',       /* Its output is, if it has any. */
    MESSAGE_FAILS_AT_COMMIT = 'C', /* By a deferred constraint, or because the broker refuses its record. */
    MESSAGE_UNIQUE = 'U',          /* Has the row key of every other U of its lane. */
    MESSAGE_REPEAT = 'R',          /* Has the id of the offset before it. */
    MESSAGE_SHARED = 'S',          /* Has the id of every other S, in any lane. */
    MESSAGE_KILLS = 'K',           /* Its process. */
};

enum { SIM_ATTEMPTS = 3 };

#define SIM_OUTPUT_TOPIC "out"

typedef struct sim_shape {
    const char *name;
    bool from_topic;  /* Or from one leased lane. */
    bool to_database; /* With dedupe. */
    bool to_topic;
    bool polled;    /* The leased lane is a polled table. */
    bool to_branch; /* A second database gets each row too. */
} sim_shape;

typedef struct sim_scenario {
    const sim_shape *shape;
    char lanes[FAKE_LANES][FAKE_LONGEST_LANE + 1]; /* A leased input has only the first. */
    unsigned instances;
    unsigned earlier_crashes; /* Before any message arrives. After two, txflow suspects the first one. */
    bool failure_steps;
    int64_t batch_size;
    uint64_t seed; /* Unless it is zero, threads skip turns at random. */
    sim_strike strikes[SIM_MOST_STRIKES];
    sim_fence missing_fence;
} sim_scenario;

/* A message's body is its lane, its offset and its kind, as in "0bF". */
enum { BODY_LANE, BODY_OFFSET, BODY_KIND, BODY_SIZE };

typedef struct sim_handler_context {
    const sim_shape *shape;
    sim_process *process;
} sim_handler_context;

void sim_make_input(fake_input *out, const sim_scenario *scenario, txf_arena *arena);
txf_bytes sim_message_id(txf_bytes body, txf_arena *arena);

/* The flow's steps write "BODY@ATTEMPT" as a row and as a record. Its failure steps write "BODY!CODE". */
txf_handler sim_handle, sim_recover;

void sim_describe(txf_buffer *out, const sim_scenario *scenario);

#endif
