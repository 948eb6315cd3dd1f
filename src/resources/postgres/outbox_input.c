/* The rows inserted into an outbox table, as messages.
 *
 * A row's own LSN is no position: it runs backwards between transactions, and COPY shares one among many rows.
 * A position is (the commit's LSN, the row's place in its transaction), or (0, its number) in the snapshot. */
#include "resources/postgres/outbox.h"

#include <inttypes.h>

#include "resources/postgres/pgoutput.h"
#include "resources/postgres/wal.h"

#define CHECK_PUBLICATION_EVERY (5 * TXF_SECOND)

/* The table's columns, as they were at some place in the WAL. */
typedef struct layout {
    txf_bytes message;
    txf_relation relation;
    size_t id, key, payload;
} layout;

typedef struct row {
    const layout *layout;
    txf_bytes values[];
} row;

typedef struct outbox {
    txf_leased_input leased;
    txf_slot slot;
    txf_wal wal;
    char source[2 * TXF_PG_NAME_SIZE], identity[2 * TXF_PG_NAME_SIZE];
    txf_arena layouts;
    const layout *layout;
    txf_position reading; /* The transaction being received, and the inserts seen in it. Zero between them. */
    uint64_t snapshot_deleted, goal_lsn;
    txf_time check_publication_at;
} outbox;

static txf_status malformed(const outbox *self, txf_error *error) {
    return txf_fail(error, TXF_OUTAGE, "could not decode a change from replication slot \"%s\"", self->slot.name);
}

static txf_status find_column(const outbox *self, const txf_relation *relation, const char *name, size_t *out,
                              txf_error *error) {
    for (*out = 0; *out < relation->column_count; ++*out)
        if (txf_bytes_is(relation->columns[*out].name, name))
            return TXF_OK;
    txf_error_set(error, TXF_STOP, "", "table \"%s\" had no column \"%s\" when the next row was written",
                  self->slot.spec.name, name);
    return txf_error_hint(error, "Name the columns that it had under `columns`, until those rows are published.");
}

static txf_status learn_layout(outbox *self, txf_bytes message, txf_error *error) {
    if (self->layout && txf_bytes_equal(self->layout->message, message))
        return TXF_OK;
    const txf_outbox_config *config = txf_slot_config(&self->slot);
    layout *learnt = txf_arena_take(&self->layouts, sizeof *learnt);
    learnt->message = txf_arena_copy(&self->layouts, message);
    if (!txf_pgoutput_relation(&learnt->relation, learnt->message, &self->layouts))
        return malformed(self, error);
    TXF_RETURN_ON_ERROR(find_column(self, &learnt->relation, config->id, &learnt->id, error));
    TXF_RETURN_ON_ERROR(find_column(self, &learnt->relation, config->key, &learnt->key, error));
    TXF_RETURN_ON_ERROR(find_column(self, &learnt->relation, config->payload, &learnt->payload, error));
    self->layout = learnt;
    return TXF_OK;
}

/* The tuple must be in the batch's arena. */
static txf_status add_row(outbox *self, txf_batch *batch, txf_bytes tuple, txf_position position, txf_error *error) {
    const layout *shape = self->layout;
    const txf_column *columns = shape->relation.columns;
    row *added = txf_arena_take(&batch->arena, sizeof *added + shape->relation.column_count * sizeof(txf_bytes));
    added->layout = shape;
    if (!txf_pgoutput_tuple(added->values, shape->relation.column_count, tuple))
        return malformed(self, error);
    *TXF_APPEND(batch->messages) = (txf_message){
        .key = txf_column_bytes(&columns[shape->key], added->values[shape->key], &batch->arena),
        .raw = txf_column_bytes(&columns[shape->payload], added->values[shape->payload], &batch->arena),
        .after = position,
        .lane = &self->leased.lane,
        .native = added,
    };
    batch->bytes += tuple.size;
    self->leased.lane.horizon = position;
    return TXF_OK;
}

