/* Starts a file's workers and publishers, watches them, and stops them in order. */
#include "app/app.h"

#include <inttypes.h>

#include "app/runner.h"
#include "base/text.h"
#include "inputs/http_server.h"
#include "listener/publisher.h"
#include "store/journal.h"
#include "store/sweeper.h"

#define TICK (10 * TXF_MILLISECOND)
#define IDLE_TICK (100 * TXF_MILLISECOND)
#define PATIENCE (100 * TXF_MILLISECOND)
#define LONGEST_LAST_PUBLISHING (10 * TXF_SECOND)
#define LONGEST_LAST_SWEEP TXF_SECOND
enum { SPARE_ROUNDS = 8 };

typedef struct crew {
    txf_file *file;
    TXF_LIST(txf_runner *) runners;
    TXF_LIST(txf_sweeper *) sweepers;
    pthread_rwlock_t gate;
    unsigned round;
    uint64_t handled_before_round;
} crew;

typedef enum { WORKERS = 1, PUBLISHERS = 2, EVERYONE = WORKERS | PUBLISHERS } group;

static bool belongs(const txf_runner *runner, group wanted) {
    return wanted & (runner->worker ? WORKERS : PUBLISHERS);
}

static txf_runner *add_runner(crew *self, const txf_flow *flow) {
    txf_runner *runner = *TXF_APPEND(self->runners) = txf_alloc(sizeof *runner);
    runner->flow = flow;
    runner->host = &self->file->host;
    return runner;
}

static void attach_journal(txf_flow *flow, const txf_resource *decider, const txf_resource *broker,
                           txf_journal *journal) {
    for (size_t i = 0; i < flow->plans.count; i++) {
        txf_plan *plan = flow->plans.items[i];
        for (size_t j = 0; j < plan->sink_count && plan->decider == decider; j++)
            if (plan->sinks[j].broker == broker)
                plan->sinks[j].journal = journal;
    }
}

static void add_publishers(crew *self, txf_flow *flow, const txf_plan *plan) {
    for (size_t i = 0; i < plan->sink_count && txf_plan_is_journaled(plan); i++) {
        if (plan->sinks[i].journal)
            continue;
        txf_runner *runner = add_runner(self, flow);
        runner->journal = txf_journal_new();
        attach_journal(flow, plan->decider, plan->sinks[i].broker, runner->journal);
        txf_listener_setup setup = txf_publisher_setup(&runner->plan, plan, &plan->sinks[i]);
        setup.patience = PATIENCE;
        txf_runner_start(runner, &setup);
    }
}

static void add_worker(crew *self, const txf_flow *flow, const txf_source *source) {
    txf_runner *runner = add_runner(self, flow);
    runner->worker = txf_worker_new(flow, source->input.format);
    txf_runner_start(runner, &(txf_listener_setup){
                                 .name = flow->id,
                                 .plan = &source->plan,
                                 .policy = &flow->policy,
                                 .input = source->input.type->open(&source->input),
                                 .dead_letter_topic = source->dead_letter_topic,
                                 .handle = txf_worker_handle,
                                 .recover = flow->failure_steps ? txf_worker_recover : NULL,
                                 .context = runner->worker,
                                 .gate = &self->gate,
                                 .patience = PATIENCE,
                             });
}

static void start_flow(crew *self, txf_flow *flow) {
    for (size_t i = 0; i < flow->plans.count; i++)
        add_publishers(self, flow, flow->plans.items[i]);
    for (size_t i = 0; i < flow->sources.count; i++)
        for (int64_t j = 0; j < flow->sources.items[i]->workers; j++)
            add_worker(self, flow, flow->sources.items[i]);
    for (const txf_claims *claims = flow->dedupes; claims; claims = claims->next)
        *TXF_APPEND(self->sweepers) = txf_sweeper_start(claims->database, flow->id, claims->keep);
}

static bool is_chosen(const txf_flow *flow, const txf_run_options *options) {
    for (size_t i = 0; i < options->flow_count; i++)
        if (strcmp(options->flows[i], flow->name) == 0)
            return true;
    return options->flow_count == 0;
}

