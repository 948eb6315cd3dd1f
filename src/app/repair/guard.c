/* Keeps repairs and running instances out of each other's way. */
#include "app/repair/repair.h"

#include "resources/kafka/kafka.h"
#include "resources/kafka/repair.h"
#include "store/journal.h"

#define STOP_FIRST "Stop every instance of the flow first. One that was killed counts for 6 s more."
/* A lease's holder looks at it every second. */
#define LOSS_IS_NOTICED_WITHIN (1200 * TXF_MILLISECOND)

const char *txf_replay_lease(const txf_flow *flow, txf_arena *arena) {
    return txf_arena_printf(arena, "replay/%s", flow->id);
}

txf_status txf_require_empty_group(const txf_input_spec *spec, txf_error *error) {
    txf_offsets group;
    size_t members = 0;
    TXF_RETURN_ON_ERROR(txf_offsets_open(&group, spec, error));
    TXF_RETURN_ON_ERROR(txf_offsets_count_members(&group, &members, error));
    if (members == 0)
        return TXF_OK;
    txf_error_set(error, TXF_FAILED, "", "the flow is running: group \"%s\" has members", group.name);
    return txf_error_hint(error, STOP_FIRST);
}

static txf_status hold(txf_guard *guard, txf_resource *database, const char *flow, const char *name, txf_error *error) {
    for (size_t i = 0; i < guard->count; i++)
        if (guard->items[i]->resource == database && strcmp(guard->items[i]->name, name) == 0)
            return TXF_OK;
    txf_leased_input *lease = *TXF_APPEND(*guard) = txf_alloc(sizeof *lease);
    txf_lease_init(lease, NULL, database, flow, name);
    lease->quiet = true;
    TXF_RETURN_ON_ERROR(txf_lease_keep(lease, error));
    if (lease->held)
        return TXF_OK;
    txf_error_set(error, TXF_FAILED, "", "the flow is running: an instance holds the lease \"%s\"", name);
    return txf_error_hint(error, STOP_FIRST);
}

static txf_status hold_lease_of(txf_guard *guard, txf_input *input, txf_error *error) {
    const txf_leased_input *leased = (txf_leased_input *)input;
    txf_status status = hold(guard, leased->resource, leased->flow, leased->name, error);
    input->ops->close(input);
    return status;
}

static txf_status hold_journals(txf_guard *guard, const txf_plan *plan, txf_error *error) {
    txf_status status = TXF_OK;
    for (size_t i = 0; i < plan->sink_count && status == TXF_OK; i++) {
        txf_sink sink = {plan->sinks[i].broker, txf_journal_new()};
        status = hold_lease_of(guard, txf_journal_open_input(plan, &sink), error);
        txf_journal_free(sink.journal);
    }
    return status;
}

static txf_status guard_flow(txf_guard *guard, const txf_flow *flow, txf_arena *arena, txf_error *error) {
    for (size_t i = 0; i < flow->sources.count; i++) {
        const txf_input_spec *spec = &flow->sources.items[i]->input;
        if (spec->resource->type == &txf_kafka_type)
            TXF_RETURN_ON_ERROR(txf_require_empty_group(spec, error));
        if (spec->resource->type->role == TXF_DATABASE)
            TXF_RETURN_ON_ERROR(hold_lease_of(guard, spec->type->open(spec), error));
    }
    for (size_t i = 0; i < flow->plans.count; i++) {
        const txf_plan *plan = flow->plans.items[i];
        if (!txf_plan_is_journaled(plan) || plan->is_part)
            continue;
        TXF_RETURN_ON_ERROR(hold_journals(guard, plan, error));
        TXF_RETURN_ON_ERROR(hold(guard, plan->decider, flow->id, txf_replay_lease(flow, arena), error));
    }
    for (const txf_claims *claims = flow->dedupes; claims; claims = claims->next)
        TXF_RETURN_ON_ERROR(
            hold(guard, claims->database, flow->id, txf_arena_printf(arena, "inbox/%s", flow->id), error));
    return TXF_OK;
}

txf_status txf_guard_flow(txf_guard *guard, const txf_flow *flow, txf_error *error) {
    txf_arena arena = {};
    txf_status status = guard_flow(guard, flow, &arena, error);
    txf_arena_free(&arena);
    return status;
}

void txf_guard_release(txf_guard *guard) {
    for (size_t i = 0; i < guard->count; i++)
        txf_lease_close(&guard->items[i]->base);
    free(guard->items);
}

/* This is safe because leases only prevent duels. */
txf_status txf_seize(txf_input *leased, txf_error *error) {
    static const txf_statement revoke = {"DELETE FROM txflow_lease WHERE name = $1", "t"};
    txf_leased_input *lease = (txf_leased_input *)leased;
    lease->quiet = true;
    TXF_RETURN_ON_ERROR(txf_lease_keep(lease, error));
    if (lease->held)
        return TXF_OK;
    while (!lease->held) {
        TXF_RETURN_ON_ERROR(txf_lease_query(lease, &revoke, (txf_bytes[]){txf_bytes_of(lease->name)}, NULL, error));
        lease->check_at = 0;
        TXF_RETURN_ON_ERROR(txf_lease_keep(lease, error));
    }
    txf_sleep(LOSS_IS_NOTICED_WITHIN);
    return TXF_OK;
}
