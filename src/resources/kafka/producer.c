#include "resources/kafka/producer.h"

#include <inttypes.h>

#include "base/text.h"
#include "resources/kafka/consumer.h"

#define COMMIT_TIMEOUT (10 * TXF_SECOND)
enum { SLICE_MS = 100 };
enum { API_PRODUCE = 0, API_ADD_PARTITIONS = 24, API_ADD_OFFSETS = 25, API_END_TXN = 26, API_TXN_OFFSET_COMMIT = 28 };

static const txf_pair settings[] = {
    /* With the broker's 10 s sweep, this bounds how long a dead worker's open transaction holds up its readers. */
    {"transaction.timeout.ms", "6000"},
    {"retry.backoff.ms", "1"},
    {"retry.backoff.max.ms", "200"},
    {"linger.ms", "1000"},              /* A commit does not wait for it. */
    {"message.max.bytes", "100000000"}, /* Each topic's own limit is checked instead. */
    {"batch.num.messages", "100000"},
    {"queue.buffering.max.messages", "2147483647"}, /* The batch bounds the queue. */
    {"queue.buffering.max.kbytes", "2147483647"},
    {"enable.sparse.connections", "false"}, /* Otherwise the start waits for a 500 ms timer. */
    {0},
};

static bool has_transactions(const txf_producer *producer) {
    return txf_kafka_config_of(producer->client.resource)->transactions;
}

static void on_delivery(rd_kafka_t *, const rd_kafka_message_t *message, void *tether) {
    txf_producer *producer = ((txf_tether *)tether)->owner;
    if (!producer)
        return;
    bool purged = producer->refusal == RD_KAFKA_RESP_ERR__PURGE_QUEUE; /* Reported before the failure that caused it. */
    if (message->err && (!producer->refusal || purged)) {
        producer->refusal = message->err;
        snprintf(producer->refused_topic, sizeof producer->refused_topic, "%s", rd_kafka_topic_name(message->rkt));
    }
    if (message->rkt == producer->state_topic)
        producer->state_offset = message->offset;
    else
        txf_producer_count_bytes(producer, message->_private, -(int64_t)(message->key_len + message->len));
}

