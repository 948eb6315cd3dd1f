/* listeners FLOW_FILE SCENARIO [drain]
 *
 * SIGTERM stops it. SIGUSR1 pauses the flow $FLOW, and SIGUSR2 resumes it. It exits with txf_app_run()'s status. */
#include "listeners.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static const struct {
    const char *name;
    scenario *set_up;
} scenarios[] = {
    {"records", handle_records}, {"hook", handle_with_hook}, {"batches", handle_batches},
    {"adapter", adapt_batches},  {"feed", read_feed},        {"recoverer", adapt_and_recover},
    {"misuse", misuse},
};

static atomic_bool finished;

void report(const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    dprintf(STDOUT_FILENO, "> %s\n", line);
}

long number_at(txf_event *event, const char *path) {
    txf_bytes value = txf_get(NULL, event, path);
    char text[32];
    snprintf(text, sizeof text, "%.*s", (int)value.size, value.data ? value.data : "");
    return strtol(text, NULL, 10);
}

bool text_is(txf_event *event, const char *path, const char *text) {
    txf_bytes value = txf_get(NULL, event, path);
    return value.data && value.size == strlen(text) && memcmp(value.data, text, value.size) == 0;
}

bool is_mended(void) {
    const char *path = getenv("MENDED");
    return path && access(path, F_OK) == 0;
}

static sigset_t orders(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGUSR2);
    return signals;
}

/* Carries out signals, and reports each change of the flow's state. */
static void *supervise(void *app) {
    const char *flow = getenv("FLOW");
    sigset_t signals = orders();
    txf_flow_state last = {0};
    while (!finished) {
        int order = sigtimedwait(&signals, NULL, &(struct timespec){.tv_nsec = 10000000});
        if (order == SIGTERM)
            txf_app_stop(app);
        if (order == SIGUSR1 || order == SIGUSR2)
            (order == SIGUSR1 ? txf_app_pause : txf_app_resume)(app, flow);
        txf_flow_state now = {0};
        txf_app_flow_state(app, flow, &now);
        if (now.ready != last.ready || now.paused != last.paused || now.waiting != last.waiting)
            report("state%s%s%s", now.ready ? " ready" : "", now.paused ? " paused" : "",
                   now.waiting ? " waiting" : "");
        last = now;
    }
    return NULL;
}

static txf_status run(txf_app *app, bool drain, txf_error *error) {
    pthread_t supervisor;
    pthread_create(&supervisor, NULL, supervise, app);
    txf_status status = txf_app_run(app, &(txf_run_options){.drain = drain}, error);
    finished = true;
    pthread_join(supervisor, NULL);
    return status;
}

int main(int count, char **arguments) {
    scenario *set_up = NULL;
    for (size_t i = 0; count > 2 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(scenarios[i].name, arguments[2]) == 0)
            set_up = scenarios[i].set_up;
    if (!set_up) {
        fputs("usage: listeners FLOW_FILE SCENARIO [drain]\n", stderr);
        return 64;
    }
    sigset_t signals = orders();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    txf_app *app;
    txf_error error;
    txf_status status = txf_app_open(&app, arguments[1], &error);
    if (status == TXF_OK)
        status = set_up(app, &error);
    if (status == TXF_OK)
        status = run(app, count > 3, &error);
    if (status != TXF_OK)
        txf_app_print_error(app, &error, stderr);
    txf_app_free(app);
    return (int)status;
}
