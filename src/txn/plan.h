/* Turns what a flow reads and writes into the way that it commits. */
#ifndef TXF_TXN_PLAN_H
#define TXF_TXN_PLAN_H

#include "txn/resource.h"

enum { TXF_MAX_SINKS = 8 };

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
} txf_plan;

/* Pure. Refuses resources that cannot commit together. */
txf_status txf_plan_make(txf_plan *out, const txf_needs *needs, txf_error *error);

/* Whether output goes through the decider's journal, and so appears just after its commit. */
static inline bool txf_plan_is_journaled(const txf_plan *plan) {
    return plan->decider->type->role == TXF_DATABASE;
}

#endif
