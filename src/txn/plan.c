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

static txf_status add_participant(txf_plan *plan, txf_resource *resource, txf_error *error) {
    if (resource != plan->decider && resource->type->role == plan->decider->type->role) {
        bool databases = resource->type->role == TXF_DATABASE;
        txf_error_set(error, TXF_INVALID, "", "cannot commit on %s \"%s\" and \"%s\" together",
                      databases ? "databases" : "brokers", plan->decider->name, resource->name);
        return txf_error_hint(error, "%s",
                              databases
                                  ? "Write to one database, and reach the other through a topic and a second flow."
                                  : "Use one broker, or add a step on a database, which then decides.");
    }
    if (resource->type->role == TXF_DATABASE)
        return TXF_OK;
    for (size_t i = 0; i < plan->sink_count; i++)
        if (plan->sinks[i].broker == resource)
            return TXF_OK;
    if (plan->sink_count == TXF_MAX_SINKS)
        return txf_fail(error, TXF_INVALID, "a flow can send to at most %d brokers", TXF_MAX_SINKS);
    plan->sinks[plan->sink_count++].broker = resource;
    return TXF_OK;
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
    return add_participant(out, out->dead_letters, error);
}
