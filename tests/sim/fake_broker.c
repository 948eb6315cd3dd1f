/* A session: it follows resources/kafka/session.c, with a call wherever that one waits for the broker. */
#include "fake_broker.h"

#include "txn/txn.h"
#include "world.h"

enum { MOST_TOPICS = 4 };

typedef struct topic_facts {
    char name[96];
    bool known, wanted;
    uint64_t asked_in;
} topic_facts;

typedef struct fake_session {
    txf_session base;
    txf_resource *resource;
    sim_world *world;
    bool decides, has_producer;
    const txf_input *consumer; /* The input, if it is a topic. */
    fake_marker *marker;
    int64_t epoch;

    topic_facts topics[MOST_TOPICS];
    uint64_t transaction;
    bool guessed;
} fake_session;

static void stop_producer(fake_session *self) {
    self->has_producer = self->guessed = false;
    memset(self->topics, 0, sizeof self->topics);
}

static txf_status prepare(txf_session *session, txf_error *error) {
    fake_session *self = (fake_session *)session;
    txf_status status = TXF_OK;
    self->transaction++;
    self->guessed = false;
    for (topic_facts *topic = self->topics; topic < self->topics + MOST_TOPICS; topic++) {
        if (topic->wanted && status == TXF_OK)
            status = sim_ask(self->resource, "describe a topic", error);
        if (topic->wanted && status == TXF_OK) {
            topic->known = true;
            topic->asked_in = self->transaction;
        }
        topic->wanted = false;
    }
    TXF_RETURN_ON_ERROR(status);
    return self->decides && !self->has_producer ? txf_fail(error, TXF_OUTAGE, "there is no producer") : TXF_OK;
}

static txf_status admit(txf_session *session, const txf_record *record, txf_error *error) {
    fake_session *self = (fake_session *)session;
    topic_facts *topic = self->topics;
    for (; topic->name[0] && !txf_bytes_is(record->topic, topic->name); topic++)
        TXF_CHECK(topic + 1 < self->topics + MOST_TOPICS);
    if (!topic->name[0])
        snprintf(topic->name, sizeof topic->name, "%.*s", TXF_SHOW(record->topic));
    if (topic->known && record->value.size <= FAKE_LARGEST_RECORD)
        return TXF_OK;
    if (topic->known && topic->asked_in == self->transaction)
        return txf_fail_coded(error, TXF_INVALID, "too-large", "the record is too large");
    self->guessed = topic->wanted = true;
    return TXF_OK;
}

static txf_status vouch(txf_session *session, txf_error *error) {
    return ((fake_session *)session)->guessed ? txf_fail(error, TXF_RERUN, "a topic must be looked up first") : TXF_OK;
}

static fake_marker *marker_named(sim_world *world, const char *identity) {
    for (size_t i = 0; i < world->broker.markers.count; i++)
        if (strcmp(world->broker.markers.items[i]->identity, identity) == 0)
            return world->broker.markers.items[i];
    fake_marker *marker = txf_arena_zeroed(&world->arena, sizeof *marker);
    marker->identity = txf_arena_text(&world->arena, txf_bytes_of(identity));
    *TXF_APPEND(world->broker.markers) = marker;
    return marker;
}

static txf_status start_producer(fake_session *self, txf_error *error) {
    stop_producer(self);
    sim_fate fate = sim_call(self->resource, "start a producer");
    if (self->marker && sim_takes_effect(fate))
        self->epoch = ++self->marker->epoch;
    self->has_producer = fate == FATE_ANSWERED;
    return self->has_producer ? TXF_OK : txf_fail(error, TXF_OUTAGE, "could not start a producer");
}

static bool is_fenced(const fake_session *self) {
    return self->marker && self->marker->epoch != self->epoch && self->world->missing_fence != FENCE_PRODUCER;
}

static txf_status give_up_producer(fake_session *self, txf_status status, const char *why, txf_error *error) {
    stop_producer(self);
    return txf_fail(error, status, "could not commit on the broker: %s", why);
}

static txf_status claim_marker(fake_session *self, txf_lane *lane, txf_error *error) {
    self->marker = marker_named(self->world, lane->identity);
    TXF_RETURN_ON_ERROR(start_producer(self, error));
    if (sim_call(self->resource, "commit a probe") != FATE_ANSWERED || is_fenced(self))
        return give_up_producer(self, TXF_UNKNOWN, "the probe failed", error);
    txf_bookmark before_probe = {0};
    TXF_RETURN_ON_ERROR(txf_bookmark_parse(&before_probe, txf_bytes_of(self->marker->text), error));
    TXF_RETURN_ON_ERROR(sim_ask(self->resource, "read the marker", error));
    lane->committed = before_probe.checkpoint;
    return TXF_OK;
}

