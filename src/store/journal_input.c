/* Reads the journal for the publisher. The bookmark is the one row that a trim leaves, emptied, in the table. */
#include "store/journal.h"

#include <inttypes.h>

#include "store/codec.h"
#include "store/decisions.h"
#include "store/lease.h"

#define TRIM_EVERY (200 * TXF_MILLISECOND)
/* Other instances' rows are found by polling: quickly while they keep coming, and slowly otherwise. */
#define QUICKEST_POLL (2 * TXF_MILLISECOND)
#define SLOWEST_POLL (100 * TXF_MILLISECOND)
#define COMPLAIN_EVERY (10 * TXF_SECOND)

typedef struct journal_input {
    txf_leased_input leased;
    txf_journal *journal;
    txf_bytes flow, sink;
    bool has_marker;    /* Otherwise the publisher's position is in this database. */
    bool may_be_unused; /* A program's journal gets its head from the first transaction, if there ever is one. */
    char source[128];
    char head_id[TXF_IDENTITY_SIZE];
    uint64_t next_seq, trimmed_seq, goal_seq;
    txf_time trim_at, poll_at, poll_interval;
    txf_time complain_at; /* Not 0 while the next row waits for its transaction's branches. */
} journal_input;

typedef struct head {
    uint64_t seq;
    txf_position published;
} head;

static txf_host *host_of(const journal_input *self) {
    return self->leased.resource->host;
}

static txf_status query(journal_input *self, const txf_statement *statement, uint64_t seq, txf_rows *rows,
                        txf_error *error) {
    txf_bytes arguments[] = {self->flow, self->sink, txf_arena_integer(&self->leased.scratch, (int64_t)seq)};
    return txf_lease_query(&self->leased, statement, arguments, rows, error);
}

static const txf_dialect *dialect_of(const journal_input *self) {
    return self->leased.resource->type->dialect;
}

static txf_status read_head(journal_input *self, head *out, txf_error *error) {
    txf_rows rows;
    TXF_RETURN_ON_ERROR(query(self, &dialect_of(self)->read_head, 0, &rows, error));
    if (rows.count == 0 && self->may_be_unused) {
        *out = (head){0};
        self->head_id[0] = '\0';
        return TXF_OK;
    }
    if (rows.count == 0) {
        char id[TXF_UUID_SIZE];
        txf_uuid(host_of(self), id);
        txf_bytes arguments[] = {self->flow, self->sink, txf_bytes_of(id)};
        TXF_RETURN_ON_ERROR(txf_lease_query(&self->leased, &dialect_of(self)->create_head, arguments, NULL, error));
        return read_head(self, out, error);
    }
    snprintf(self->head_id, sizeof self->head_id, "%s", txf_cell(&rows, 0, 0).data);
    out->seq = (uint64_t)txf_cell_integer(&rows, 0, 1);
    out->published = (txf_position){(uint64_t)txf_cell_integer(&rows, 0, 2), (uint64_t)txf_cell_integer(&rows, 0, 3)};
    return TXF_OK;
}

static txf_status trim(journal_input *self, txf_error *error) {
    uint64_t published = self->leased.lane.committed.position.major;
    if (published <= self->trimmed_seq)
        return TXF_OK;
    TXF_RETURN_ON_ERROR(query(self, &dialect_of(self)->trim_journal, published, NULL, error));
    self->trimmed_seq = published;
    self->trim_at = txf_now(host_of(self)) + TRIM_EVERY;
    return TXF_OK;
}

static txf_status tend(txf_input *input, txf_error *error) {
    journal_input *self = (journal_input *)input;
    TXF_RETURN_ON_ERROR(txf_lease_keep(&self->leased, error));
    return self->leased.lane.running && txf_now(host_of(self)) >= self->trim_at ? trim(self, error) : TXF_OK;
}

static void add_row(journal_input *self, txf_batch *batch, txf_position position, txf_bytes records, void *native) {
    *TXF_APPEND(batch->messages) =
        (txf_message){.raw = records, .after = position, .lane = &self->leased.lane, .native = native};
    batch->bytes += txf_records_size(records);
    self->next_seq++;
    self->complain_at = 0;
}

