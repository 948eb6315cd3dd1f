/* Hands records to librdkafka. */
#include "resources/kafka/producer.h"

enum { WINDOW = 1024 };

void txf_producer_count_bytes(txf_producer *producer, int64_t *undelivered, int64_t change) {
    producer->full_partitions -= *undelivered >= producer->batch_size;
    *undelivered += change;
    producer->full_partitions += *undelivered >= producer->batch_size;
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
    txf_producer_count_bytes(producer, &topic->undelivered[partition],
                             (int64_t)(record->key.size + record->value.size));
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
            txf_producer_count_bytes(producer, &topic->undelivered[partition],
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
rd_kafka_resp_err_t txf_producer_send(txf_producer *producer, const txf_record *records, size_t count) {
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
