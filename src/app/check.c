/* States each flow's guarantee, and what the servers lack. */
#include "app/app.h"

#include "message/json.h"

/* A plan that could not give this is refused when the file is loaded. */
#define GUARANTEE "exactly-once"

typedef struct report {
    const txf_log *log;
    txf_buffer text;
    txf_arena arena;
} report;

static void inspect_resource(const txf_flow *flow, txf_resource *resource, txf_findings *findings) {
    if (resource->type->role == TXF_DATABASE) {
        size_t count = resource == flow->plan.decider ? flow->statements.count : 0;
        resource->type->inspect_statements(resource, flow->statements.items, count, findings);
        return;
    }
    TXF_LIST(const char *) topics = {0};
    for (size_t i = 0; i < flow->topics.count; i++)
        if (flow->topics.items[i].broker == resource)
            *TXF_APPEND(topics) = flow->topics.items[i].name;
    resource->type->inspect_topics(resource, topics.items, topics.count, findings);
    free(topics.items);
}

static void drop_repeats(txf_findings *findings) {
    size_t kept = 0;
    for (size_t i = 0; i < findings->problems.count; i++) {
        const txf_error *problem = &findings->problems.items[i];
        bool seen = false;
        for (size_t j = 0; j < kept && !seen; j++) {
            const txf_error *earlier = &findings->problems.items[j];
            seen = strcmp(earlier->message, problem->message) == 0 && strcmp(earlier->place, problem->place) == 0;
        }
        if (!seen)
            findings->problems.items[kept++] = *problem;
    }
    findings->problems.count = kept;
}

static txf_findings inspect(const txf_flow *flow, bool connect) {
    const txf_plan *plan = &flow->plan;
    txf_findings findings = {0};
    flow->input.type->inspect(&flow->input, connect, &findings);
    if (!connect)
        return findings;
    if (flow->input.resource->type->role == TXF_DATABASE && !flow->input.decides)
        inspect_resource(flow, flow->input.resource, &findings);
    if (txf_plan_is_journaled(plan))
        inspect_resource(flow, plan->decider, &findings);
    for (size_t i = 0; i < plan->sink_count; i++)
        inspect_resource(flow, plan->sinks[i].broker, &findings);
    drop_repeats(&findings);
    return findings;
}

static const char *redacted(report *out, const char *text) {
    txf_buffer clean = {0};
    txf_log_redact(out->log, &clean, txf_bytes_of(text));
    return txf_buffer_finish(&clean, &out->arena).data;
}

static const char *describe_finding(report *out, const txf_error *finding) {
    return txf_arena_printf(&out->arena, "%s%s%s%s%s", finding->place, finding->place[0] ? ": " : "", finding->message,
                            finding->hint[0] ? ". " : "", finding->hint);
}

static const char *describe_failure(report *out, const txf_flow *flow) {
    const txf_resource *place = flow->plan.dead_letters;
    if (!place)
        return "pause";
    return txf_arena_printf(
        &out->arena, "%sdead letter in %s of \"%s\"", flow->failure_steps ? "its steps, or else a " : "",
        place->type->role == TXF_BROKER ? txf_arena_printf(&out->arena, "topic %s", flow->dead_letter_topic)
                                        : "table txflow_dead_letter",
        place->name);
}

static void add_line(report *out, const char *label, const char *text) {
    txf_buffer_printf(&out->text, "  %-9s%s\n", label, redacted(out, text));
}

static void add_text(report *out, const txf_flow *flow, const txf_findings *findings) {
    const txf_plan *plan = &flow->plan;
    txf_arena *arena = &out->arena;
    txf_buffer_printf(&out->text, "%s: " GUARANTEE "\n", flow->name);
    add_line(out, "input",
             txf_arena_printf(arena, "%s %s, on \"%s\"", flow->input.type->key, flow->input.name,
                              flow->input.resource->name));
    add_line(out, "decider",
             txf_arena_printf(arena, "\"%s\" commits the work and the input's position together", plan->decider->name));
    for (size_t i = 0; i < plan->sink_count && txf_plan_is_journaled(plan); i++)
        add_line(out, "then",
                 txf_arena_printf(arena, "\"%s\" gets the output, from the journal", plan->sinks[i].broker->name));
    add_line(out, "failure", describe_failure(out, flow));
    if (plan->sink_count)
        add_line(out, "needs", "readers of the output with isolation.level=read_committed");
    for (size_t i = 0; i < findings->notes.count; i++)
        add_line(out, "note", describe_finding(out, &findings->notes.items[i]));
    for (size_t i = 0; i < findings->problems.count; i++)
        add_line(out, "problem", describe_finding(out, &findings->problems.items[i]));
}

static void add_string(report *out, const char *before, const char *text) {
    txf_error unreachable; /* What is redacted is UTF-8. */
    txf_buffer_add_text(&out->text, before);
    txf_json_add_string(&out->text, txf_bytes_of(redacted(out, text)), &unreachable);
}

static void add_findings(report *out, const char *name, const txf_error *findings, size_t count) {
    txf_buffer_printf(&out->text, ", \"%s\": [", name);
    for (size_t i = 0; i < count; i++)
        add_string(out, i ? ", " : "", describe_finding(out, &findings[i]));
    txf_buffer_add_char(&out->text, ']');
}

static void add_json(report *out, const txf_flow *flow, const txf_findings *findings) {
    const txf_plan *plan = &flow->plan;
    txf_buffer_printf(&out->text,
                      "\n  {\"name\": \"%s\", \"guarantee\": \"" GUARANTEE "\", \"decider\": \"%s\", "
                      "\"commit_order\": [\"%s\"",
                      flow->name, plan->decider->name, plan->decider->name);
    for (size_t i = 0; i < plan->sink_count && txf_plan_is_journaled(plan); i++)
        txf_buffer_printf(&out->text, ", \"%s\"", plan->sinks[i].broker->name);
    add_string(out, "], \"failure\": ", describe_failure(out, flow));
    add_findings(out, "notes", findings->notes.items, findings->notes.count);
    add_findings(out, "problems", findings->problems.items, findings->problems.count);
    txf_buffer_add_char(&out->text, '}');
}

txf_status txf_app_check(txf_app *app, const txf_check_options *options, FILE *stream, txf_error *error) {
    report out = {.log = &app->file.host.log};
    size_t problems = 0;
    txf_buffer_add_text(&out.text, options->json           ? "{\"flows\": ["
                                   : app->file.flows.count ? ""
                                                           : "The file has no flows.\n");
    for (size_t i = 0; i < app->file.flows.count; i++) {
        txf_findings findings = inspect(app->file.flows.items[i], options->connect);
        txf_buffer_add_text(&out.text, i == 0 ? "" : options->json ? "," : "\n");
        (options->json ? add_json : add_text)(&out, app->file.flows.items[i], &findings);
        problems += findings.problems.count;
        free(findings.problems.items);
        free(findings.notes.items);
    }
    fprintf(stream, "%s%s", txf_buffer_text(&out.text), options->json ? "\n]}\n" : "");
    txf_buffer_free(&out.text);
    txf_arena_free(&out.arena);
    if (fflush(stream))
        return txf_fail(error, TXF_FAILED, "could not write the output: %m");
    return problems
               ? txf_fail(error, TXF_FAILED, "found %zu problem%s on the servers", problems, problems > 1 ? "s" : "")
               : TXF_OK;
}