static txf_status check_choice(const txf_file *file, const txf_run_options *options, txf_error *error) {
    if (file->flows.count == 0)
        return txf_fail(error, TXF_INVALID, "the file has no flows");
    for (size_t i = 0; i < options->flow_count; i++) {
        txf_nearest nearest = {.wanted = txf_bytes_of(options->flows[i])};
        bool found = false;
        for (size_t j = 0; j < file->flows.count; j++) {
            found |= txf_bytes_is(nearest.wanted, file->flows.items[j]->name);
            txf_nearest_offer(&nearest, txf_bytes_of(file->flows.items[j]->name));
        }
        if (!found) {
            txf_error_set(error, TXF_INVALID, "", "the file has no flow named \"%s\"", options->flows[i]);
            return txf_error_hint(error, "Did you mean \"%.*s\"?", TXF_SHOW(nearest.best));
        }
    }
    return TXF_OK;
}

static bool are_ready(const crew *self) {
    for (size_t i = 0; i < self->runners.count; i++)
        if (self->runners.items[i]->worker && !self->runners.items[i]->status->ready)
            return false;
    return true;
}

static void begin_round(crew *self, group wanted) {
    self->round++;
    for (size_t i = 0; i < self->runners.count; i++)
        if (belongs(self->runners.items[i], wanted))
            self->runners.items[i]->status->goal = self->round;
}

/* One flow's output can be another's input, so the rounds go on until one finds nothing to do. Their limit lets a
 * message pass through every flow, and ends the drain under a load that never stops. */
static txf_status watch_drain(crew *self, bool *drained, txf_error *error) {
    uint64_t handled = 0;
    bool reached = true;
    for (size_t i = 0; i < self->runners.count; i++) {
        const txf_runner *runner = self->runners.items[i];
        if (runner->status->held) {
            txf_error_set(error, TXF_FAILED, "", "flow \"%s\" is paused at a message that keeps failing",
                          runner->flow->name);
            return txf_error_hint(error, "The log above has the cause.");
        }
        reached &= runner->status->reached == self->round;
        handled += runner->status->handled;
    }
    if (!reached)
        return TXF_OK;
    *drained =
        self->round >= 2 && (handled == self->handled_before_round || self->round > self->runners.count + SPARE_ROUNDS);
    self->handled_before_round = handled;
    if (!*drained)
        begin_round(self, EVERYONE);
    return TXF_OK;
}

static txf_status watch(crew *self, bool drain, txf_error *error) {
    txf_host *host = &self->file->host;
    bool ready = false;
    for (bool drained = false; !drained && !host->stopping; txf_sleep(ready && !drain ? IDLE_TICK : TICK)) {
        if (!ready && are_ready(self)) {
            ready = true;
            txf_log_write(&host->log, TXF_LOG_ALWAYS, NULL, "ready");
        }
        if (ready && drain)
            TXF_RETURN_ON_ERROR(watch_drain(self, &drained, error));
    }
    return TXF_OK;
}

static bool bring_to(crew *self, group wanted, txf_phase phase, txf_time deadline) {
    for (size_t i = 0; i < self->runners.count; i++)
        if (belongs(self->runners.items[i], wanted))
            self->runners.items[i]->ordered = phase;
    for (size_t i = 0; i < self->runners.count; i++)
        for (; belongs(self->runners.items[i], wanted) && self->runners.items[i]->phase != phase; txf_sleep(TICK))
            if (txf_now(&self->file->host) > deadline)
                return false;
    return true;
}

/* Output that cannot be published now stays in the journal, for the next instance. */
static void publish_the_rest(crew *self, txf_time deadline) {
    txf_host *host = &self->file->host;
    begin_round(self, PUBLISHERS);
    for (size_t i = 0; i < self->runners.count; i++)
        self->runners.items[i]->clean = true;
    for (size_t i = 0; i < self->runners.count; i++) {
        const txf_runner *publisher = self->runners.items[i];
        const txf_listener_status *status = publisher->status;
        while (!publisher->worker && status->reached != self->round && !status->waiting && !status->held &&
               publisher->phase == TXF_PHASE_RUNNING && txf_now(host) < deadline)
            txf_sleep(TICK);
        if (publisher->worker || status->reached == self->round)
            continue;
        txf_log_write(&host->log, TXF_LOG_WARN, publisher->flow->id,
                      "stopping with output perhaps still in the journal");
        for (size_t j = 0; j < self->runners.count; j++)
            self->runners.items[j]->clean &= self->runners.items[j]->flow != publisher->flow;
    }
}