/* Drops the rows from the first whose transaction still has a decision, and so perhaps a branch to commit. */
static txf_status hold_back(journal_input *self, txf_rows *rows, txf_error *error) {
    txf_rows decisions = {};
    bool asked = false;
    const char *awaited = NULL;
    for (size_t i = 0; i < rows->count; i++) {
        uint64_t token = (uint64_t)txf_cell_integer(rows, i, 1);
        if (token < TXF_GID_TOKENS && !asked)
            TXF_RETURN_ON_ERROR(query(self, &dialect_of(self)->read_decisions, 0, &decisions, error));
        asked |= token < TXF_GID_TOKENS;
        for (size_t j = 0; j < decisions.count && !awaited; j++)
            if (txf_gid_token(txf_cell(&decisions, j, TXF_DECISION_GID).data) == token)
                awaited = txf_cell(&decisions, j, TXF_DECISION_GID).data;
        rows->count = awaited ? i : rows->count;
    }
    txf_time now = txf_now(host_of(self));
    if (!awaited || rows->count) {
        self->complain_at = 0;
    } else if (now >= self->complain_at) {
        if (self->complain_at)
            txf_log_write(&host_of(self)->log, TXF_LOG_WARN, self->leased.flow,
                          "output waits for the branches of transaction %s. See txflow in-doubt list", awaited);
        self->complain_at = now + COMPLAIN_EVERY;
    }
    return TXF_OK;
}

static txf_status read_table(journal_input *self, txf_batch *batch, txf_error *error) {
    txf_rows rows;
    txf_bytes arguments[] = {self->flow, self->sink, txf_arena_integer(&batch->arena, (int64_t)self->next_seq),
                             txf_arena_integer(&batch->arena, (int64_t)batch->max_bytes)};
    TXF_RETURN_ON_ERROR(
        txf_db_query(self->leased.db, &dialect_of(self)->read_journal, arguments, &rows, &batch->arena, error));
    TXF_RETURN_ON_ERROR(hold_back(self, &rows, error));
    for (size_t i = 0; i < rows.count; i++) {
        txf_position position = {(uint64_t)txf_cell_integer(&rows, i, 0), (uint64_t)txf_cell_integer(&rows, i, 1)};
        if (position.major != self->next_seq || !txf_cell(&rows, i, 2).data)
            return txf_fail(error, TXF_OUTAGE, "row %" PRIu64 " has left the journal", self->next_seq);
        add_row(self, batch, position, txf_cell(&rows, i, 2), NULL);
    }
    self->poll_interval = rows.count ? QUICKEST_POLL : TXF_MIN(self->poll_interval * 5 / 4, SLOWEST_POLL);
    self->poll_at = rows.count ? 0 : txf_now(host_of(self)) + self->poll_interval;
    return TXF_OK;
}

static txf_status take(txf_input *input, txf_batch *batch, txf_time wait, txf_error *error) {
    journal_input *self = (journal_input *)input;
    TXF_RETURN_ON_ERROR(tend(input, error));
    input->open = true;
    if (self->leased.held && input->lane_count == 0) {
        TXF_RETURN_ON_ERROR(read_head(self, &(head){0}, error));
        if (self->head_id[0]) {
            txf_lease_offer_lane(&self->leased, self->source, self->head_id);
            return TXF_OK;
        }
    }
    if (!self->leased.lane.running) {
        txf_sleep(wait);
        return TXF_OK;
    }
    wait = TXF_MIN(wait, self->poll_at - txf_now(host_of(self)));
    bool later = false;
    for (txf_journal_row *row;
         !txf_batch_is_full(batch) &&
         (row = txf_journal_collect(self->journal, self->next_seq, wait, self->complain_at ? NULL : &later));
         wait = 0)
        add_row(self, batch, row->position, txf_buffer_bytes(&row->records), row);
    if (batch->messages.count == 0 && (later || txf_now(host_of(self)) >= self->poll_at))
        return read_table(self, batch, error);
    return TXF_OK;
}

static void release(txf_input *, txf_batch *batch) {
    for (size_t i = 0; i < batch->messages.count; i++)
        txf_journal_row_free(batch->messages.items[i].native);
}

