#include "txn/plan.h"

static txf_resource *first_written(const txf_needs *needs, txf_role role, bool unless_it_prepares) {
    for (size_t i = 0; i < needs->write_count; i++) {
        txf_resource *resource = needs->writes[i].resource;
        if (resource->type->role == role && resource->coordinated && !(unless_it_prepares && resource->type->prepares))
            return resource;
    }
    return NULL;
}

txf_resource *txf_plan_choose_database(const txf_needs *needs) {
    txf_resource *unable = first_written(needs, TXF_DATABASE, true); /* Deciding is its only way to take part. */
    return unable ? unable : first_written(needs, TXF_DATABASE, false);
}

static bool writes_to_queues(const txf_needs *needs) {
    for (size_t i = 0; i < needs->write_count; i++)
        if (needs->writes[i].resource->type->has_queues)
            return true;
    return false;
}

static txf_resource *choose_decider(const txf_needs *needs) {
    txf_resource *candidates[] = {
        needs->decider,
        txf_plan_choose_database(needs),
        first_written(needs, TXF_MANAGER, false) ? needs->spare : NULL,
        needs->input && needs->input->type->role == TXF_BROKER ? needs->input : NULL,
        needs->input && needs->input->type->role == TXF_DATABASE && writes_to_queues(needs) ? needs->input : NULL,
        first_written(needs, TXF_BROKER, false),
    };
    for (size_t i = 0; i < TXF_COUNT(candidates); i++)
        if (candidates[i])
            return candidates[i];
    return needs->input;
}

txf_status txf_plan_add_sink(txf_plan *plan, txf_resource *broker, txf_error *error) {
    for (size_t i = 0; i < plan->sink_count; i++)
        if (plan->sinks[i].broker == broker)
            return TXF_OK;
    if (plan->sink_count == TXF_MAX_SINKS)
        return txf_fail(error, TXF_INVALID, "a flow can send to at most %d brokers", TXF_MAX_SINKS);
    plan->sinks[plan->sink_count++].broker = broker;
    return TXF_OK;
}

static txf_status add_broker(txf_plan *plan, txf_resource *broker, txf_error *error) {
    if (broker == plan->decider || plan->decider->type->role != TXF_BROKER)
        return txf_plan_add_sink(plan, broker, error);
    txf_error_set(error, TXF_INVALID, "", "cannot commit on brokers \"%s\" and \"%s\" together", plan->decider->name,
                  broker->name);
    return txf_error_hint(error, "Use one broker, add a step on a database so that it decides, or accept a partial "
                                 "commit with commit: ordered.");
}

static txf_status add_part(txf_plan *plan, txf_resource *resource, bool is_branch, txf_arena *arena, txf_error *error) {
    for (size_t i = 0; i < plan->part_count; i++)
        if (plan->parts[i].decider == resource)
            return TXF_OK;
    if (plan->part_count == TXF_MAX_PARTS)
        return txf_fail(error, TXF_INVALID, "at most %d resources can commit beside the decider", TXF_MAX_PARTS);
    if (!plan->parts)
        plan->parts = txf_arena_take(arena, TXF_MAX_PARTS * sizeof *plan->parts);
    txf_plan *part = &plan->parts[plan->part_count++];
    *part = (txf_plan){
        .flow = plan->flow, .decider = resource, .irreversible = true, .is_part = true, .is_branch = is_branch};
    plan->branch_count += is_branch;
    plan->irreversible |= !is_branch && !plan->relays;
    return resource->type->role == TXF_BROKER ? txf_plan_add_sink(part, resource, error) : TXF_OK;
}

static txf_status refuse_branch(const txf_resource *decider, const txf_resource *resource, txf_error *error) {
    if (resource->type->prepares) {
        txf_error_set(error, TXF_INVALID, "", "\"%s\" needs a database to keep the decision to commit", resource->name);
        return txf_error_hint(error, "Add one under resources. One of type sqlite needs no server.");
    }
    txf_error_set(
        error, TXF_INVALID, "",
        "cannot commit on databases \"%s\" and \"%s\" together: the first decides, and the second cannot prepare",
        decider->name, resource->name);
    return txf_error_hint(error, "Accept a partial commit with commit: ordered, or with coordinated: false on \"%s\".",
                          resource->name);
}