static txf_status read_snapshot(outbox *self, txf_batch *batch, txf_error *error) {
    static const txf_statement describe = {"SELECT snapshot_relation FROM txflow_slot WHERE flow = $1", "t",
                                           .binary_results = true};
    static const txf_statement read = {
        "SELECT number::text, tuple FROM (SELECT *, sum(length(tuple)) OVER (ORDER BY number) - length(tuple) AS "
        "before "
        "  FROM txflow_snapshot WHERE flow = $1 AND number > $2 AND number <= $2 + $3) next "
        "WHERE before < $4 ORDER BY next.number",
        "tttt", .plan_each_time = true, .binary_results = true};
    txf_lane *lane = &self->leased.lane;
    txf_bytes arguments[] = {txf_bytes_of(self->slot.spec.flow),
                             txf_arena_integer(&batch->arena, (int64_t)lane->horizon.minor),
                             txf_arena_integer(&batch->arena, (int64_t)batch->max_messages),
                             txf_arena_integer(&batch->arena, (int64_t)batch->max_bytes)};
    txf_rows rows;
    if (!self->layout) {
        TXF_RETURN_ON_ERROR(txf_lease_query(&self->leased, &describe, arguments, &rows, error));
        TXF_RETURN_ON_ERROR(rows.count ? learn_layout(self, txf_cell(&rows, 0, 0), error) : malformed(self, error));
    }
    TXF_RETURN_ON_ERROR(txf_db_query(self->leased.db, &read, arguments, &rows, &batch->arena, error));
    for (size_t i = 0; i < TXF_MAX(rows.count, 1U); i++) {
        txf_position next = {0, lane->horizon.minor + 1};
        if (!rows.count || (uint64_t)txf_cell_integer(&rows, i, 0) != next.minor)
            return txf_fail(error, TXF_OUTAGE, "row %" PRIu64 " is missing from txflow_snapshot", next.minor);
        TXF_RETURN_ON_ERROR(add_row(self, batch, txf_cell(&rows, i, 1), next, error));
    }
    return TXF_OK;
}

static txf_status delete_snapshot(outbox *self, txf_error *error) {
    static const txf_statement delete = {"DELETE FROM txflow_snapshot WHERE flow = $1 AND number > $2 AND number <= $3",
                                         "ttt", .plan_each_time = true};
    txf_position done = self->leased.lane.committed.position;
    uint64_t last = done.major ? self->slot.snapshot_rows : done.minor;
    if (last <= self->snapshot_deleted)
        return TXF_OK;
    txf_arena *arena = &self->leased.scratch;
    txf_bytes arguments[] = {txf_bytes_of(self->slot.spec.flow),
                             txf_arena_integer(arena, (int64_t)self->snapshot_deleted),
                             txf_arena_integer(arena, (int64_t)last)};
    TXF_RETURN_ON_ERROR(txf_lease_query(&self->leased, &delete, arguments, NULL, error));
    self->snapshot_deleted = last;
    return TXF_OK;
}

static void pass(outbox *self, uint64_t lsn) {
    if (lsn > self->leased.lane.horizon.major)
        self->leased.lane.horizon = (txf_position){lsn, 0};
}

static txf_status on_relation(outbox *self, txf_bytes message, txf_error *error) {
    const txf_outbox_table *table = &self->slot.table;
    txf_relation relation;
    if (!txf_pgoutput_relation(&relation, message, &self->leased.scratch))
        return malformed(self, error);
    bool ours = relation.id == table->id ||
                (txf_bytes_is(relation.schema, table->schema) && txf_bytes_is(relation.name, table->name));
    return ours ? learn_layout(self, message, error) : TXF_OK;
}

static txf_status on_change(outbox *self, txf_batch *batch, txf_bytes message, txf_error *error) {
    txf_change change;
    if (!txf_pgoutput_change(&change, message))
        return malformed(self, error);
    txf_message *last = batch->messages.count ? &batch->messages.items[batch->messages.count - 1] : NULL;
    switch (change.kind) {
    case TXF_CHANGE_BEGIN:
        self->reading = (txf_position){change.lsn, 0};
        return TXF_OK;
    case TXF_CHANGE_COMMIT:
        pass(self, change.lsn);
        if (last && last->after.major == self->reading.major)
            last->after = (txf_position){change.lsn, 0};
        self->reading = (txf_position){0};
        return TXF_OK;
    case TXF_CHANGE_RELATION:
        return on_relation(self, message, error);
    case TXF_CHANGE_INSERT:
        if (!self->layout || change.relation != self->layout->relation.id)
            return TXF_OK;
        self->reading.minor++;
        if (txf_position_compare(self->reading, self->leased.lane.horizon) <= 0)
            return TXF_OK;
        return add_row(self, batch, txf_arena_copy(&batch->arena, change.tuple), self->reading, error);
    default:
        return TXF_OK;
    }
}

static uint64_t lsn_of(const outbox *self, txf_position position) {
    return position.major ? position.major : self->slot.start_lsn;
}

static txf_status tend_wal(outbox *self, bool may_switch, txf_error *error) {
    const txf_lane *lane = &self->leased.lane;
    return txf_wal_tend(&self->wal, lane->horizon.major, lsn_of(self, lane->committed.position), may_switch, error);
}

