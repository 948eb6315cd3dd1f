#include "app/repair/repair.h"

#include "app/crew.h"
#include "flow/program.h"

#define GIVE_UP_AFTER (30 * TXF_SECOND)
enum { MOST_SETBACKS = 12 };

/* When Kafka decides no lease keeps two commands apart, and they fence each other until one naps for long enough. */
static txf_time give_way(txf_host *host, uint32_t earlier_setbacks) {
    return (txf_time)(host->random(host) % (uint64_t)txf_backoff(2 * TXF_SECOND, 16 * TXF_SECOND, earlier_setbacks));
}

static txf_status turn_until_done(const txf_listener_setup *setup, txf_listener *listener, txf_repair_done *is_done,
                                  txf_error *error) {
    txf_host *host = setup->plan->decider->host;
    const txf_listener_status *status = txf_listener_status_of(listener);
    uint64_t handled = 0;
    uint32_t setbacks = 0;
    for (txf_time progress_at = txf_now(host); !is_done(setup->context, listener);) {
        if (host->stopping)
            return txf_fail(error, TXF_FAILED, "stopped before the end");
        if (txf_now(host) > progress_at + GIVE_UP_AFTER || setbacks > MOST_SETBACKS) {
            txf_error_set(error, TXF_FAILED, "", "gave up, having made no progress for a while");
            return txf_error_hint(error, "The log above has the cause. The command can be run again.");
        }
        txf_time nap;
        TXF_RETURN_ON_ERROR(txf_listener_turn(listener, &nap, error));
        if (nap && !txf_plan_is_journaled(setup->plan)) {
            nap += give_way(host, setbacks++);
            progress_at += nap;
        }
        for (; nap > 0 && !host->stopping; nap -= TXF_TICK)
            txf_sleep(TXF_TICK);
        if (status->handled > handled) {
            progress_at = txf_now(host);
            setbacks = 0;
        }
        handled = status->handled;
    }
    return TXF_OK;
}

txf_status txf_repair_drive(const txf_listener_setup *setup, txf_repair_done *is_done, txf_repair_totals *totals,
                            txf_error *error) {
    locale_t earlier = txf_use_plain_numbers();
    txf_listener_setup patient = *setup;
    patient.patience = 10 * TXF_TICK;
    txf_listener *listener = txf_listener_new(&patient);
    txf_status status = turn_until_done(setup, listener, is_done, error);
    const txf_listener_status *counts = txf_listener_status_of(listener);
    totals->handled += counts->handled;
    totals->dead_letters += counts->dead_letters;
    totals->held |= counts->held;
    txf_listener_settle(listener);
    txf_listener_free(listener);
    txf_restore_locale(earlier);
    return status;
}

txf_status txf_repair_begin_steps(txf_app *app, txf_flow *flow, txf_error *error) {
    for (size_t i = 0; i < flow->calls.count; i++) {
        if (!flow->calls.items[i]->run) {
            txf_error_set(error, TXF_INVALID, "", "flow \"%s\" calls the C function \"%s\", which is not registered",
                          flow->name, flow->calls.items[i]->name);
            return txf_error_hint(error, "The program that has it can do this through <txflow/repair.h>.");
        }
    }
    if (atomic_exchange(&app->crew->has_run, true))
        return txf_fail_coded(error, TXF_INVALID, TXF_MISUSE, "an app's flows run only once");
    txf_crew_start_publishers(app->crew, flow);
    return TXF_OK;
}

txf_status txf_repair_end_steps(txf_app *app, txf_status status, txf_error *error) {
    txf_crew *crew = app->crew;
    if (status == TXF_OK && !txf_crew_await_publishers(crew, txf_now(&app->file.host) + GIVE_UP_AFTER)) {
        status = txf_fail(error, TXF_FAILED, "the work has committed, but output may still be in the journal");
        txf_error_hint(error, "The flow publishes it when it can.");
    }
    if (!txf_crew_stop_flows(crew, false) && status == TXF_OK)
        status = txf_fail(error, TXF_FAILED, "the publishers did not stop within shutdown_timeout");
    for (size_t i = 0; i < crew->runners.count; i++) {
        if (crew->runners.items[i]->failed) {
            *error = crew->runners.items[i]->error;
            status = txf_error_prefix(error, "the flow's publisher has stopped");
        }
    }
    return status;
}
