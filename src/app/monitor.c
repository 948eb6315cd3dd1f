#include "app/monitor.h"

#include <inttypes.h>
#include <unistd.h>

#include "admin/server.h"
#include "app/app.h"
#include "app/gauges.h"
#include "base/progress.h"

#define TICK (20 * TXF_MILLISECOND)
#define SHORTEST_REST TXF_SECOND
#define LONGEST_REST (10 * TXF_SECOND)
#define RECOUNT_EVERY (60 * TXF_SECOND)
enum { RESTS_PER_ROUND = 20, USUAL_WAL_PER_EVENT = 500 };

struct txf_monitor {
    txf_crew *crew;
    txf_admin *admin;
    pthread_t thread;
    atomic_bool stopping;

    pthread_mutex_t mutex;
    txf_flow_report *flows;
    txf_doubt_gauges doubts;

    struct recount {
        txf_time not_before, due;
        uint64_t made; /* This instance's letters, at the last count. */
    } *recounts;

    bool shows_progress;
    txf_progress progress;
};

static txf_counters count(const txf_crew *crew, const txf_flow *flow) {
    txf_counters out = {};
    bool ready = true;
    bool waiting = false;
    bool held = false;
    bool has_lanes = false;
    for (size_t i = 0; i < crew->runners.count; i++) {
        const txf_runner *runner = crew->runners.items[i];
        const txf_listener_status *status = runner->status;
        if (runner->flow != flow)
            continue;
        waiting |= status->waiting || status->blocked;
        held |= status->held || status->paused;
        if (!runner->worker)
            continue;
        out.state = "running";
        ready &= status->ready;
        has_lanes |= status->has_lanes;
        out.messages += status->handled;
        out.commits += status->commits;
        out.retries += status->retries;
        out.repeats += status->repeats;
        out.dead_letters += status->dead_letters;
        for (size_t j = 0; j <= TXF_DELAY_BOUNDS; j++)
            out.delays[j] += status->delays.counts[j];
        out.delay_milliseconds += status->delays.milliseconds;
    }
    out.is_stuck = waiting || held;
    if (out.state)
        out.state = held ? "paused" : waiting ? "waiting" : !ready ? "starting" : has_lanes ? "running" : "standing by";
    return out;
}

static void report(void *monitor, txf_report *out) {
    txf_monitor *self = monitor;
    pthread_mutex_lock(&self->mutex);
    for (size_t i = 0; i < out->file->flows.count; i++) {
        out->flows[i] = self->flows[i];
        out->flows[i].counters = count(self->crew, self->flows[i].flow);
    }
    out->doubts = self->doubts;
    pthread_mutex_unlock(&self->mutex);
}

static bool is_ready(void *monitor) {
    const txf_crew *crew = ((txf_monitor *)monitor)->crew;
    return txf_crew_is_ready(crew) && !crew->file->host.stopping;
}

static void count_letters(txf_monitor *self, txf_meter *meter, size_t index, uint64_t made, txf_gauges *gauges) {
    struct recount *recount = &self->recounts[index];
    txf_time began = txf_now(&meter->file->host);
    gauges->dead_letters = self->flows[index].gauges.dead_letters;
    if (!meter->file->admin_address || gauges->trouble.status || began < recount->not_before ||
        (made == recount->made && began < recount->due))
        return;
    txf_meter_letters(meter, self->flows[index].flow, gauges);
    txf_time taken = txf_now(&meter->file->host) - began;
    *recount = (struct recount){began + taken * RESTS_PER_ROUND, began + RECOUNT_EVERY, made};
}

