/* Kafka as a sink and, when no database takes part, as the decider.
 * Checkpoints then commit as the group's offsets if the input is a topic, and otherwise as a marker. */
#include "resources/kafka/session.h"

#include "resources/kafka/consumer.h"
#include "resources/kafka/marker.h"
#include "txn/txn.h"

typedef struct kafka_session {
    txf_session base;
    txf_producer producer;
    bool decides;
    txf_consumer *consumer; /* The input, if it is one. */
    char own_id[2 * TXF_KAFKA_TOPIC_SIZE];
} kafka_session;

static txf_status prepare(txf_session *session, txf_error *error) {
    kafka_session *self = (kafka_session *)session;
    TXF_RETURN_ON_ERROR(txf_topics_refresh(&self->producer.topics, error));
    return self->decides ? txf_producer_check(&self->producer, error) : TXF_OK;
}

static txf_status admit(txf_session *session, const txf_record *record, txf_error *error) {
    return txf_topics_admit(&((kafka_session *)session)->producer.topics, record, error);
}

static txf_status vouch(txf_session *session, txf_error *error) {
    if (((kafka_session *)session)->producer.topics.guessed)
        return txf_fail(error, TXF_RERUN, "a topic must be looked up first");
    return TXF_OK;
}

static txf_status claim(txf_session *session, txf_input *input, txf_error *error) {
    kafka_session *self = (kafka_session *)session;
    self->consumer = input && input->partitioned ? (txf_consumer *)input : NULL;
    snprintf(session->identity, sizeof session->identity, self->consumer ? TXF_GROUP_DECIDER : TXF_MARKER_DECIDER);
    if (input && !self->consumer) {
        if (input->lane_count)
            return txf_marker_claim(&self->producer, &input->lanes[0], error);
        txf_producer_stop(&self->producer);
        return TXF_OK;
    }
    /* The group's generation fences other workers. A new producer is needed only to settle our own last commit. */
    for (size_t i = 0; input && i < input->lane_count; i++)
        input->lanes[i].committed = (txf_checkpoint){0};
    if (txf_producer_check(&self->producer, error) == TXF_OK)
        return TXF_OK;
    return txf_producer_start(&self->producer, self->own_id, NULL, error);
}

static txf_status commit(txf_session *session, txf_txn *txn, txf_error *error) {
    kafka_session *self = (kafka_session *)session;
    txf_producer_work work = {.records = txn->staged[0].items, .count = txn->staged[0].count};
    rd_kafka_topic_partition_list_t *offsets = NULL;
    char marker[TXF_BOOKMARK_SIZE];
    for (size_t i = 0; i < txn->moves.count; i++) {
        const txf_move *move = &txn->moves.items[i];
        txf_bookmark bookmark = {.checkpoint = move->to};
        memcpy(bookmark.decider, session->identity, sizeof bookmark.decider);
        if (move->to.known && self->consumer) {
            txf_consumer_add_offset(self->consumer, &offsets, move->lane, &bookmark);
            work.offsets = offsets;
            work.consumer = self->consumer;
        } else if (!self->consumer) {
            txf_bookmark_format(&bookmark, marker);
            work.state_key = move->to.known ? TXF_MARKER_KEY : "probe";
            work.state_value = move->to.known ? marker : "";
        }
    }
    txf_status status = !work.count && !txn->moves.count ? TXF_OK : txf_producer_commit(&self->producer, &work, error);
    if (offsets)
        rd_kafka_topic_partition_list_destroy(offsets);
    return status;
}

static void close_session(txf_session *session) {
    txf_producer_stop(&((kafka_session *)session)->producer);
    free(session);
}

txf_session *txf_kafka_open_session(txf_resource *resource, const txf_plan *plan) {
    static const txf_session_ops ops = {
        .prepare = prepare,
        .shrink = txf_session_do_nothing,
        .close = close_session,
        .admit = admit,
        .vouch = vouch,
        .claim = claim,
        .commit = commit,
        .rollback = txf_session_do_nothing, /* Nothing reaches the broker before the commit. */
    };
    kafka_session *self = txf_alloc(sizeof *self);
    self->base.ops = &ops;
    self->producer.client.resource = self->producer.topics.resource = resource;
    self->decides = plan->decider == resource;
    self->producer.topics.cannot_wait = plan->cannot_wait && !self->decides;
    char worker[TXF_UUID_SIZE];
    txf_uuid(resource->host, worker);
    snprintf(self->own_id, sizeof self->own_id, "%s%s-%s", txf_kafka_config_of(resource)->transaction_id_prefix,
             plan->flow, worker);
    return &self->base;
}
