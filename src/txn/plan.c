#include "txn/plan.h"

static txf_resource *first_written(const txf_needs *needs, txf_role role) {
    for (size_t i = 0; i < needs->write_count; i++)
        if (needs->writes[i].resource->type->role == role)
            return needs->writes[i].resource;
    return NULL;
}

static txf_resource *choose_decider(const txf_needs *needs) {
    txf_resource *database = first_written(needs, TXF_DATABASE);
    if (database)
        return database;
    if (needs->input && needs->input->type->role == TXF_BROKER)
        return needs->input;
    txf_resource *broker = first_written(needs, TXF_BROKER);
    return broker ? broker : needs->input;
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

static txf_status add_participant(txf_plan *plan, txf_resource *resource, txf_error *error) {
    if (resource != plan->decider && resource->type->role == plan->decider->type->role) {
        bool databases = resource->type->role == TXF_DATABASE;
        txf_error_set(error, TXF_INVALID, "", "cannot commit on %s \"%s\" and \"%s\" together",
                      databases ? "databases" : "brokers", plan->decider->name, resource->name);
        return txf_error_hint(error, "%s, or accept a partial commit with commit: ordered.",
                              databases ? "Write to one database and reach the other through a topic and a second flow"
                                        : "Use one broker, add a step on a database so that it decides");
    }
    return resource->type->role == TXF_BROKER ? txf_plan_add_sink(plan, resource, error) : TXF_OK;
}

txf_status txf_plan_make(txf_plan *out, const txf_needs *needs, txf_error *error) {
    *out = (txf_plan){.flow = needs->flow, .decider = choose_decider(needs)};
    TXF_CHECK(out->decider != NULL);
    for (size_t i = 0; i < needs->write_count; i++)
        if (add_participant(out, needs->writes[i].resource, error))
            return txf_error_place(error, needs->writes[i].place);
    if (!needs->dead_letters)
        return TXF_OK;
    out->dead_letters = needs->input && needs->input->type->role == TXF_BROKER ? needs->input : out->decider;
    out->dead_letter_queue = needs->dead_letter_queue;
    return add_participant(out, out->dead_letters, error);
}

static int64_t rank(const txf_resource *resource, txf_resource *const *first, size_t first_count) {
    for (size_t i = 0; i < first_count; i++)
        if (first[i] == resource)
            return (int64_t)i - (int64_t)first_count;
    return resource->commit_order;
}

txf_status txf_plan_make_ordered(txf_plan *out, const txf_needs *needs, txf_resource *const *first, size_t first_count,
                                 txf_arena *arena, txf_error *error) {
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
    TXF_RETURN_ON_ERROR(txf_plan_make(out, &last, error));
    txf_plan *parts = txf_arena_take(arena, count * sizeof *parts);
    for (size_t i = 0; i < count; i++) {
        txf_needs alone = {.flow = needs->flow, .writes = &order[i], .write_count = 1};
        TXF_RETURN_ON_ERROR(txf_plan_make(&parts[i], &alone, error));
        parts[i].irreversible = parts[i].is_part = true;
        parts[i].of_program = !needs->input;
    }
    out->parts = parts;
    out->part_count = count;
    out->irreversible = count > 0;
    return TXF_OK;
}
