#include "resources/kafka/producer.h"

#include <inttypes.h>

#include "base/text.h"

#define COMMIT_TIMEOUT (10 * TXF_SECOND)
enum { SLICE_MS = 100, WINDOW = 1024 };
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

/* `undelivered` is one partition's. */
static void count_bytes(txf_producer *producer, int64_t *undelivered, int64_t change) {
    producer->full_partitions -= *undelivered >= producer->batch_size;
    *undelivered += change;
    producer->full_partitions += *undelivered >= producer->batch_size;
}

static void on_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *client) {
    (void)handle;
    txf_producer *producer = client;
    bool purged = producer->refusal == RD_KAFKA_RESP_ERR__PURGE_QUEUE; /* Reported before the failure that caused it. */
    if (message->err && (!producer->refusal || purged)) {
        producer->refusal = message->err;
        snprintf(producer->refused_topic, sizeof producer->refused_topic, "%s", rd_kafka_topic_name(message->rkt));
    }
    if (message->rkt == producer->state_topic)
        producer->state_offset = message->offset;
    else
        count_bytes(producer, message->_private, -(int64_t)(message->key_len + message->len));
}

/* P2. librdkafka resends such a request by itself and then reports success, so only this hook can tell. */
static rd_kafka_resp_err_t on_response(rd_kafka_t *handle, int socket, const char *broker, int32_t broker_id,
                                       int16_t api, int16_t version, int32_t correlation, size_t size, int64_t delay,
                                       rd_kafka_resp_err_t code, void *producer) {
    (void)handle, (void)socket, (void)broker, (void)broker_id, (void)version, (void)correlation, (void)size,
        (void)delay;
    if (code && (api == API_PRODUCE || api == API_ADD_PARTITIONS || api == API_ADD_OFFSETS || api == API_END_TXN ||
                 api == API_TXN_OFFSET_COMMIT))
        ((txf_producer *)producer)->unanswered = true;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): librdkafka sets the signature. */
static rd_kafka_resp_err_t on_new(rd_kafka_t *handle, const rd_kafka_conf_t *conf, void *producer, char *reason,
                                  size_t reason_size) {
    (void)conf, (void)reason, (void)reason_size;
    return rd_kafka_interceptor_add_on_response_received(handle, "txflow", on_response, producer);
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
    if (handle)
        rd_kafka_destroy(handle);
    producer->client.handle = NULL;
    producer->state_topic = NULL;
}

static rd_kafka_resp_err_t code_of(rd_kafka_error_t *failure) {
    rd_kafka_resp_err_t code = rd_kafka_error_code(failure);
    rd_kafka_error_destroy(failure);
    return code;
}

/* These calls go on in the background after a timeout, and the same call picks them up again. */
static rd_kafka_resp_err_t call_in_slices(txf_producer *producer, rd_kafka_error_t *(*call)(rd_kafka_t *, int)) {
    txf_resource *resource = producer->client.resource;
    for (txf_time began = txf_now(resource->host);;) {
        rd_kafka_error_t *failure = call(producer->client.handle, SLICE_MS);
        bool again = failure && rd_kafka_error_is_retriable(failure) &&
                     (call == rd_kafka_commit_transaction ? txf_now(resource->host) < began + COMMIT_TIMEOUT
                                                          : txf_kafka_keep_waiting(resource, began));
        rd_kafka_resp_err_t code = code_of(failure);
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
    producer->unanswered = false;
    producer->full_partitions = 0;
    rd_kafka_conf_t *conf = txf_kafka_configure(&producer->client, settings);
    txf_kafka_set(conf, "transactional.id", transactional_id);
    limit_batch_size(producer, conf);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    rd_kafka_conf_interceptor_add_on_new(conf, "txflow", on_new, producer);
    TXF_RETURN_ON_ERROR(txf_kafka_start(&producer->client, RD_KAFKA_PRODUCER, conf, error));
    rd_kafka_resp_err_t code = call_in_slices(producer, rd_kafka_init_transactions);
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

static bool is_plain(const txf_record *record) {
    return record->headers.count == 0 && record->timestamp == 0;
}

static rd_kafka_resp_err_t produce_one(txf_producer *producer, const txf_topic *topic, const txf_record *record) {
    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->headers.count);
    for (size_t i = 0; i < record->headers.count; i++) {
        const txf_header *header = &record->headers.items[i];
        rd_kafka_header_add(headers, header->name.data, (ssize_t)header->name.size, header->value.data,
                            (ssize_t)header->value.size);
    }
    int32_t partition = txf_topic_partition(topic, record);
    count_bytes(producer, &topic->undelivered[partition], (int64_t)(record->key.size + record->value.size));
    rd_kafka_resp_err_t code = rd_kafka_producev(
        producer->client.handle, RD_KAFKA_V_RKT(topic->handle), RD_KAFKA_V_PARTITION(partition),
        RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size), RD_KAFKA_V_TIMESTAMP(record->timestamp),
        RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(&topic->undelivered[partition]), RD_KAFKA_V_END);
    if (code)
        rd_kafka_headers_destroy(headers);
    return code;
}

