/* A resource that is prepared before the decider commits, and committed after it. */
#ifndef TXF_TXN_BRANCH_H
#define TXF_TXN_BRANCH_H

#include "txn/input.h"

#define TXF_GID_PREFIX "txflow1-"

enum { TXF_GID_SIZE = 65, TXF_RECEIPT_SIZE = 24 }; /* X/Open allows 64 bytes. */

/* Both are letters, digits and hyphens, so they can stand in SQL. */
typedef struct txf_xid {
    char gid[TXF_GID_SIZE];       /* Of the whole transaction. It names the decider, the time and a token. */
    char qualifier[TXF_GID_SIZE]; /* Tells its branches on one server apart. */
} txf_xid;

typedef TXF_LIST(txf_xid) txf_xids;

/* A journal row whose token is below this has it from a gid, and waits for that transaction's branches. */
#define TXF_GID_TOKENS ((uint64_t)1 << 60)

void txf_gid_make(char out[TXF_GID_SIZE], const char *decider, txf_host *host);
bool txf_gid_names(const char *gid, const char *decider);
int64_t txf_gid_time(const char *gid); /* Milliseconds since 1970. */
uint64_t txf_gid_token(const char *gid);

/* Appends the branch if txflow has named it. */
void txf_xids_add(txf_xids *list, txf_bytes gid, txf_bytes qualifier);

/* How a prepared branch is to end, and what came of it. */
typedef struct txf_ending {
    bool commit;
    bool evict; /* Its owner has had its time: end a session that still holds the branch. */

    bool absent;           /* The resource does not have it, so someone else has ended it. */
    const char *heuristic; /* What the resource did on its own: "committed", "rolled back", "mixed" or "unknown". */
    bool remembered;       /* The resource lists it until it is told to forget it. */
} txf_ending;

typedef struct txf_vote {
    bool wrote;
    char receipt[TXF_RECEIPT_SIZE]; /* By which the resource can tell the outcome later. May be empty. */
} txf_vote;

struct txf_session;
struct txf_txn;

/* The session's `commit` and `rollback` end a branch that has not been prepared. */
typedef struct txf_branch_ops {
    /* Sends all the work that is left. */
    txf_status (*vote)(struct txf_session *session, struct txf_txn *txn, txf_vote *vote, txf_error *error);
    /* May clear `vote->wrote`. After TXF_OUTAGE the branch may be prepared, and after any other error it is not. */
    txf_status (*prepare)(struct txf_session *session, struct txf_txn *txn, txf_vote *vote, txf_error *error);

    /* These work on any session's branches, outside a transaction. After an error, nothing is known. */
    txf_status (*scan)(struct txf_session *session, txf_xids *prepared, txf_error *error);
    txf_status (*finish)(struct txf_session *session, const txf_xid *xid, txf_ending *ending, txf_error *error);
    /* Of a branch that was to commit and is gone: sets *heuristic if it did not. May be NULL. */
    txf_status (*audit)(struct txf_session *session, txf_bytes receipt, const char **heuristic, txf_error *error);
    txf_status (*forget)(struct txf_session *session, const txf_xid *xid, txf_error *error); /* May be NULL. */
} txf_branch_ops;

typedef struct txf_heuristic {
    const char *gid, *resource, *decision, *outcome;
} txf_heuristic;

/* A database that decides for branches. */
typedef struct txf_decider_ops {
    /* Sends all the work but the journal's, and the decision row, and returns once the database has them. */
    txf_status (*decide)(struct txf_session *session, struct txf_txn *txn, const char *branches, txf_error *error);
    /* After the commit and every branch's: releases the output, and deletes the decision. */
    void (*conclude)(struct txf_session *session, struct txf_txn *txn);
    txf_status (*note)(struct txf_session *session, const txf_heuristic *heuristic, txf_error *error);
    /* Fails unless the flow's decided branches have all committed. */
    txf_status (*settle)(struct txf_txn *txn, txf_error *error);
} txf_decider_ops;

#endif
