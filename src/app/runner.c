#include "app/runner.h"

#define TICK (5 * TXF_MILLISECOND)

static void turn_until_told(txf_runner *runner, txf_host *host) {
    while (runner->ordered == TXF_PHASE_RUNNING || txf_listener_is_busy(runner->listener)) {
        txf_time nap;
        txf_error error;
        if (txf_listener_turn(runner->listener, &nap, &error)) {
            runner->error = error;
            runner->failed = true;
            host->stopping = true;
            return;
        }
        for (; nap > 0 && runner->ordered == TXF_PHASE_RUNNING; nap -= 4 * TICK)
            txf_sleep(TXF_MIN(nap, 4 * TICK));
    }
}

static void *run(void *argument) {
    txf_runner *runner = argument;
    locale_t earlier = txf_use_plain_numbers();
    turn_until_told(runner, runner->host);
    txf_listener_settle(runner->listener);
    runner->phase = TXF_PHASE_SETTLED;
    while (runner->ordered != TXF_PHASE_CLOSED)
        txf_sleep(TICK);
    if (runner->clean)
        txf_listener_mark_clean(runner->listener);
    txf_listener_close(runner->listener);
    if (runner->worker)
        txf_worker_free(runner->worker);
    txf_restore_locale(earlier);
    runner->phase = TXF_PHASE_CLOSED;
    return NULL;
}

void txf_runner_start(txf_runner *runner, const txf_listener_setup *setup) {
    runner->listener = txf_listener_new(setup);
    runner->status = txf_listener_status_of(runner->listener);
    runner->thread = txf_start_thread(runner->worker ? "txf:worker" : "txf:publisher", run, runner);
}