/* Hands over one partition's records at a time, which shares the locks and clock reads among them. */
static rd_kafka_resp_err_t produce_plain(txf_producer *producer, const txf_topic *topic, const txf_record *records,
                                         size_t count) {
    int32_t partitions[WINDOW];
    rd_kafka_message_t messages[WINDOW];
    for (size_t i = 0; i < count; i++)
        partitions[i] = txf_topic_partition(topic, &records[i]);
    for (size_t first = 0; first < count; first++) {
        int32_t partition = partitions[first];
        int gathered = 0;
        for (size_t i = first; i < count && partition >= 0; i++) {
            if (partitions[i] != partition)
                continue;
            partitions[i] = -1;
            messages[gathered++] = (rd_kafka_message_t){.payload = (void *)records[i].value.data,
                                                        .len = records[i].value.size,
                                                        .key = (void *)records[i].key.data,
                                                        .key_len = records[i].key.size,
                                                        ._private = &topic->undelivered[partition]};
            count_bytes(producer, &topic->undelivered[partition],
                        (int64_t)(records[i].key.size + records[i].value.size));
        }
        if (gathered && rd_kafka_produce_batch(topic->handle, partition, 0, messages, gathered) != gathered)
            for (int i = 0; i < gathered; i++)
                if (messages[i].err)
                    return messages[i].err;
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* A record refused here would not fail the transaction, so every result counts. */
static rd_kafka_resp_err_t produce(txf_producer *producer, const txf_record *records, size_t count) {
    rd_kafka_t *handle = producer->client.handle;
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (size_t first = 0, run; first < count && !code; first += run) {
        const txf_record *record = &records[first];
        txf_topic *topic = txf_topics_find(&producer->topics, record->topic);
        if (!topic->handle)
            topic->handle = rd_kafka_topic_new(handle, topic->name.data, NULL);
        if (!topic->handle)
            return rd_kafka_last_error();
        for (run = 0; first + run < count && run < WINDOW; run++)
            if (!is_plain(&record[run]) || !txf_bytes_equal(record[run].topic, record->topic))
                break;
        code = run ? produce_plain(producer, topic, record, run) : produce_one(producer, topic, record);
        run += !run;
    }
    return code;
}

static rd_kafka_resp_err_t send_work(txf_producer *producer, const txf_producer_work *work) {
    rd_kafka_t *handle = producer->client.handle;
    rd_kafka_resp_err_t code = code_of(rd_kafka_begin_transaction(handle));
    /* The offsets go first. While the last transaction is still ending, they are retried after 1 ms, but a record
     * after a fixed 20 ms. */
    if (!code && work->offsets)
        code = code_of(rd_kafka_send_offsets_to_transaction(handle, work->offsets, work->group,
                                                            TXF_KAFKA_TIMEOUT / TXF_MILLISECOND));
    if (!code && work->state_key &&
        rd_kafka_produce(producer->state_topic, 0, 0, (void *)work->state_value, strlen(work->state_value),
                         work->state_key, strlen(work->state_key), NULL))
        code = rd_kafka_last_error();
    return code ? code : produce(producer, work->records, work->count);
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

txf_status txf_producer_commit(txf_producer *producer, const txf_producer_work *work, txf_error *error) {
    txf_resource *resource = producer->client.resource;
    TXF_RETURN_ON_ERROR(txf_producer_check(producer, error));
    producer->refusal = RD_KAFKA_RESP_ERR_NO_ERROR;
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
        return txf_fail_coded(error, TXF_FAILED, "refused", "topic \"%s\" refused the record: %s",
                              producer->refused_topic, rd_kafka_err2str(refusal));
    }
    if (refusal)
        txf_kafka_fail(resource, refusal, error, "send to topic \"%s\"", producer->refused_topic);
    else
        txf_kafka_fail(resource, code, error, "commit");
    txf_producer_stop(producer); /* P1 */
    return txf_error_reclass(error, commit_called && !refusal ? TXF_UNKNOWN : TXF_OUTAGE);
}