static txf_status read_wal(outbox *self, txf_batch *batch, txf_time wait, txf_error *error) {
    txf_host *host = self->leased.resource->host;
    /* A message that is being retried should not have a whole chunk decoded for it each time. */
    TXF_RETURN_ON_ERROR(tend_wal(self, !self->reading.major && !self->leased.lane.committed.attempts, error));
    txf_time deadline = txf_now(host) + wait;
    /* The count of events bounds a turn that finds nothing of ours. */
    for (size_t events = 0; !txf_batch_is_full(batch) && events < 1000000; events++) {
        txf_wal_event event;
        TXF_RETURN_ON_ERROR(
            txf_wal_next(&self->wal, &event, batch->messages.count ? 0 : deadline - txf_now(host), error));
        if (event.message.data)
            TXF_RETURN_ON_ERROR(on_change(self, batch, event.message, error));
        else if (!event.passed)
            break;
        else if (!self->reading.major)
            pass(self, event.passed);
    }
    return TXF_OK;
}

static txf_status tend(txf_input *input, txf_error *error) {
    outbox *self = (outbox *)input;
    TXF_RETURN_ON_ERROR(txf_lease_keep(&self->leased, error));
    return self->wal.mode == TXF_WAL_STREAM ? tend_wal(self, false, error) : TXF_OK;
}

static txf_status offer_lane(outbox *self, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_slot_set_up(&self->slot, error));
    snprintf(self->source, sizeof self->source, "slot/%s", self->slot.name);
    snprintf(self->identity, sizeof self->identity, "%s-%" PRIx64, self->slot.name, self->slot.system_id);
    self->snapshot_deleted = 0;
    txf_lease_offer_lane(&self->leased, self->source, self->identity);
    return TXF_OK;
}

static txf_status take(txf_input *input, txf_batch *batch, txf_time wait, txf_error *error) {
    outbox *self = (outbox *)input;
    txf_lane *lane = &self->leased.lane;
    txf_host *host = self->leased.resource->host;
    TXF_RETURN_ON_ERROR(txf_lease_keep(&self->leased, error));
    if (self->leased.held && input->lane_count == 0) {
        TXF_RETURN_ON_ERROR(offer_lane(self, error));
        wait = 0;
    }
    input->open = true;
    if (!lane->running) {
        txf_sleep(wait);
        return TXF_OK;
    }
    if (txf_now(host) >= self->check_publication_at) {
        TXF_RETURN_ON_ERROR(txf_slot_check_publication(&self->slot, error));
        self->check_publication_at = txf_now(host) + CHECK_PUBLICATION_EVERY;
    }
    TXF_RETURN_ON_ERROR(delete_snapshot(self, error));
    if (!lane->horizon.major && lane->horizon.minor < self->slot.snapshot_rows)
        return read_snapshot(self, batch, error);
    pass(self, self->slot.start_lsn);
    return read_wal(self, batch, wait, error);
}

static txf_status recall(txf_input *input, txf_error *error) {
    static const txf_statement read = {"SELECT bookmark FROM txflow_slot WHERE flow = $1", "t"};
    outbox *self = (outbox *)input;
    txf_rows rows;
    TXF_RETURN_ON_ERROR(
        txf_lease_query(&self->leased, &read, (txf_bytes[]){txf_bytes_of(self->slot.spec.flow)}, &rows, error));
    if (rows.count == 0)
        return txf_fail(error, TXF_OUTAGE, "the flow's row has left txflow_slot");
    txf_bookmark *bookmark = &self->leased.lane.bookmark;
    *bookmark = (txf_bookmark){.checkpoint.known = true};
    memcpy(bookmark->checkpoint.origin, self->slot.origin, sizeof self->slot.origin);
    return txf_bookmark_parse(bookmark, txf_cell(&rows, 0, 0), error);
}

static txf_status mark(txf_input *input, txf_error *error) {
    /* Only the lease's holder may write, or a thawed instance could call its successor's work a clean stop. */
    static const txf_statement write = {
        "UPDATE txflow_slot SET bookmark = $2 WHERE flow = $1 "
        "AND EXISTS (SELECT FROM txflow_lease WHERE name = $3 AND owner = $4 FOR SHARE) RETURNING 1",
        "tttt"};
    outbox *self = (outbox *)input;
    char text[TXF_BOOKMARK_SIZE];
    txf_bookmark_format(&self->leased.lane.bookmark, text);
    txf_rows rows;
    txf_bytes arguments[] = {txf_bytes_of(self->slot.spec.flow), txf_bytes_of(text), txf_bytes_of(self->leased.name),
                             txf_bytes_of(self->leased.owner)};
    TXF_RETURN_ON_ERROR(txf_lease_query(&self->leased, &write, arguments, &rows, error));
    return rows.count ? TXF_OK
                      : txf_fail(error, TXF_OUTAGE, "another instance took the lease \"%s\"", self->leased.name);
}

