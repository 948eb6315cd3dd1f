/* One worker's connection to one resource. */
#ifndef TXF_TXN_SESSION_H
#define TXF_TXN_SESSION_H

#include "txn/branch.h"

enum { TXF_MAX_PARAMETERS = 2000 };

/* The code of an error: a transaction waits for a lock that the same thread holds in another. */
#define TXF_SELF_DEADLOCK "deadlock"

/* SQL with $1, $2 and so on. It outlives every session that runs it. */
typedef struct txf_statement {
    const char *text;
    const char *parameters; /* A letter each: t for text, b for bytes, l for a list of bytes. */
    const char *place;      /* In the flow file. NULL in txflow's own statements. */
    bool plan_each_time;    /* Its table swings between empty and huge. */
    bool binary_results;
    bool reads_within_size; /* Its last parameter is the bytes after which the driver may stop reading rows. */
} txf_statement;

typedef struct txf_rows {
    size_t count, columns;
    txf_bytes *cells; /* Each has a zero byte after it, except those of a flow's statement. */
    int64_t affected; /* The rows changed or, by a query, returned. */
    /* Only for a flow's statement, in some drivers. */
    txf_kind *kinds; /* By cell. */
    txf_bytes *names;
} txf_rows;

typedef struct txf_call {
    const txf_statement *statement;
    const txf_bytes *arguments;
    txf_rows *rows;        /* NULL if they are not wanted. */
    int32_t message;       /* Or TXF_NO_CULPRIT, in txflow's own calls. */
    const txf_kind *kinds; /* Of the arguments, for a database that binds by type. NULL if all are strings. */
} txf_call;

typedef enum txf_savepoint { TXF_SAVEPOINT_SET, TXF_SAVEPOINT_KEEP, TXF_SAVEPOINT_UNDO } txf_savepoint;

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
    void (*rollback)(txf_session *session); /* It lets go of a branch that is prepared, without ending it. */

    /* A database's. They may leave the work, and so the error, to `flush` or `commit`. */
    void (*sql)(txf_session *session, const txf_call *call);
    txf_status (*dedupe)(txf_session *session, struct txf_txn *txn, txf_bytes id, bool *first, txf_error *error);
    void (*bury)(txf_session *session, struct txf_txn *txn, const char *source, const txf_record *letter,
                 const txf_error *cause);
    txf_status (*flush)(txf_session *session, struct txf_txn *txn, txf_error *error);
    /* Sends the staged output too, so that the transaction's memory can be used again. */
    txf_status (*spill)(txf_session *session, struct txf_txn *txn, txf_error *error);
    txf_status (*savepoint)(txf_session *session, struct txf_txn *txn, txf_savepoint what, txf_error *error);
    /* Shows the database that an open transaction's owner has not frozen. */
    void (*ping)(txf_session *session);
    /* Gives the calls that wait for the commit. False if the transaction is more than those. */
    bool (*unsent)(txf_session *session, const txf_call **calls, size_t *count);
    /* Begins the transaction, and gives the driver's own handle. See txf_db_ops. */
    txf_status (*lend)(txf_session *session, struct txf_txn *txn, void **handle, txf_error *error);
    txf_status (*check_loan)(txf_session *session, bool ends, txf_error *error);

    /* A manager's. From now until the transaction ends, this thread's work on it is a part of that. */
    txf_status (*enlist)(txf_session *session, struct txf_txn *txn, txf_error *error);
} txf_session_ops;

struct txf_session {
    const txf_session_ops *ops;
    const txf_branch_ops *branch;     /* A database's or an XA resource's. */
    const txf_decider_ops *decides;   /* A database's. */
    char identity[TXF_IDENTITY_SIZE]; /* A decider's, known once it has claimed. */
    char site[TXF_IDENTITY_SIZE];     /* Likewise, for two-phase commits. It tells a database from a copy of it. */
};

txf_status txf_session_agree(txf_session *session, txf_error *error);
txf_status txf_session_claim_nothing(txf_session *session, txf_input *input, txf_error *error);
void txf_session_do_nothing(txf_session *session);

#endif
