/* A thread that turns one listener. */
#ifndef TXF_APP_RUNNER_H
#define TXF_APP_RUNNER_H

#include "flow/flow.h"

typedef enum txf_phase { TXF_PHASE_RUNNING, TXF_PHASE_SETTLED, TXF_PHASE_CLOSED } txf_phase;

typedef struct txf_runner {
    const txf_flow *flow;
    txf_host *host;
    txf_worker *worker;          /* NULL in a publisher. */
    struct txf_journal *journal; /* A publisher's. */
    txf_plan plan;               /* A publisher's. */
    txf_listener *listener;
    txf_listener_status *status;
    pthread_t thread;
    _Atomic txf_phase ordered, phase;
    bool clean;         /* Set before the order to close: the flow's output is all published. */
    atomic_bool failed; /* It has stopped by itself, */
    txf_error error;    /* and why. */
} txf_runner;

void txf_runner_start(txf_runner *runner, const txf_listener_setup *setup);

#endif
