#include "store/groups/timeouts.h"

#include "store/groups/dialect.h"
#include "store/lease.h"
#include "store/queue.h"

enum { GROUPS_AT_ONCE = 2000, BYTES_AT_ONCE = 64 << 20 };

/* The open groups that time out, or the closed ones that are forgotten. */
typedef struct search {
    const char *closed;
    txf_time interval, at;
} search;

typedef struct timeouts {
    txf_input_ops ops; /* The queue's, but for three. First, so that the input leads here. */
    const txf_input_ops *queue;
    txf_bytes name;
    txf_plan plan;
    txf_txn txn;
    txf_groups groups;
    search searches[2];
} timeouts;

static timeouts *owner_of(const txf_input *input) {
    return (timeouts *)input->ops;
}

/* Each may have been completed since it was found. Saving forgets the closed ones that are due. */
static txf_status expire(timeouts *self, const txf_rows *found, txf_error *error) {
    txf_groups *groups = &self->groups;
    groups->txn = &self->txn;
    TXF_RETURN_ON_ERROR(txf_groups_lock(groups, found->cells, found->count, error));
    TXF_RETURN_ON_ERROR(txf_groups_read_ahead(groups, error));
    for (size_t i = 0; i < groups->all.count && (i == 0 || self->txn.arena.size < BYTES_AT_ONCE); i++) {
        txf_group *group = groups->all.items[i];
        if (group->is_closed || !group->is_due)
            continue;
        txf_record record;
        TXF_RETURN_ON_ERROR(txf_group_close(groups, group, &record, error));
        record.topic = self->name;
        TXF_RETURN_ON_ERROR(txf_txn_send(&self->txn, self->plan.decider, &record, error));
    }
    return txf_groups_save(groups, error);
}

/* The search takes no lock, so an idle flow writes nothing. One that finds something is repeated at once. */
static txf_status run_search(timeouts *self, txf_leased_input *leased, search *which, txf_error *error) {
    txf_bytes arguments[] = {txf_bytes_of(leased->flow), txf_bytes_of(which->closed),
                             txf_arena_integer(&leased->scratch, GROUPS_AT_ONCE)};
    txf_rows found;
    const txf_statement *find_due = &leased->resource->type->dialect->groups->find_due;
    TXF_RETURN_ON_ERROR(txf_lease_query(leased, find_due, arguments, &found, error));
    which->at = txf_now(leased->resource->host) + which->interval;
    if (found.count == 0)
        return TXF_OK;
    txf_status status = txf_txn_begin_alone(&self->txn, false, error);
    if (status == TXF_OK)
        status = txf_txn_end(&self->txn, expire(self, &found, error), error);
    if (status != TXF_OK || found.count == GROUPS_AT_ONCE || self->txn.arena.size >= BYTES_AT_ONCE)
        which->at = 0;
    txf_groups_free(&self->groups);
    txf_txn_shrink(&self->txn);
    return status == TXF_OK || status == TXF_RERUN ? TXF_OK
           : status == TXF_STOP                    ? status
                                                   : txf_error_reclass(error, TXF_OUTAGE);
}

static txf_status take(txf_input *input, txf_batch *batch, txf_time wait, txf_error *error) {
    timeouts *self = owner_of(input);
    txf_leased_input *leased = (txf_leased_input *)input;
    TXF_RETURN_ON_ERROR(txf_lease_keep(leased, error));
    for (search *each = self->searches; each < self->searches + TXF_COUNT(self->searches); each++) {
        if (leased->lane.running && txf_now(leased->resource->host) >= each->at) {
            TXF_RETURN_ON_ERROR(run_search(self, leased, each, error));
            wait = each->at ? wait : 0;
        }
    }
    return self->queue->take(input, batch, wait, error);
}

/* A drain takes in the groups that are due, and does not wait for the others. */
static txf_status set_goal(txf_input *input, txf_error *error) {
    timeouts *self = owner_of(input);
    txf_leased_input *leased = (txf_leased_input *)input;
    for (search *each = self->searches; each < self->searches + TXF_COUNT(self->searches); each++) {
        for (each->at = 0; !each->at && !leased->resource->host->stopping; txf_arena_reset(&leased->scratch)) {
            TXF_RETURN_ON_ERROR(run_search(self, leased, each, error));
            TXF_RETURN_ON_ERROR(leased->held ? txf_lease_renew(input, error) : TXF_OK);
        }
    }
    return self->queue->set_goal(input, error);
}

static void close_input(txf_input *input) {
    timeouts *self = owner_of(input);
    self->queue->close(input);
    txf_txn_free(&self->txn);
    free(self);
}

static txf_input *open_input(const txf_input_spec *spec) {
    txf_input *input = txf_queue_type.open(spec);
    timeouts *self = txf_alloc(sizeof *self);
    *self = (timeouts){
        .ops = *input->ops,
        .queue = input->ops,
        .name = txf_bytes_of(spec->name),
        .plan = {.flow = spec->flow, .decider = spec->resource, .irreversible = true, .is_part = true},
        .groups.rules = spec->config,
        .searches = {{"0", 100 * TXF_MILLISECOND}, {"1", TXF_SECOND}},
    };
    self->ops.take = take;
    self->ops.set_goal = set_goal;
    self->ops.close = close_input;
    txf_txn_init(&self->txn, &self->plan);
    input->ops = &self->ops;
    return input;
}

const txf_input_type txf_timeouts_type = {
    .key = "receive",
    .one_lane = true,
    .needs_database = true,
    .has_dead_letter_queue = true,
    .open = open_input,
};
