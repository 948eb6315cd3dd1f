#ifndef TXF_FLOW_STEP_H
#define TXF_FLOW_STEP_H

#include "flow/expression.h"

typedef struct txf_step_type {
    const txf_option *options; /* The first is the step's own key. */
    size_t size;
    txf_status (*finish)(void *step, txf_loader *loader, const txf_node *node, txf_error *error); /* May be NULL. */
    txf_status (*run)(const void *step, txf_frame *frame, txf_error *error);
} txf_step_type;

typedef struct txf_step {
    const txf_step_type *type;
    const void *config;
    const char *place;
} txf_step;

typedef struct txf_steps {
    size_t count;
    txf_step items[];
} txf_steps;

txf_status txf_load_steps(txf_loader *loader, const txf_node *node, const char *what, txf_steps **out,
                          txf_error *error);

/* `steps` may be NULL. */
txf_status txf_run_steps(const txf_steps *steps, txf_frame *frame, txf_error *error);

extern const txf_step_type txf_sql_step, txf_send_step, txf_dedupe_step, txf_set_step, txf_if_step, txf_throw_step,
    txf_log_step;

#endif
