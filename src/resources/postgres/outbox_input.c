/* The `outbox` input over the WAL: its lane, its bookmark and its goal. */
#include "resources/postgres/outbox.h"

#include <inttypes.h>

#include "resources/postgres/outbox_reader.h"
#include "txn/txn.h"

#define CHECK_PUBLICATION_EVERY (5 * TXF_SECOND)

typedef struct outbox {
    txf_leased_input leased;
    txf_outbox_reader reader;
    txf_slot *slot; /* The reader's. */
    char source[2 * TXF_PG_NAME_SIZE], identity[2 * TXF_PG_NAME_SIZE];
    uint64_t goal_lsn;
    txf_time check_publication_at;
} outbox;

static txf_status tend(txf_input *input, txf_error *error) {
    outbox *self = (outbox *)input;
    TXF_RETURN_ON_ERROR(txf_lease_keep(&self->leased, error));
    return txf_outbox_reader_tend(&self->reader, error);
}

static txf_status offer_lane(outbox *self, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_slot_set_up(self->slot, error));
    snprintf(self->source, sizeof self->source, "slot/%s", self->slot->name);
    snprintf(self->identity, sizeof self->identity, "%s-%" PRIx64, self->slot->name, self->slot->system_id);
    txf_lease_offer_lane(&self->leased, self->source, self->identity);
    return TXF_OK;
}

static txf_status take(txf_input *input, txf_batch *batch, txf_time wait, txf_error *error) {
    outbox *self = (outbox *)input;
    txf_host *host = self->leased.resource->host;
    TXF_RETURN_ON_ERROR(txf_lease_keep(&self->leased, error));
    if (self->leased.held && input->lane_count == 0) {
        TXF_RETURN_ON_ERROR(offer_lane(self, error));
        wait = 0;
    }
    input->open = true;
    if (!self->leased.lane.running) {
        txf_sleep(wait);
        return TXF_OK;
    }
    if (txf_now(host) >= self->check_publication_at) {
        TXF_RETURN_ON_ERROR(txf_slot_check_publication(self->slot, error));
        self->check_publication_at = txf_now(host) + CHECK_PUBLICATION_EVERY;
    }
    return txf_outbox_reader_fill(&self->reader, batch, wait, error);
}

static void consume(txf_input *input, txf_txn *txn, const txf_message *messages, size_t count) {
    const txf_event *last = messages[count - 1].native;
    if (last->transaction.lsn)
        txf_history_origin(((outbox *)input)->slot, last->transaction, txf_txn_move(txn, input->lanes)->origin);
}

static txf_status recall(txf_input *input, txf_error *error) {
    static const txf_statement read = {"SELECT bookmark FROM txflow_slot WHERE flow = $1", "t"};
    outbox *self = (outbox *)input;
    txf_rows rows;
    TXF_RETURN_ON_ERROR(
        txf_lease_query(&self->leased, &read, (txf_bytes[]){txf_bytes_of(self->leased.flow)}, &rows, error));
    if (rows.count == 0)
        return txf_fail(error, TXF_OUTAGE, "the flow's row has left txflow_slot");
    txf_bookmark *bookmark = &self->leased.lane.bookmark;
    *bookmark = (txf_bookmark){.checkpoint.known = true};
    txf_history_origin(self->slot, (txf_witness){.stamp = (uint16_t)self->slot->start.major},
                       bookmark->checkpoint.origin);
    TXF_RETURN_ON_ERROR(txf_bookmark_parse(bookmark, txf_cell(&rows, 0, 0), error));
    return txf_history_check_system(self->slot, bookmark->checkpoint.origin, error);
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
    txf_bytes arguments[] = {txf_bytes_of(self->leased.flow), txf_bytes_of(text), txf_bytes_of(self->leased.name),
                             txf_bytes_of(self->leased.owner)};
    TXF_RETURN_ON_ERROR(txf_lease_query(&self->leased, &write, arguments, &rows, error));
    return rows.count ? TXF_OK
                      : txf_fail(error, TXF_OUTAGE, "another instance took the lease \"%s\"", self->leased.name);
}