static txf_status claim(txf_session *session, txf_input *input, txf_error *error) {
    fake_session *self = (fake_session *)session;
    self->consumer = input->partitioned ? input : NULL;
    snprintf(session->identity, sizeof session->identity, self->consumer ? TXF_GROUP_DECIDER : TXF_MARKER_DECIDER);
    if (self->consumer) {
        for (size_t i = 0; i < input->lane_count; i++)
            input->lanes[i].committed = (txf_checkpoint){0};
        return self->has_producer ? TXF_OK : start_producer(self, error);
    }
    if (input->lane_count)
        return claim_marker(self, input->lanes, error);
    stop_producer(self);
    return TXF_OK;
}

static void apply(fake_session *self, const txf_txn *txn) {
    sim_world *world = self->world;
    for (size_t i = 0; i < txn->staged[0].count; i++) {
        const txf_record *record = &txn->staged[0].items[i];
        const txf_header *code = txf_headers_find(record->headers, TXF_LITERAL("kafka_dlt-exception-cause-fqcn"));
        *TXF_APPEND(world->broker.log) = (fake_record){
            .topic = txf_arena_copy(&world->arena, record->topic),
            .value = txf_arena_copy(&world->arena, record->value),
            .code = txf_arena_copy(&world->arena, code ? code->value : TXF_NULL_BYTES),
            .committed_at = world->calls,
        };
    }
    for (size_t i = 0; i < txn->moves.count; i++) {
        const txf_move *move = &txn->moves.items[i];
        txf_bookmark bookmark = {.checkpoint = move->to};
        memcpy(bookmark.decider, self->base.identity, sizeof bookmark.decider);
        if (move->to.known)
            txf_bookmark_format(&bookmark,
                                self->consumer ? world->broker.group.offsets[move->lane->number] : self->marker->text);
    }
}

static bool has_refused_record(const txf_txn *txn) {
    for (size_t i = 0; i < txn->staged[0].count; i++)
        if (txf_bytes_is(txn->staged[0].items[i].key, FAKE_REFUSED_KEY))
            return true;
    return false;
}

static bool commits_offsets(const fake_session *self, const txf_txn *txn) {
    for (size_t i = 0; self->consumer && i < txn->moves.count; i++)
        if (txn->moves.items[i].to.known)
            return true;
    return false;
}

static txf_status commit(txf_session *session, txf_txn *txn, txf_error *error) {
    fake_session *self = (fake_session *)session;
    if (!self->has_producer || sim_call(self->resource, "send records and offsets") != FATE_ANSWERED || is_fenced(self))
        return give_up_producer(self, TXF_OUTAGE, "sending failed", error);
    if (has_refused_record(txn)) {
        memset(self->topics, 0, sizeof self->topics);
        return txf_fail_coded(error, TXF_FAILED, "refused", "the topic refused the record");
    }
    /* A real group's next member waits for offsets that are pending. Refusing them here comes to the same. */
    sim_fate fate = sim_call(self->resource, "end the transaction");
    if (is_fenced(self) || (commits_offsets(self, txn) && !fake_consumer_is_current(self->consumer)))
        return give_up_producer(self, TXF_UNKNOWN, "fenced", error);
    if (sim_takes_effect(fate))
        apply(self, txn);
    return fate == FATE_ANSWERED ? TXF_OK : give_up_producer(self, TXF_UNKNOWN, "no answer", error);
}

static void do_nothing(txf_session *) {
}

static void close_session(txf_session *session) {
    free(session);
}

static txf_session *open_session(txf_resource *resource, const txf_plan *plan) {
    static const txf_session_ops ops = {
        .prepare = prepare,
        .shrink = do_nothing,
        .close = close_session,
        .admit = admit,
        .vouch = vouch,
        .claim = claim,
        .commit = commit,
        .rollback = do_nothing,
    };
    fake_session *self = txf_alloc(sizeof *self);
    *self = (fake_session){.base.ops = &ops,
                           .resource = resource,
                           .world = sim_process_of(resource)->world,
                           .decides = plan->decider == resource};
    return &self->base;
}

void fake_broker_free(fake_broker *broker) {
    free(broker->log.items);
    free(broker->markers.items);
}

const txf_resource_type fake_broker_type = {
    .name = "fake broker",
    .role = TXF_BROKER,
    .inputs = {&fake_consumer_type},
    .open_session = open_session,
};
