/* A txf_transaction is a scope: one begin and its end. Scopes that join share the fate of one `unit`.
 *
 * S1  A unit's first error sticks, and a unit with an error does not commit.
 * S2  Only the innermost open scope does work. */
#ifndef TXF_API_SCOPE_H
#define TXF_API_SCOPE_H

#include "api/pool.h"

typedef enum txf_scope_kind {
    TXF_SCOPE_ENDED,
    TXF_SCOPE_OWNER,   /* It has a transaction from the pool. */
    TXF_SCOPE_HANDLER, /* It is a part of a message's transaction. */
    TXF_SCOPE_JOINED,
    TXF_SCOPE_NESTED,
    TXF_SCOPE_BARE,
} txf_scope_kind;

typedef struct txf_duty {
    struct txf_duty *next;
    txf_work *work;
    void *argument;
} txf_duty;

struct txf_transaction {
    txf_scope_kind kind;
    txf_app *app;
    txf_txn *txn; /* NULL in a bare scope. */
    const txf_uses *uses;
    txf_transaction *outer, *inner, *unit;
    txf_duty *duties; /* A unit's work before the commit, the latest first. */
    txf_frame *frame; /* The one being handled, whose bytes need no copy. May be NULL. */
    bool may_rerun;   /* It is inside a handler that is not irreversible. */
    bool has_batch;   /* So `frame` is only the first. */
    bool rollback_only;
    bool in_callback; /* txflow ends it, and the program must not. */
    txf_error error;  /* A unit's. Only `status` is set while that is TXF_OK. */
};

/* Fills only what every scope has. */
void txf_scope_init(txf_transaction *scope, txf_scope_kind kind, txf_app *app, txf_txn *txn, const txf_uses *uses);

bool txf_scope_is_overdue(const txf_transaction *scope);
txf_status txf_scope_check(txf_transaction *scope);

/* What each call starts with. Unless it gives TXF_OK, the call does nothing. */
static inline txf_status txf_scope_enter(txf_transaction *scope) {
    bool plain = scope && scope->kind && !scope->inner && !scope->unit->error.status && scope->txn &&
                 scope->txn->deadline == TXF_NEVER && !scope->txn->borrower && !scope->txn->plan->part_count;
    return plain ? TXF_OK : txf_scope_check(scope);
}

/* S1. These give the status that has stuck. `error` is read only if `status` is not TXF_OK. */
txf_status txf_scope_keep(txf_transaction *scope, txf_status status, const txf_error *error);
txf_status txf_scope_refuse(txf_transaction *scope, const char *format, ...) TXF_PRINTF(2, 3);
txf_status txf_scope_take_result(txf_transaction *scope, txf_status result); /* Of the program's function. */

/* Joins this thread's work on the scope's XA resources to its transaction. */
txf_status txf_scope_enlist(txf_transaction *scope, txf_error *error);

/* In the order given. One may add others. */
void txf_scope_do_duties(txf_transaction *scope);

/* Closes what the program has left open in a unit, does its duties if it is to commit, and ends its loans. */
txf_status txf_scope_wind_up(txf_transaction *scope, bool commits);

/* transaction.c. Runs the work inside a savepoint. Its SQL may wait until the end unless it is `eager`. */
txf_status txf_scope_try(txf_transaction *outer, bool eager, txf_work *work, void *argument, txf_error *error);

/* transaction.c. For what a call gives back. */
txf_arena *txf_scope_memory(txf_transaction *scope);

/* Finds the named resource among the scope's, or else the only one that fits. NULL if an error has stuck. */
txf_resource *txf_scope_resource(txf_transaction *scope, const char *name, txf_need need);

/* Gives bytes that live as long as the transaction. */
txf_bytes txf_scope_hold(const txf_transaction *scope, txf_bytes bytes);

#endif
