/* Where messages come from. One thread uses an input. */
#ifndef TXF_TXN_INPUT_H
#define TXF_TXN_INPUT_H

#include "base/host.h"
#include "base/memory.h"
#include "message/json.h"
#include "txn/checkpoint.h"

/* An ordered part of an input: a partition, a slot, a journal. */
typedef struct txf_lane {
    /* The input fills these. */
    const char *source;   /* Its name in the decider and in logs. */
    const char *identity; /* Unique among all servers. It names the state topic, if a marker decides. */
    int32_t number;
    txf_position horizon; /* Every message before it has been handed over. */
    txf_bookmark bookmark;

    /* The decider fills these when it claims the lane, and the listener keeps them. */
    int64_t epoch;
    txf_checkpoint committed;

    /* The listener's own. */
    bool running; /* Between start and pause. */
    bool held;    /* Its next message is out of attempts and has nowhere to go. */
    bool blocked; /* Its next message waits for something that would stop any. */
    txf_time resume_at;
    size_t move; /* Its place, from 1, among the moves of the transaction being built. */
} txf_lane;

typedef struct txf_batch {
    TXF_LIST(txf_message) messages;
    size_t bytes;
    size_t max_messages, max_bytes;
    txf_arena arena;
} txf_batch;

static inline bool txf_batch_is_full(const txf_batch *batch) {
    return batch->messages.count >= batch->max_messages || batch->bytes >= batch->max_bytes;
}

typedef struct txf_input txf_input;
struct txf_txn;

/* An input never acknowledges more than each running lane's `committed`, and may do so in any call. */
typedef struct txf_input_ops {
    /* Connects, keeps its share of the lanes, and fills the empty batch from those that run. It waits only for the
     * first message. If it replaces the lanes, it raises `generation` and gives no messages. */
    txf_status (*take)(txf_input *input, txf_batch *batch, txf_time wait, txf_error *error);
    void (*release)(txf_input *input, txf_batch *batch);
    /* Called between the transactions of one batch, to keep a lease or a connection alive. May be NULL. */
    txf_status (*tend)(txf_input *input, txf_error *error);

    /* Read and write every lane's bookmark. All three are NULL in an input that has no position. */
    txf_status (*recall)(txf_input *input, txf_error *error);
    txf_status (*mark)(txf_input *input, txf_error *error);
    /* Gives TXF_STOP unless every lane can be read on from `committed` without a gap. */
    txf_status (*verify)(txf_input *input, txf_error *error);
    /* Edits the checkpoint that a claim is about to commit. May be NULL. */
    txf_status (*adopt)(txf_input *input, txf_checkpoint *checkpoint, txf_error *error);
    /* Called when `running` has changed. A running lane is read from `committed`. */
    void (*steer)(txf_input *input, txf_lane *lane);

    /* `set_goal` notes the input's present end. `reached_goal` says whether all before it is done, by any instance. */
    txf_status (*set_goal)(txf_input *input, txf_error *error);
    txf_status (*reached_goal)(txf_input *input, bool *reached, txf_error *error);

    txf_headers (*headers)(const txf_input *input, const txf_message *message, txf_arena *arena);
    txf_value (*meta)(const txf_input *input, const txf_message *message, txf_bytes name, txf_arena *arena);
    void (*close)(txf_input *input);

    /* The rest may be NULL. */

    /* Keeps a lease in the middle of a transaction, and changes no lane. */
    txf_status (*renew)(txf_input *input, txf_error *error);
    /* Edits the lane's move before the steps run. `failed` says that the one message is out of attempts. */
    void (*before)(txf_input *input, struct txf_txn *txn, const txf_message *first, bool failed);
    /* After the steps, adds to the transaction what taking these messages needs beside the lane's move. */
    void (*consume)(txf_input *input, struct txf_txn *txn, const txf_message *messages, size_t count);
    /* Refuses a message that the input could not read properly. It may fill *body, which is zero. */
    txf_status (*decode)(const txf_input *input, const txf_message *message, txf_json *body, txf_arena *arena,
                         txf_error *error);
    /* The line on which a message starts, or 0. */
    int64_t (*line)(const txf_message *message);
    /* In a `bulk` input: gives the next part of a message, in the arena, or leaves `part->lane` NULL at the end. */
    txf_status (*next_part)(txf_input *input, bool first, txf_message *part, int32_t *line, txf_arena *arena,
                            txf_error *error);
    /* In an input of requests: tells the sender the outcome. `failure` is NULL after a commit, and `reply` may be.
     * A request gets one attempt. One that is released without an answer is told to come back later. */
    void (*answer)(txf_input *input, txf_message *message, const txf_reply *reply, const txf_error *failure);
    /* A header that can be read, but is never sent on. */
    txf_value (*request_header)(const txf_input *input, const txf_message *message, txf_bytes name);
    /* The name of a message's nth fact in `meta`, or null after the last, if its own data decides which it has. */
    txf_bytes (*meta_name)(const txf_input *input, const txf_message *message, size_t index, txf_arena *arena);
    /* The whole message as its broker encoded it, which is then the value of its dead letter. */
    txf_bytes (*original)(const txf_message *message);
} txf_input_ops;

struct txf_input {
    const txf_input_ops *ops;
    txf_lane *lanes;
    size_t lane_count;
    uint64_t generation;
    bool open;                 /* Or standing by. Whatever is written from now on will be read. */
    bool partitioned;          /* Its lanes are the partitions of a topic. */
    bool unmarked;             /* It keeps no bookmark, so every claim may follow a crash. */
    bool starts_empty;         /* A message without a body is no tombstone, and can be given fields. */
    bool bulk;                 /* Each message is many parts, which are handled in turn and commit together. */
    txf_time horizon_interval; /* How often a position that moves without messages is worth a commit. */
};

txf_status txf_input_agree(txf_input *input, txf_error *error);
txf_status txf_input_always_reached(txf_input *input, bool *reached, txf_error *error);
txf_status txf_input_recall_nothing(txf_input *input, txf_error *error); /* For one lane, which starts at zero. */
void txf_input_release_nothing(txf_input *input, txf_batch *batch);
void txf_input_steer_nothing(txf_input *input, txf_lane *lane);
txf_headers txf_input_no_headers(const txf_input *input, const txf_message *message, txf_arena *arena);

#endif