/* P2. librdkafka resends such a request by itself and then reports success, so only this hook can tell. */
static rd_kafka_resp_err_t on_response(rd_kafka_t *handle, int socket, const char *broker, int32_t broker_id,
                                       int16_t api, int16_t version, int32_t correlation, size_t size, int64_t delay,
                                       rd_kafka_resp_err_t code, void *context) {
    (void)handle, (void)socket, (void)broker, (void)broker_id, (void)version, (void)correlation, (void)size,
        (void)delay;
    txf_tether *tether = context;
    if (code && (api == API_PRODUCE || api == API_ADD_PARTITIONS || api == API_ADD_OFFSETS || api == API_END_TXN ||
                 api == API_TXN_OFFSET_COMMIT)) {
        pthread_mutex_lock(&tether->mutex);
        if (tether->owner)
            ((txf_producer *)tether->owner)->unanswered = true;
        pthread_mutex_unlock(&tether->mutex);
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): librdkafka sets the signature. */
static rd_kafka_resp_err_t on_new(rd_kafka_t *handle, const rd_kafka_conf_t *, void *tether, char *, size_t) {
    return rd_kafka_interceptor_add_on_response_received(handle, "txflow", on_response, tether);
}

void txf_producer_stop(txf_producer *producer) {
    rd_kafka_t *handle = producer->client.handle;
    if (handle) {
        rd_kafka_purge(handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        rd_kafka_poll(handle, 0);
    }
    txf_topics_forget(&producer->topics);
    if (producer->state_topic)
        rd_kafka_topic_destroy(producer->state_topic);
    if (producer->tether)
        txf_tether_let_go(producer->tether);
    producer->tether = NULL;
    producer->client.handle = NULL;
    producer->state_topic = NULL;
}

/* These calls go on in the background after a timeout, and the same call picks them up again. */
static rd_kafka_resp_err_t call_in_slices(txf_producer *producer, rd_kafka_error_t *(*call)(rd_kafka_t *, int)) {
    txf_resource *resource = producer->client.resource;
    for (txf_time began = txf_now(resource->host);;) {
        rd_kafka_error_t *failure = call(producer->client.handle, SLICE_MS);
        bool again = failure && rd_kafka_error_is_retriable(failure) &&
                     (call == rd_kafka_commit_transaction ? txf_now(resource->host) < began + COMMIT_TIMEOUT
                                                          : txf_kafka_keep_waiting(resource, began));
        rd_kafka_resp_err_t code = txf_kafka_code_of(failure);
        if (!again)
            return code;
    }
}

/* A broker refuses a whole batch that is over the topic's limit, and librdkafka does not split one. */
static void limit_batch_size(txf_producer *producer, rd_kafka_conf_t *conf) {
    char text[24];
    size_t size = sizeof text;
    rd_kafka_conf_get(conf, "batch.size", text, &size);
    txf_parse_integer(txf_bytes_of(text), &producer->batch_size);
    if (producer->topics.smallest_limit)
        producer->batch_size = TXF_MIN(producer->batch_size, producer->topics.smallest_limit);
    snprintf(text, sizeof text, "%" PRId64, producer->batch_size);
    txf_kafka_set(conf, "batch.size", text);
}

txf_status txf_producer_start(txf_producer *producer, const char *transactional_id, const char *state_topic,
                              txf_error *error) {
    txf_producer_stop(producer);
    producer->unanswered = producer->was_fenced = false;
    producer->started_at = txf_now(producer->client.resource->host);
    producer->full_partitions = 0;
    producer->tether = txf_tether_new(producer->client.resource, producer);
    rd_kafka_conf_t *conf = txf_tether_configure(producer->tether, settings);
    limit_batch_size(producer, conf);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    if (has_transactions(producer)) {
        txf_kafka_set(conf, "transactional.id", transactional_id);
        rd_kafka_conf_interceptor_add_on_new(conf, "txflow", on_new, producer->tether);
    } else { /* P3. A record that timed out would leave a gap, so the whole producer is given up instead. */
        txf_kafka_set(conf, "enable.idempotence", "true");
        txf_kafka_set(conf, "enable.gapless.guarantee", "true");
        txf_kafka_set(conf, "message.timeout.ms", "0");
    }
    TXF_RETURN_ON_ERROR(txf_kafka_start(&producer->tether->client, RD_KAFKA_PRODUCER, conf, error));
    producer->client.handle = producer->tether->client.handle;
    rd_kafka_resp_err_t code =
        has_transactions(producer) ? call_in_slices(producer, rd_kafka_init_transactions) : RD_KAFKA_RESP_ERR_NO_ERROR;
    if (code) {
        txf_producer_stop(producer);
        return txf_kafka_fail(producer->client.resource, code, error, "start transactions");
    }
    if (state_topic)
        producer->state_topic = rd_kafka_topic_new(producer->client.handle, state_topic, NULL);
    return TXF_OK;
}

txf_status txf_producer_check(txf_producer *producer, txf_error *error) {
    const char *name = producer->client.resource->name;
    if (!producer->client.handle)
        return txf_fail(error, TXF_OUTAGE, "there is no producer for Kafka broker \"%s\"", name);
    if (producer->unanswered)
        return txf_fail(error, TXF_OUTAGE,
                        "a request to Kafka broker \"%s\" went unanswered, so a new producer must "
                        "fence it",
                        name);
    if (producer->topics.smallest_limit && producer->topics.smallest_limit < producer->batch_size)
        return txf_fail(error, TXF_OUTAGE, "a topic on Kafka broker \"%s\" needs a producer with smaller batches",
                        name);
    return TXF_OK;
}

static rd_kafka_resp_err_t send_work(txf_producer *producer, const txf_producer_work *work) {
    rd_kafka_resp_err_t code = txf_kafka_code_of(rd_kafka_begin_transaction(producer->client.handle));
    /* The offsets go first. While the last transaction is still ending, they are retried after 1 ms, but a record
     * after a fixed 20 ms. */
    if (!code && work->offsets)
        code = txf_tether_send_offsets(producer->tether, work->offsets, work->consumer->membership);
    if (!code && work->state_key &&
        rd_kafka_produce(producer->state_topic, 0, 0, (void *)work->state_value, strlen(work->state_value),
                         work->state_key, strlen(work->state_key), NULL))
        code = rd_kafka_last_error();
    return code ? code : txf_producer_send(producer, work->records, work->count);
}

/* A partition has one request in flight. While a commit is flushing a second one, librdkafka's thread spins. */
static void await_full_batches(txf_producer *producer) {
    txf_host *host = producer->client.resource->host;
    for (txf_time deadline = txf_now(host) + TXF_SECOND;
         producer->full_partitions && !producer->refusal && txf_now(host) < deadline;)
        rd_kafka_poll(producer->client.handle, SLICE_MS);
}

static bool blames_record(rd_kafka_resp_err_t code) {
    return code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE ||
           code == RD_KAFKA_RESP_ERR_INVALID_RECORD || code == RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP;
}

static txf_status blame_record(const txf_producer *producer, txf_error *error) {
    return txf_fail_coded(error, TXF_FAILED, "refused", "topic \"%s\" refused the record: %s", producer->refused_topic,
                          rd_kafka_err2str(producer->refusal));
}

/* P1 */
static txf_status give_up(txf_producer *producer, rd_kafka_resp_err_t code, txf_status status, txf_error *error) {
    txf_resource *resource = producer->client.resource;
    rd_kafka_resp_err_t causes[] = {code, producer->refusal, rd_kafka_fatal_error(producer->client.handle, NULL, 0)};
    for (size_t i = 0; i < TXF_COUNT(causes); i++)
        producer->was_fenced |= causes[i] == RD_KAFKA_RESP_ERR__FENCED ||
                                causes[i] == RD_KAFKA_RESP_ERR_PRODUCER_FENCED ||
                                causes[i] == RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH;
    if (producer->refusal)
        txf_kafka_fail(resource, producer->refusal, error, "send to topic \"%s\"", producer->refused_topic);
    else
        txf_kafka_fail(resource, code, error, "commit");
    txf_producer_stop(producer);
    return txf_error_reclass(error, status);
}

static txf_status commit_transaction(txf_producer *producer, const txf_producer_work *work, txf_error *error) {
    rd_kafka_resp_err_t code = send_work(producer, work);
    bool commit_called = !code;
    if (!code) {
        await_full_batches(producer);
        code = call_in_slices(producer, rd_kafka_commit_transaction);
    }
    if (!code)
        return TXF_OK;

    /* A failed delivery keeps the commit from being sent, so only then is the outcome certain. */
    rd_kafka_poll(producer->client.handle, 0);
    rd_kafka_resp_err_t refusal = producer->refusal;
    if (blames_record(refusal) && !call_in_slices(producer, rd_kafka_abort_transaction)) {
        txf_topics_forget(&producer->topics);
        return blame_record(producer, error);
    }
    return give_up(producer, code, commit_called && !refusal ? TXF_UNKNOWN : TXF_OUTAGE, error);
}

static rd_kafka_resp_err_t await_acknowledgements(txf_producer *producer) {
    rd_kafka_t *handle = producer->client.handle;
    txf_host *host = producer->client.resource->host;
    await_full_batches(producer);
    txf_time deadline = txf_now(host) + COMMIT_TIMEOUT;
    rd_kafka_resp_err_t code;
    while ((code = rd_kafka_flush(handle, SLICE_MS)) && txf_now(host) < deadline &&
           !rd_kafka_fatal_error(handle, NULL, 0))
        continue;
    return producer->refusal ? producer->refusal : code;
}

/* P4 */
static txf_status append_state(txf_producer *producer, const txf_producer_work *work, txf_error *error) {
    int64_t expected = producer->state_offset + 1; /* 0 in the first probe, which may land anywhere. */
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, expected);
    rd_kafka_resp_err_t code =
        rd_kafka_producev(producer->client.handle, RD_KAFKA_V_RKT(producer->state_topic), RD_KAFKA_V_PARTITION(0),
                          RD_KAFKA_V_KEY(work->state_key, strlen(work->state_key)),
                          RD_KAFKA_V_VALUE((void *)work->state_value, strlen(work->state_value)),
                          RD_KAFKA_V_HEADER(TXF_EXPECTED_OFFSET_HEADER, text, -1), RD_KAFKA_V_END);
    code = code ? code : await_acknowledgements(producer);
    if (code)
        return give_up(producer, code, TXF_UNKNOWN, error);
    if (expected == 0 || producer->state_offset == expected)
        return TXF_OK;
    txf_producer_stop(producer);
    return txf_fail(error, TXF_UNKNOWN, "another instance has written to this one's state topic on Kafka broker \"%s\"",
                    producer->client.resource->name);
}

/* A failed delivery ends a producer that allows no gaps. Its successor takes its place on the state topic. */
static txf_status carry_on_after_refusal(txf_producer *producer, txf_error *error) {
    char topic[TXF_KAFKA_TOPIC_SIZE];
    snprintf(topic, sizeof topic, "%s", producer->state_topic ? rd_kafka_topic_name(producer->state_topic) : "");
    blame_record(producer, error);
    TXF_RETURN_ON_ERROR(txf_producer_start(producer, NULL, topic[0] ? topic : NULL, error));
    return TXF_FAILED;
}

/* P3 */
static txf_status commit_in_steps(txf_producer *producer, const txf_producer_work *work, txf_error *error) {
    rd_kafka_resp_err_t code = txf_producer_send(producer, work->records, work->count);
    code = code ? code : await_acknowledgements(producer);
    if (code) {
        rd_kafka_poll(producer->client.handle, 0);
        return blames_record(producer->refusal) ? carry_on_after_refusal(producer, error)
                                                : give_up(producer, code, TXF_UNKNOWN, error);
    }
    if (work->offsets && txf_consumer_store_offsets(work->consumer, work->offsets, error))
        return txf_error_reclass(error, TXF_UNKNOWN);
    return work->state_key ? append_state(producer, work, error) : TXF_OK;
}

txf_status txf_producer_commit(txf_producer *producer, const txf_producer_work *work, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_producer_check(producer, error));
    producer->refusal = RD_KAFKA_RESP_ERR_NO_ERROR;
    return (has_transactions(producer) ? commit_transaction : commit_in_steps)(producer, work, error);
}