static txf_status adopt(txf_input *input, txf_checkpoint *checkpoint, txf_error *error) {
    return txf_history_follow(((outbox *)input)->slot, checkpoint, error);
}

static txf_status verify(txf_input *input, txf_error *error) {
    return txf_outbox_reader_resume(&((outbox *)input)->reader, error);
}

/* A stream that is not read would keep the server from shutting down. */
static void steer(txf_input *input, txf_lane *) {
    txf_outbox_reader_rewind(&((outbox *)input)->reader);
}

static txf_status set_goal(txf_input *input, txf_error *error) {
    /* Taking an id makes this a commit, which flushes what synchronous_commit = off has left behind. */
    static const txf_statement flush = {"UPDATE txflow_slot SET flow = flow WHERE flow = $1 AND start_lsn IS NOT NULL",
                                        "t"};
    outbox *self = (outbox *)input;
    txf_slot_state state;
    TXF_RETURN_ON_ERROR(
        txf_lease_query(&self->leased, &flush, (txf_bytes[]){txf_bytes_of(self->leased.flow)}, NULL, error));
    TXF_RETURN_ON_ERROR(txf_slot_look(self->slot, &state, error));
    self->goal_lsn = state.flushed_lsn;
    self->check_publication_at = 0;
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
        return *reached ? txf_outbox_reader_clean_up(&self->reader, true, error) : TXF_OK;
    txf_rows rows;
    txf_bytes arguments[] = {txf_bytes_of(self->leased.flow),
                             txf_arena_integer(&self->leased.scratch, (int64_t)self->goal_lsn)};
    TXF_RETURN_ON_ERROR(txf_lease_query(&self->leased, &confirmed, arguments, &rows, error));
    *reached = rows.count > 0;
    return TXF_OK;
}

static txf_status decode(const txf_input *, const txf_message *message, txf_json *, txf_arena *, txf_error *error) {
    const txf_event *event = message->native;
    if (!event->flaw)
        return TXF_OK;
    *error = *event->flaw;
    return error->status;
}

static txf_headers headers(const txf_input *, const txf_message *message, txf_arena *arena) {
    return txf_outbox_event_headers(message->native, arena);
}

static txf_value meta(const txf_input *input, const txf_message *message, txf_bytes name, txf_arena *arena) {
    return txf_event_field(message->native, ((const outbox *)input)->slot, name, arena);
}

static txf_bytes meta_name(const txf_input *, const txf_message *message, size_t index, txf_arena *arena) {
    const txf_event *event = message->native;
    if (event->layout)
        return index < event->layout->relation.column_count ? event->layout->relation.columns[index].name
                                                            : TXF_NULL_BYTES;
    txf_json content;
    txf_error ignored;
    if (event->flaw || txf_json_parse(&content, event->values[0], arena, &ignored) || index >= content.count)
        return TXF_NULL_BYTES;
    return txf_json_name(&content, &content.members[index], arena);
}

static void close_input(txf_input *input) {
    outbox *self = (outbox *)input;
    txf_error ignored; /* The next claim goes on with it. */
    txf_outbox_reader_rewind(&self->reader);
    if (input->lane_count)
        txf_outbox_reader_clean_up(&self->reader, true, &ignored);
    txf_outbox_reader_free(&self->reader);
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
        .adopt = adopt,
        .steer = steer,
        .set_goal = set_goal,
        .reached_goal = reached_goal,
        .headers = headers,
        .meta = meta,
        .meta_name = meta_name,
        .close = close_input,
        .consume = consume,
        .decode = decode,
    };
    outbox *self = txf_alloc(sizeof *self);
    char lease[256];
    snprintf(lease, sizeof lease, "outbox/%s", spec->flow);
    txf_lease_init(&self->leased, &ops, spec->resource, spec->flow, lease);
    self->leased.base.horizon_interval = 5 * TXF_SECOND;
    txf_outbox_reader_init(&self->reader, spec, &self->leased);
    self->slot = &self->reader.slot;
    return &self->leased.base;
}