static txf_status verify(txf_input *input, txf_error *error) {
    outbox *self = (outbox *)input;
    const txf_checkpoint *at = &self->leased.lane.committed;
    if (strcmp(at->origin, self->slot.origin) != 0) {
        txf_error_set(error, TXF_STOP, "",
                      "this flow's position is on server and timeline %s, and the database is now %s", at->origin,
                      self->slot.origin);
        return txf_error_hint(error, "It has been restored or has failed over. See \"When txflow stops\" in "
                                     "docs/guarantees.md.");
    }
    return txf_slot_verify(&self->slot, lsn_of(self, at->position), error);
}

static void steer(txf_input *input, txf_lane *lane) {
    outbox *self = (outbox *)input;
    /* A stream that is not read would keep the server from shutting down. */
    txf_wal_close(&self->wal, lsn_of(self, lane->committed.position));
    self->reading = (txf_position){0};
    self->layout = NULL;
    if (lane->running) /* No message points into them any more. */
        txf_arena_reset(&self->layouts);
}

static txf_status set_goal(txf_input *input, txf_error *error) {
    /* Taking an id makes this a commit, which flushes what synchronous_commit = off has left behind. */
    static const txf_statement flush = {"UPDATE txflow_slot SET flow = flow WHERE flow = $1 AND start_lsn IS NOT NULL",
                                        "t"};
    outbox *self = (outbox *)input;
    txf_slot_state state;
    TXF_RETURN_ON_ERROR(
        txf_lease_query(&self->leased, &flush, (txf_bytes[]){txf_bytes_of(self->slot.spec.flow)}, NULL, error));
    TXF_RETURN_ON_ERROR(txf_slot_look(&self->slot, &state, error));
    self->goal_lsn = state.flushed_lsn;
    return TXF_OK;
}

static txf_status reached_goal(txf_input *input, bool *reached, txf_error *error) {
    static const txf_statement confirmed = {
        "SELECT FROM txflow_slot JOIN pg_replication_slots ON slot_name = slot "
        "WHERE flow = $1 AND confirmed_flush_lsn > start_lsn AND confirmed_flush_lsn - '0/0' >= $2",
        "tt"};
    outbox *self = (outbox *)input;
    *reached = self->leased.lane.committed.position.major >= self->goal_lsn;
    if (input->lane_count)
        return TXF_OK;
    txf_rows rows;
    txf_bytes arguments[] = {txf_bytes_of(self->slot.spec.flow),
                             txf_arena_integer(&self->leased.scratch, (int64_t)self->goal_lsn)};
    TXF_RETURN_ON_ERROR(txf_lease_query(&self->leased, &confirmed, arguments, &rows, error));
    *reached = rows.count > 0;
    return TXF_OK;
}

static txf_headers headers(const txf_input *input, const txf_message *message, txf_arena *arena) {
    (void)input;
    const row *source = message->native;
    txf_header id = {TXF_LITERAL("id"), source->values[source->layout->id]};
    return (txf_headers){txf_arena_clone(arena, &id, sizeof id), 1};
}

static txf_value meta(const txf_input *input, const txf_message *message, txf_bytes name, txf_arena *arena) {
    (void)input;
    const row *source = message->native;
    const txf_relation *relation = &source->layout->relation;
    bool is_id = txf_bytes_is(name, "id");
    for (size_t i = 0; i < relation->column_count; i++)
        if (is_id ? i == source->layout->id : txf_bytes_equal(relation->columns[i].name, name))
            return txf_column_value(&relation->columns[i], source->values[i], arena);
    return TXF_MISSING_VALUE;
}

static void close_input(txf_input *input) {
    outbox *self = (outbox *)input;
    txf_wal_close(&self->wal, lsn_of(self, self->leased.lane.committed.position));
    txf_arena_free(&self->layouts);
    txf_lease_close(input);
}

txf_input *txf_pg_outbox_open(const txf_input_spec *spec) {
    static const txf_input_ops ops = {
        .take = take,
        .release = txf_input_release_nothing,
        .renew = txf_lease_renew,
        .tend = tend,
        .recall = recall,
        .mark = mark,
        .verify = verify,
        .steer = steer,
        .set_goal = set_goal,
        .reached_goal = reached_goal,
        .headers = headers,
        .meta = meta,
        .close = close_input,
    };
    outbox *self = txf_alloc(sizeof *self);
    char lease[256];
    snprintf(lease, sizeof lease, "outbox/%s", spec->flow);
    txf_lease_init(&self->leased, &ops, spec->resource, spec->flow, lease);
    self->leased.base.horizon_interval = 5 * TXF_SECOND;
    self->slot = (txf_slot){.spec = *spec, .leased = &self->leased};
    self->wal.slot = &self->slot;
    return &self->leased.base;
}
