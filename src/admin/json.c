#include "admin/report.h"

#include <inttypes.h>

#include "admin/graph.h"
#include "base/recent.h"
#include "message/json.h"

enum { MOST_ERRORS = 10 };

static void add_name(txf_buffer *out, const char *name) {
    bool is_first = strchr("{[", out->data[out->size - 1]);
    txf_buffer_printf(out, name ? "%s\"%s\": " : "%s", is_first ? "" : ", ", name);
}

static void open_object(txf_buffer *out) {
    add_name(out, NULL);
    txf_buffer_add_char(out, '{');
}

static void open_list(txf_buffer *out, const char *name) {
    add_name(out, name);
    txf_buffer_add_char(out, '[');
}

static void add_text(txf_buffer *out, const char *name, const char *text) {
    add_name(out, name);
    if (text)
        txf_json_add_utf8(out, txf_bytes_of(text));
    else
        txf_buffer_add_text(out, "null");
}

static void add_number(txf_buffer *out, const char *name, int64_t number) {
    add_name(out, name);
    txf_buffer_printf(out, number < 0 ? "null" : "%" PRId64, number);
}

static void add_graph(txf_buffer *out, const txf_flow *flow, const txf_log *log) {
    txf_graph graph;
    txf_graph_make(&graph, flow, log);
    open_list(out, "boxes");
    for (size_t i = 0; i < graph.boxes.count; i++) {
        const txf_box *box = &graph.boxes.items[i];
        open_object(out);
        add_text(out, "kind", box->kind);
        add_text(out, "detail", box->detail);
        txf_buffer_printf(out, ", \"column\": %zu, \"row\": %zu, \"input\": %s}", box->column, box->row,
                          box->is_input ? "true" : "false");
    }
    txf_buffer_add_char(out, ']');
    open_list(out, "arrows");
    for (size_t i = 0; i < graph.arrows.count; i++) {
        open_object(out);
        add_text(out, "label", graph.arrows.items[i].label);
        txf_buffer_printf(out, ", \"from\": %zu, \"to\": %zu}", graph.arrows.items[i].from, graph.arrows.items[i].to);
    }
    txf_buffer_add_char(out, ']');
    txf_graph_free(&graph);
}

static bool is_about(const txf_file *file, const txf_line *line, const txf_flow *flow) {
    if (flow)
        return strcmp(line->who, flow->id) == 0;
    for (size_t i = 0; i < file->flows.count; i++)
        if (is_about(file, line, file->flows.items[i]))
            return false;
    return true;
}

/* Those of one flow or, with none, the rest. A flow that is stuck has said why in its latest. */
static void add_errors(txf_buffer *out, const txf_file *file, const txf_flow_report *of) {
    txf_recent *recent = file->host.log.recent;
    const txf_line *latest = NULL;
    const txf_line *line;
    pthread_mutex_lock(&recent->mutex);
    open_list(out, "errors");
    for (size_t age = 0, count = 0; count < MOST_ERRORS && (line = txf_recent_at(recent, age)); age++) {
        if (!is_about(file, line, of ? of->flow : NULL))
            continue;
        latest = count++ ? latest : line;
        open_object(out);
        add_number(out, "time", line->time);
        add_text(out, "who", line->who);
        add_text(out, "text", line->text);
        txf_buffer_add_char(out, '}');
    }
    txf_buffer_add_char(out, ']');
    if (of)
        add_text(out, "waiting_for", of->counters.is_stuck && latest ? latest->text : NULL);
    pthread_mutex_unlock(&recent->mutex);
}

static void add_flow(txf_buffer *out, const txf_report *report, const txf_flow_report *self) {
    const txf_gauges *gauges = &self->gauges;
    const txf_counters *counters = &self->counters;
    open_object(out);
    add_text(out, "name", self->flow->name);
    add_text(out, "guarantee", self->guarantee);
    add_number(out, "lag", gauges->backlog.messages);
    add_number(out, "lag_bytes", gauges->backlog.bytes);
    add_number(out, "retained_wal_bytes", gauges->backlog.retained_bytes);
    add_number(out, "failed_attempts", gauges->backlog.attempts);
    add_number(out, "journal_depth", gauges->journal_rows);
    add_number(out, "journal_bytes", gauges->journal_bytes);
    add_number(out, "dead_letters", gauges->dead_letters);
    add_text(out, "problem", gauges->trouble.status ? gauges->trouble.message : NULL);
    if (report->is_live) {
        add_text(out, "state", counters->state);
        add_number(out, "messages", (int64_t)counters->messages);
        add_number(out, "commits", (int64_t)counters->commits);
        add_number(out, "retries", (int64_t)counters->retries);
        add_number(out, "repeats", (int64_t)counters->repeats);
        add_errors(out, report->file, self);
        add_graph(out, self->flow, &report->file->host.log);
    }
    txf_buffer_add_char(out, '}');
}

void txf_report_as_json(txf_buffer *out, const txf_report *report) {
    txf_buffer_add_char(out, '{');
    add_text(out, "version", TXFLOW_VERSION);
    add_number(out, "time", txf_wall_milliseconds());
    add_number(out, "doubts", report->doubts.count);
    add_number(out, "oldest_doubt_seconds", report->doubts.oldest_seconds);
    add_number(out, "heuristic_outcomes", report->doubts.heuristics);
    add_text(out, "problem", report->doubts.trouble.status ? report->doubts.trouble.message : NULL);
    if (report->is_live)
        add_errors(out, report->file, NULL);
    open_list(out, "flows");
    for (size_t i = 0; i < report->file->flows.count; i++)
        add_flow(out, report, &report->flows[i]);
    txf_buffer_add_text(out, "]}\n");
}