static void report_totals(const crew *self, const txf_flow *flow) {
    uint64_t handled = 0;
    uint64_t repeats = 0;
    uint64_t dead_letters = 0;
    for (size_t i = 0; i < self->runners.count; i++) {
        const txf_runner *runner = self->runners.items[i];
        if (runner->flow == flow && runner->worker) {
            handled += runner->status->handled;
            repeats += runner->status->repeats;
            dead_letters += runner->status->dead_letters;
        }
    }
    if (handled)
        txf_log_write(&self->file->host.log, TXF_LOG_INFO, flow->id,
                      "messages %" PRIu64 ", repeats %" PRIu64 ", dead letters %" PRIu64, handled, repeats,
                      dead_letters);
}

static bool shut_down(crew *self, bool drained) {
    txf_host *host = &self->file->host;
    host->stopping = true;
    txf_time deadline = txf_now(host) + self->file->shutdown_timeout;
    if (!bring_to(self, WORKERS, TXF_PHASE_SETTLED, deadline))
        return false;
    txf_http_stop(&self->file->http_server);
    publish_the_rest(self, txf_now(host) + TXF_MIN(LONGEST_LAST_PUBLISHING, (deadline - txf_now(host)) / 2));
    if (!bring_to(self, PUBLISHERS, TXF_PHASE_SETTLED, deadline))
        return false;
    for (size_t i = 0; i < self->file->flows.count; i++)
        report_totals(self, self->file->flows.items[i]);
    for (size_t i = 0; i < self->sweepers.count; i++)
        if (!txf_sweeper_stop(self->sweepers.items[i], drained ? LONGEST_LAST_SWEEP : 0, deadline))
            return false;
    return bring_to(self, EVERYONE, TXF_PHASE_CLOSED, deadline);
}

static void dismiss(crew *self) {
    for (size_t i = 0; i < self->runners.count; i++) {
        txf_runner *runner = self->runners.items[i];
        pthread_join(runner->thread, NULL);
        if (runner->journal)
            txf_journal_free(runner->journal);
        free(runner);
    }
    pthread_rwlock_destroy(&self->gate);
    free(self->runners.items);
    free(self->sweepers.items);
    free(self);
}

txf_status txf_app_run(txf_app *app, const txf_run_options *options, txf_error *error) {
    txf_file *file = &app->file;
    TXF_RETURN_ON_ERROR(check_choice(file, options, error));
    crew *self = txf_alloc(sizeof *self);
    *self = (crew){.file = file, .gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    for (size_t i = 0; i < file->flows.count; i++)
        if (is_chosen(file->flows.items[i], options))
            start_flow(self, file->flows.items[i]);

    txf_status status = options->drain ? TXF_OK : txf_http_start(&file->http_server, error);
    if (status == TXF_OK)
        status = watch(self, options->drain, error);
    bool interrupted = status == TXF_OK && options->drain && file->host.stopping;
    bool stopped = shut_down(self, options->drain && !interrupted);
    if (interrupted)
        status = txf_fail(error, TXF_FAILED, "stopped before the flows were drained");
    if (!stopped)
        status =
            txf_fail(error, TXF_UNKNOWN, "the flows did not stop within shutdown_timeout; the next start recovers");
    for (size_t i = 0; i < self->runners.count; i++) {
        const txf_runner *runner = self->runners.items[i];
        if (runner->phase != TXF_PHASE_RUNNING && runner->error.status != TXF_OK) {
            *error = runner->error;
            txf_error_prefix(error, "flow \"%s\" has stopped", runner->flow->name);
            status = txf_error_reclass(error, stopped ? TXF_STOP : TXF_UNKNOWN);
        }
    }
    if (stopped)
        dismiss(self);
    return status; /* NOLINT(clang-analyzer-unix.Malloc): threads that have not stopped still use the crew. */
}
