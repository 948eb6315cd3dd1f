/* One worker's connection to one resource. */
#ifndef TXF_TXN_SESSION_H
#define TXF_TXN_SESSION_H

#include "txn/input.h"

enum { TXF_MAX_PARAMETERS = 2000 };

/* SQL with $1, $2 and so on. It outlives every session that runs it. */
typedef struct txf_statement {
    const char *text;
    const char *parameters; /* A letter each: t for text, b for bytes, l for a list of bytes. */
    const char *place;      /* In the flow file. NULL in txflow's own statements. */
    bool plan_each_time;    /* Its table swings between empty and huge. */
    bool binary_results;
} txf_statement;

/* A lane's checkpoint as it will be if the transaction commits. */
typedef struct txf_move {
    txf_lane *lane;
    txf_checkpoint to;
} txf_move;

typedef TXF_LIST(txf_move) txf_moves;
typedef TXF_LIST(txf_record) txf_records;

typedef struct txf_session txf_session;
struct txf_txn;

typedef struct txf_session_ops {
    /* Called before each transaction, for all that must not happen inside one: connecting, fetching, waiting. */
    txf_status (*prepare)(txf_session *session, txf_error *error);
    /* The worker is idle: give memory back. */
    void (*shrink)(txf_session *session);
    void (*close)(txf_session *session);

    /* A broker's. `admit` refuses a record that the broker would refuse, and makes no call to find out. If it had to
     * guess, `vouch` gives TXF_RERUN and the next `prepare` finds out. */
    txf_status (*admit)(txf_session *session, const txf_record *record, txf_error *error);
    txf_status (*vouch)(txf_session *session, txf_error *error);

    /* A decider's. `claim` fences the earlier owners of the input's lanes, waits out any commit that they have in
     * flight, and then reads each lane's checkpoint. `commit` fails if a lane that moves has been claimed since. */
    txf_status (*claim)(txf_session *session, txf_input *input, txf_error *error);
    txf_status (*commit)(txf_session *session, struct txf_txn *txn, txf_error *error);
    void (*rollback)(txf_session *session);

    /* A database's. They may leave the work, and so the error, to `flush` or `commit`. */
    void (*sql)(txf_session *session, struct txf_txn *txn, const txf_statement *statement, const txf_bytes *arguments);
    bool (*is_first)(txf_session *session, txf_bytes id);
    void (*bury)(txf_session *session, struct txf_txn *txn, const char *source, const txf_record *letter,
                 const txf_error *cause);
    txf_status (*flush)(txf_session *session, struct txf_txn *txn, txf_error *error);
} txf_session_ops;

struct txf_session {
    const txf_session_ops *ops;
    char identity[TXF_IDENTITY_SIZE]; /* A decider's, known once it has claimed. */
};

#endif
