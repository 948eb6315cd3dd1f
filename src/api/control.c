/* Looks at an app that runs, and steers it. */
#include "app/app.h"

#include "app/crew.h"

static txf_status set_pause(txf_app *app, const char *name, bool pause) {
    txf_flow *flow = app ? txf_file_flow(&app->file, name) : NULL;
    if (flow)
        flow->pause = pause;
    return flow ? TXF_OK : TXF_INVALID;
}

txf_status txf_app_pause(txf_app *app, const char *flow) {
    return set_pause(app, flow, true);
}

txf_status txf_app_resume(txf_app *app, const char *flow) {
    return set_pause(app, flow, false);
}

txf_status txf_app_flow_state(txf_app *app, const char *flow, txf_flow_state *out) {
    const txf_flow *found = app && out ? txf_file_flow(&app->file, flow) : NULL;
    if (found)
        *out = txf_crew_state_of(app->crew, found);
    return found ? TXF_OK : TXF_INVALID;
}

txf_status txf_app_flush(txf_app *app, int64_t timeout_ms, txf_error *error) {
    error = error ? error : &(txf_error){0};
    if (!app || timeout_ms < 0)
        return txf_fail_coded(error, TXF_INVALID, TXF_MISUSE, "the app is NULL, or the timeout is negative");
    txf_time deadline = txf_now(&app->file.host) + TXF_MIN(timeout_ms, INT32_MAX) * TXF_MILLISECOND;
    return txf_crew_flush_program(app->crew, deadline, error);
}
