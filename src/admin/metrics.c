/* Prometheus's text format. A flow's name needs no escapes. */
#include "admin/report.h"

#include <inttypes.h>

typedef struct metric {
    const char *name, *help;
    size_t offset;
} metric;

#define AT(field) offsetof(txf_flow_report, field)

static const metric counters[] = {
    {"messages_total", "Messages that have committed, dead letters included.", AT(counters.messages)},
    {"commits_total", "Transactions that carried messages.", AT(counters.commits)},
    {"retries_total", "Attempts that failed and were to be made again.", AT(counters.retries)},
    {"repeats_total", "Messages that were skipped as seen before.", AT(counters.repeats)},
    {"dead_letters_total", "Messages that became dead letters.", AT(counters.dead_letters)},
};

static const metric gauges[] = {
    {"lag_messages", "Messages that wait in the inputs.", AT(gauges.backlog.messages)},
    {"lag_bytes", "WAL that the outbox's slot has not confirmed.", AT(gauges.backlog.bytes)},
    {"retained_wal_bytes", "WAL that the server keeps for the outbox's slot.", AT(gauges.backlog.retained_bytes)},
    {"journal_rows", "Committed transactions whose output is not published.", AT(gauges.journal_rows)},
    {"journal_bytes", "The size of that output.", AT(gauges.journal_bytes)},
    {"dead_letters", "Dead letters that are neither replayed nor dropped.", AT(gauges.dead_letters)},
};

static void describe(txf_buffer *out, const char *name, const char *type, const char *help) {
    txf_buffer_printf(out, "# HELP txflow_%s %s\n# TYPE txflow_%s %s\n", name, help, name, type);
}

static void add_sample(txf_buffer *out, const char *name, const txf_flow_report *flow, int64_t value) {
    if (flow->counters.state && value >= 0)
        txf_buffer_printf(out, "txflow_%s{flow=\"%s\"} %" PRId64 "\n", name, flow->flow->name, value);
}

static void add_metrics(txf_buffer *out, const txf_report *report, const char *type, const metric *metrics,
                        size_t count) {
    for (const metric *each = metrics; each < metrics + count; each++) {
        describe(out, each->name, type, each->help);
        for (size_t i = 0; i < report->file->flows.count; i++)
            add_sample(out, each->name, &report->flows[i],
                       *(const int64_t *)((const char *)&report->flows[i] + each->offset));
    }
}

static void add_delays(txf_buffer *out, const txf_flow_report *flow) {
    const char *name = flow->flow->name;
    uint64_t count = 0;
    for (size_t i = 0; i <= TXF_DELAY_BOUNDS; i++) {
        char bound[32] = "+Inf";
        if (i < TXF_DELAY_BOUNDS)
            snprintf(bound, sizeof bound, "%g", (double)txf_delay_bounds[i] / TXF_SECOND);
        count += flow->counters.delays[i];
        txf_buffer_printf(out, "txflow_delay_seconds_bucket{flow=\"%s\",le=\"%s\"} %" PRIu64 "\n", name, bound, count);
    }
    txf_buffer_printf(out, "txflow_delay_seconds_sum{flow=\"%s\"} %.3f\n", name,
                      (double)flow->counters.delay_milliseconds / 1000);
    add_sample(out, "delay_seconds_count", flow, (int64_t)count);
}

static void add_file_gauge(txf_buffer *out, const char *name, const char *help, int64_t value) {
    describe(out, name, "gauge", help);
    if (value >= 0)
        txf_buffer_printf(out, "txflow_%s %" PRId64 "\n", name, value);
}

void txf_report_as_metrics(txf_buffer *out, const txf_report *report) {
    size_t count = report->file->flows.count;
    locale_t earlier = txf_use_plain_numbers();
    add_metrics(out, report, "counter", counters, TXF_COUNT(counters));
    add_metrics(out, report, "gauge", gauges, TXF_COUNT(gauges));
    describe(out, "waiting", "gauge", "1 while the flow waits for a server or is paused at a message.");
    for (size_t i = 0; i < count; i++)
        add_sample(out, "waiting", &report->flows[i], report->flows[i].counters.is_stuck);
    describe(out, "delay_seconds", "histogram", "From a record's timestamp, or else from its reading, to its commit.");
    for (size_t i = 0; i < count; i++)
        if (report->flows[i].counters.state)
            add_delays(out, &report->flows[i]);
    add_file_gauge(out, "doubts", "Prepared branches and unconfirmed decisions.", report->doubts.count);
    add_file_gauge(out, "oldest_doubt_seconds", "The age of the oldest of those.", report->doubts.oldest_seconds);
    add_file_gauge(out, "heuristic_outcomes", "Those that no operator has forgotten.", report->doubts.heuristics);
    txf_restore_locale(earlier);
}
