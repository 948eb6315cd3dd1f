/* Gathers what a flow asks of a resource. */
#include "app/app.h"

#include "flow/sql_access.h"

static void add_plan(txf_demand *demand, const txf_plan *plan) {
    demand->used |= plan->decider == demand->resource;
    demand->is_sent_to |= plan->decider == demand->resource;
    demand->is_branch |= plan->decider == demand->resource && plan->is_branch;
    demand->keeps_state |= plan->decider == demand->resource && (plan->sink_count || plan->branch_count);
    for (size_t i = 0; i < plan->sink_count; i++) {
        if (plan->sinks[i].broker != demand->resource)
            continue;
        demand->used = demand->is_sent_to = true;
        demand->keeps_markers |= txf_plan_is_journaled(plan);
    }
    for (size_t i = 0; i < plan->part_count; i++)
        add_plan(demand, &plan->parts[i]);
}

static void add_source(txf_demand *demand, const txf_source *source) {
    if (source->input.resource == demand->resource) {
        demand->used = true;
        *TXF_APPEND(demand->inputs) = &source->input;
    } else if (source->plan.decider == demand->resource && !source->input.type->answers) {
        demand->keeps_markers = true;
    }
    if (source->plan.dead_letters == demand->resource)
        *TXF_APPEND(demand->outputs) = (txf_topic_need){source->dead_letter_topic, .dead_letters = true};
}

void txf_app_add_demand(txf_demand *demand, const txf_flow *flow) {
    for (size_t i = 0; i < flow->sources.count; i++)
        add_source(demand, flow->sources.items[i]);
    for (size_t i = 0; i < flow->plans.count; i++)
        add_plan(demand, flow->plans.items[i]);
    for (const txf_claims *claims = flow->dedupes; claims; claims = claims->next)
        demand->keeps_state |= claims->database == demand->resource;
    for (const txf_use *use = flow->uses.items; use < flow->uses.items + flow->uses.count; use++) {
        if (use->resource != demand->resource)
            continue;
        if (use->statement) {
            *TXF_APPEND(demand->statements) = use->statement;
            txf_sql_find_accesses(&demand->accesses, use->statement, &demand->arena);
        } else {
            *TXF_APPEND(demand->outputs) = (txf_topic_need){use->topic, use->is_prefix};
        }
    }
}
