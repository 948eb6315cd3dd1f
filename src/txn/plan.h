/* Turns what a flow reads and writes into the way that it commits. */
#ifndef TXF_TXN_PLAN_H
#define TXF_TXN_PLAN_H

#include "txn/resource.h"

enum { TXF_MAX_SINKS = 8, TXF_MAX_PARTS = 8 };

typedef struct txf_write {
    txf_resource *resource;
    const char *place; /* Of the step, in the flow file. */
} txf_write;

typedef struct txf_needs {
    const char *flow;
    txf_resource *input; /* NULL for a transaction that no message starts. */
    const txf_write *writes;
    size_t write_count;
    bool dead_letters;
    bool dead_letter_queue; /* The input is a queue table, with another beside it for its dead letters. */
    txf_resource *decider;  /* One that has to decide, or NULL. */
    txf_resource *spare;    /* A database that can decide for XA resources, if none is written. May be NULL. */
    txf_arena *arena;       /* For the plan's parts. */
} txf_needs;

typedef struct txf_sink {
    txf_resource *broker;
    struct txf_journal *journal; /* Attached by whoever runs the flow, if the plan is journaled. */
} txf_sink;

typedef struct txf_plan {
    const char *flow;
    txf_resource *decider; /* Its local commit is the commit point. */
    txf_sink sinks[TXF_MAX_SINKS];
    size_t sink_count;
    txf_resource *dead_letters; /* NULL if the flow writes none. */
    bool dead_letter_queue;

    /* One plan for each other resource that has a transaction of its own. The first `branch_count` are prepared before
     * the decider commits. The rest commit before it, in order. */
    struct txf_plan *parts;
    size_t part_count, branch_count;

    bool irreversible; /* No rollback undoes all of a run, so messages run alone and are not run again idly. */
    bool catches;      /* An error must come from the very step that caused it. */
    bool cannot_wait;  /* Someone is waiting for an answer, so output is accepted while its broker is away. */
    bool is_part;      /* It has no journal. */
    bool is_branch;
    bool recovers;   /* It has no transactions, and settles those of others. */
    bool relays;     /* Its one part is a broker that commits whole batches, before the input's broker does. */
    bool of_program; /* A program begins its transactions, so txflow cannot run one again. */
    bool publishes;  /* It empties the journal, and adds nothing to it. */
} txf_plan;

/* The one among those written that is to decide, or NULL. */
txf_resource *txf_plan_choose_database(const txf_needs *needs);

/* Pure. Refuses resources that cannot commit together. */
txf_status txf_plan_make(txf_plan *out, const txf_needs *needs, txf_error *error);

/* Pure. The plan of `commit: ordered`: the resources that are written commit one after another, and the input's
 * position with the last of them or after it. `first` names those that go before the rest. */
txf_status txf_plan_make_ordered(txf_plan *out, const txf_needs *needs, txf_resource *const *first, size_t first_count,
                                 txf_error *error);

txf_status txf_plan_add_sink(txf_plan *plan, txf_resource *broker, txf_error *error);

/* Whether a failure can leave some of its resources committed. */
static inline bool txf_plan_can_tear(const txf_plan *plan) {
    return plan->part_count > plan->branch_count;
}

/* Whether output goes through the decider's journal, and so appears just after its commit. */
static inline bool txf_plan_is_journaled(const txf_plan *plan) {
    return plan->decider->type->role == TXF_DATABASE;
}

#endif