static txf_status recall(txf_input *input, txf_error *error) {
    journal_input *self = (journal_input *)input;
    char claimed_id[sizeof self->head_id];
    memcpy(claimed_id, self->head_id, sizeof claimed_id);
    head now;
    TXF_RETURN_ON_ERROR(read_head(self, &now, error));
    if (strcmp(claimed_id, self->head_id) != 0)
        return txf_fail(error, TXF_OUTAGE, "the journal's head has been replaced");
    txf_bookmark *bookmark = &self->leased.lane.bookmark;
    *bookmark = (txf_bookmark){.checkpoint = {.known = true, .origin = "journal", .position = now.published}};
    if (now.published.major && self->has_marker)
        snprintf(bookmark->decider, sizeof bookmark->decider, TXF_MARKER_DECIDER);
    self->trimmed_seq = now.published.major;
    return TXF_OK;
}

static txf_status mark(txf_input *input, txf_error *error) {
    return trim((journal_input *)input, error);
}

static txf_status refuse_lost_row(uint64_t seq, const char *which, txf_error *error) {
    txf_error_set(error, TXF_STOP, "", "row %" PRIu64 " of the journal, %s, is not in the database", seq, which);
    return txf_error_hint(error, "The database has lost data, as after a restore or a failover to a standby that "
                                 "lagged. See \"When txflow stops\" in docs/guarantees.md.");
}

static txf_status verify(txf_input *input, txf_error *error) {
    journal_input *self = (journal_input *)input;
    txf_position marker = self->leased.lane.committed.position;
    head now;
    txf_rows rows;
    TXF_RETURN_ON_ERROR(read_head(self, &now, error));
    TXF_RETURN_ON_ERROR(query(self, &dialect_of(self)->find_journal, marker.major, &rows, error));
    if (marker.major && (rows.count == 0 || (uint64_t)txf_cell_integer(&rows, 0, 0) != marker.minor))
        return refuse_lost_row(marker.major, "which Kafka's marker names", error);
    TXF_RETURN_ON_ERROR(query(self, &dialect_of(self)->find_journal, marker.major + 1, &rows, error));
    if (now.seq > marker.major && rows.count == 0)
        return refuse_lost_row(marker.major + 1, "the next to be published", error);
    return TXF_OK;
}

static void steer(txf_input *input, txf_lane *lane) {
    journal_input *self = (journal_input *)input;
    txf_journal_accept(self->journal, lane->running);
    self->next_seq = lane->committed.position.major + 1;
    self->poll_at = 0;
}

static txf_status set_goal(txf_input *input, txf_error *error) {
    journal_input *self = (journal_input *)input;
    head now;
    TXF_RETURN_ON_ERROR(read_head(self, &now, error));
    self->goal_seq = now.seq;
    self->poll_at = 0;
    return TXF_OK;
}

static txf_status reached_goal(txf_input *input, bool *reached, txf_error *error) {
    journal_input *self = (journal_input *)input;
    if (self->leased.lane.running)
        TXF_RETURN_ON_ERROR(trim(self, error));
    head now;
    TXF_RETURN_ON_ERROR(read_head(self, &now, error));
    *reached = now.published.major >= self->goal_seq;
    return TXF_OK;
}

static void close_input(txf_input *input) {
    journal_input *self = (journal_input *)input;
    txf_journal_accept(self->journal, false);
    txf_lease_close(input);
}

txf_db *txf_journal_connection(const txf_input *input) {
    return ((const txf_leased_input *)input)->db;
}

txf_input *txf_journal_open_input(const txf_plan *plan, const txf_sink *sink) {
    static const txf_input_ops ops = {
        .take = take,
        .release = release,
        .tend = tend,
        .recall = recall,
        .mark = mark,
        .verify = verify,
        .steer = steer,
        .set_goal = set_goal,
        .reached_goal = reached_goal,
        .close = close_input,
    };
    journal_input *self = txf_alloc(sizeof *self);
    char lease[256];
    snprintf(lease, sizeof lease, "journal/%s/%s", plan->flow, sink->broker->name);
    txf_lease_init(&self->leased, &ops, plan->decider, plan->flow, lease);
    snprintf(self->source, sizeof self->source, "journal/%s", sink->broker->name);
    self->journal = sink->journal;
    self->has_marker = !sink->broker->type->deliver;
    self->may_be_unused = plan->of_program;
    self->flow = txf_bytes_of(plan->flow);
    self->sink = txf_bytes_of(sink->broker->name);
    self->poll_interval = SLOWEST_POLL;
    return &self->leased.base;
}
