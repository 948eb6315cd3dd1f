#include "flow/step.h"

typedef struct do_step {
    txf_steps *steps;
} do_step;

static const txf_option options[] = {
    {.key = "do",
     .type = TXF_OPTION_STEPS,
     .offset = offsetof(do_step, steps),
     .doc = "A group of steps. With `transaction: commit` they commit together."},
    {0},
};

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    return txf_run_steps(((const do_step *)step)->steps, frame, error);
}

const txf_step_type txf_do_step = {options, sizeof(do_step), NULL, run, .takes_transaction = true};
