#include "flow/step.h"

typedef struct if_step {
    txf_expression *condition;
    txf_steps *then, *otherwise;
} if_step;

static const txf_option options[] = {
    {.key = "if",
     .type = TXF_OPTION_EXPRESSION,
     .offset = offsetof(if_step, condition),
     .doc = "The condition. Only nil and false are false."},
    {.key = "then",
     .type = TXF_OPTION_STEPS,
     .required = true,
     .offset = offsetof(if_step, then),
     .doc = "The steps for when it holds."},
    {.key = "else",
     .type = TXF_OPTION_STEPS,
     .offset = offsetof(if_step, otherwise),
     .doc = "The steps for when it does not."},
    {0},
};

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const if_step *self = step;
    txf_value condition;
    TXF_RETURN_ON_ERROR(txf_evaluate(self->condition, frame, &condition, error));
    return txf_run_steps(txf_value_is_true(condition) ? self->then : self->otherwise, frame, error);
}

const txf_step_type txf_if_step = {options, sizeof(if_step), NULL, run};