static void measure(txf_monitor *self, txf_meter *meter) {
    txf_meter_begin_round(meter);
    for (size_t i = 0; i < meter->file->flows.count && !self->stopping; i++) {
        txf_counters counters = count(self->crew, self->flows[i].flow);
        if (!counters.state)
            continue;
        txf_gauges gauges = txf_meter_flow(meter, self->flows[i].flow);
        count_letters(self, meter, i, counters.dead_letters, &gauges);
        pthread_mutex_lock(&self->mutex);
        self->flows[i].gauges = gauges;
        self->flows[i].counters = counters;
        pthread_mutex_unlock(&self->mutex);
    }
    txf_doubt_gauges doubts = txf_meter_doubts(meter);
    pthread_mutex_lock(&self->mutex);
    self->doubts = doubts;
    pthread_mutex_unlock(&self->mutex);
}

static void *run(void *monitor) {
    txf_monitor *self = monitor;
    txf_host *host = &self->crew->file->host;
    txf_meter meter;
    txf_meter_init(&meter, self->crew->file);
    while (!self->stopping) {
        txf_time began = txf_now(host);
        measure(self, &meter);
        txf_time rest = TXF_MIN(TXF_MAX((txf_now(host) - began) * RESTS_PER_ROUND, SHORTEST_REST), LONGEST_REST);
        for (; rest > 0 && !self->stopping; rest -= TICK)
            txf_sleep(TICK);
    }
    txf_meter_free(&meter);
    return NULL;
}

txf_status txf_monitor_start(txf_monitor **out, txf_crew *crew, bool drains, txf_error *error) {
    txf_file *file = crew->file;
    bool shows_progress = drains && isatty(STDERR_FILENO) && !file->host.log.json;
    *out = NULL;
    if (!file->admin_address && !shows_progress)
        return TXF_OK;
    txf_monitor *self = *out = txf_alloc(sizeof *self);
    *self = (txf_monitor){.crew = crew,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .flows = txf_alloc(file->flows.count * sizeof *self->flows),
                          .recounts = txf_alloc(file->flows.count * sizeof *self->recounts),
                          .doubts = {-1, -1, -1},
                          .shows_progress = shows_progress};
    for (size_t i = 0; i < file->flows.count; i++)
        self->flows[i] =
            (txf_flow_report){file->flows.items[i], txf_app_guarantee(file->flows.items[i]), txf_unknown_gauges()};
    self->thread = txf_start_thread("txf:monitor", run, self);
    return file->admin_address ? txf_admin_start(&self->admin, file, (txf_admin_source){report, is_ready, self}, error)
                               : TXF_OK;
}

/* The lag is from some moments ago, so the total is what had been handled by then, and the lag. */
void txf_monitor_show_progress(txf_monitor *monitor) {
    if (!monitor || !monitor->shows_progress)
        return;
    txf_file *file = monitor->crew->file;
    uint64_t done = 0;
    uint64_t total = 0;
    pthread_mutex_lock(&monitor->mutex);
    for (size_t i = 0; i < file->flows.count; i++) {
        const txf_flow_report *flow = &monitor->flows[i];
        const txf_backlog *backlog = &flow->gauges.backlog;
        if (backlog->messages < 0 && backlog->bytes < 0) /* A file shows its own. */
            continue;
        uint64_t handled = count(monitor->crew, flow->flow).messages;
        uint64_t left =
            backlog->messages >= 0 ? (uint64_t)backlog->messages : (uint64_t)backlog->bytes / USUAL_WAL_PER_EVENT;
        done += handled;
        total += TXF_MAX(handled, flow->counters.messages + left);
    }
    pthread_mutex_unlock(&monitor->mutex);
    char unit[64];
    snprintf(unit, sizeof unit, "about %" PRIu64 " messages", total);
    if (total)
        txf_progress_show_share(&monitor->progress, &file->host, (double)done / (double)total, unit);
}

bool txf_monitor_stop(txf_monitor *monitor, txf_time deadline) {
    if (!monitor)
        return true;
    txf_progress_end(&monitor->progress);
    txf_admin_stop(monitor->admin);
    monitor->stopping = true;
    if (!txf_join_thread(monitor->thread, deadline - txf_now(&monitor->crew->file->host)))
        return false;
    free(monitor->recounts);
    free(monitor->flows);
    free(monitor);
    return true;
}