static txf_status add_participant(txf_plan *plan, txf_resource *resource, txf_arena *arena, txf_error *error) {
    if (resource->type->role == TXF_BROKER)
        return add_broker(plan, resource, error);
    if (resource == plan->decider)
        return TXF_OK;
    return resource->type->prepares && txf_plan_is_journaled(plan) ? add_part(plan, resource, true, arena, error)
                                                                   : refuse_branch(plan->decider, resource, error);
}

static txf_status add_participants(txf_plan *plan, const txf_needs *needs, bool joining, txf_error *error) {
    for (const txf_write *write = needs->writes; write < needs->writes + needs->write_count; write++)
        if (joining == (write->resource->coordinated || write->resource == plan->decider) &&
            (joining ? add_participant(plan, write->resource, needs->arena, error)
                     : add_part(plan, write->resource, false, needs->arena, error)))
            return txf_error_place(error, write->place);
    return TXF_OK;
}

/* With all of its output on one other broker, a failure can repeat a message but not leave it half done. */
static bool is_relay(const txf_plan *plan, const txf_needs *needs) {
    txf_resource *sink = needs->write_count ? needs->writes->resource : NULL;
    for (size_t i = 0; i < needs->write_count; i++)
        if (needs->writes[i].resource != sink)
            return false;
    return sink && sink != plan->decider && sink->type->role == TXF_BROKER && sink->coordinated &&
           plan->decider == needs->input && needs->input->type->role == TXF_BROKER &&
           (sink->type->has_queues || needs->input->type->has_queues);
}

txf_status txf_plan_make(txf_plan *out, const txf_needs *needs, txf_error *error) {
    *out = (txf_plan){.flow = needs->flow, .decider = choose_decider(needs)};
    if (!out->decider) {
        TXF_CHECK(needs->write_count > 0);
        txf_resource *manager = first_written(needs, TXF_MANAGER, false);
        if (manager)
            return refuse_branch(manager, manager, error);
        out->decider = needs->writes[needs->write_count - 1].resource;
        out->is_part = true;
    }
    out->relays = is_relay(out, needs);
    TXF_RETURN_ON_ERROR(out->relays ? add_part(out, needs->writes->resource, false, needs->arena, error)
                                    : add_participants(out, needs, true, error));
    TXF_RETURN_ON_ERROR(add_participants(out, needs, false, error));
    if (!needs->dead_letters)
        return TXF_OK;
    out->dead_letters = needs->input && needs->input->type->role == TXF_BROKER ? needs->input : out->decider;
    out->dead_letter_queue = needs->dead_letter_queue;
    return add_participant(out, out->dead_letters, needs->arena, error);
}

static int64_t rank(const txf_resource *resource, txf_resource *const *first, size_t first_count) {
    for (size_t i = 0; i < first_count; i++)
        if (first[i] == resource)
            return (int64_t)i - (int64_t)first_count;
    return resource->commit_order;
}

txf_status txf_plan_make_ordered(txf_plan *out, const txf_needs *needs, txf_resource *const *first, size_t first_count,
                                 txf_error *error) {
    txf_write order[TXF_MAX_PARTS];
    size_t count = 0;
    for (const txf_write *write = needs->writes; write < needs->writes + needs->write_count; write++) {
        size_t at = 0;
        while (at < count && order[at].resource != write->resource &&
               rank(order[at].resource, first, first_count) <= rank(write->resource, first, first_count))
            at++;
        if (at < count && order[at].resource == write->resource)
            continue;
        if (count == TXF_MAX_PARTS)
            return txf_fail(error, TXF_INVALID, "at most %d resources can commit in order", TXF_MAX_PARTS);
        memmove(order + at + 1, order + at, (count++ - at) * sizeof *order);
        order[at] = *write;
    }
    txf_needs last = *needs;
    last.write_count =
        count && (!needs->input || order[count - 1].resource == needs->input || needs->input->type->role == TXF_LOCAL);
    count -= last.write_count;
    last.writes = order + count;
    last.decider = last.write_count ? order[count].resource : NULL;
    TXF_RETURN_ON_ERROR(txf_plan_make(out, &last, error));
    for (size_t i = 0; i < count; i++)
        TXF_RETURN_ON_ERROR(add_part(out, order[i].resource, false, needs->arena, error));
    return TXF_OK;
}
