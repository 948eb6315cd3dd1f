#include "resources/kafka/browse.h"

#include <errno.h>

#include "base/text.h"
#include "resources/kafka/admin.h"

static void print_body(const rd_kafka_message_t *message, FILE *out) {
    txf_buffer line = {0};
    txf_add_line(&line, (txf_bytes){message->payload, message->len});
    fwrite(line.data, 1, line.size, out);
    txf_buffer_free(&line);
}

/* A partition's end of file comes at its first open transaction, so only one at or past `ends` counts. */
static txf_status print_all(txf_kafka_client *reader, rd_kafka_queue_t *queue, int64_t *ends, int32_t unfinished,
                            FILE *out, txf_error *error) {
    txf_status status = TXF_OK;
    while (unfinished && status == TXF_OK && !reader->resource->host->stopping && !ferror(out)) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(queue, 0);
        if (!message) {
            fflush(out);
            rd_kafka_poll(reader->handle, 0);
            message = rd_kafka_consume_queue(queue, 100);
        }
        if (!message)
            continue;
        bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
        if (!message->err)
            print_body(message, out);
        else if (!at_end)
            status = txf_kafka_fail(reader->resource, message->err, error, "read the topic");
        if (status == TXF_OK && message->offset + !at_end >= ends[message->partition]) {
            ends[message->partition] = INT64_MAX;
            unfinished--;
        }
        rd_kafka_message_destroy(message);
    }
    if (status == TXF_OK && (fflush(out) || ferror(out)) && errno != EPIPE)
        return txf_fail(error, TXF_FAILED, "could not write the output: %m");
    return status;
}

static txf_status read_topic(txf_resource *resource, const char *name, int32_t partitions, int64_t *ends, FILE *out,
                             txf_error *error) {
    txf_kafka_client reader = {.resource = resource};
    TXF_RETURN_ON_ERROR(txf_kafka_start_reader(&reader, error));
    rd_kafka_topic_t *topic = rd_kafka_topic_new(reader.handle, name, NULL);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(reader.handle);
    for (int32_t i = 0; i < partitions; i++)
        rd_kafka_consume_start_queue(topic, i, RD_KAFKA_OFFSET_BEGINNING, queue);
    txf_status status = print_all(&reader, queue, ends, partitions, out, error);
    for (int32_t i = 0; i < partitions; i++)
        rd_kafka_consume_stop(topic, i);
    rd_kafka_queue_destroy(queue);
    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(reader.handle);
    return status;
}

txf_status txf_kafka_browse(txf_resource *resource, const char *topic, bool drain, FILE *out, txf_error *error) {
    txf_topic_facts facts;
    TXF_RETURN_ON_ERROR(txf_kafka_describe(resource, topic, TXF_TOPIC_ASK, &facts, error));
    if (!facts.partitions && !drain)
        txf_log_write(&resource->host->log, TXF_LOG_WARN, resource->name, "waiting: topic \"%s\" does not exist",
                      topic);
    while (!facts.partitions && !drain && !resource->host->stopping) {
        txf_sleep(200 * TXF_MILLISECOND);
        TXF_RETURN_ON_ERROR(txf_kafka_describe(resource, topic, TXF_TOPIC_ASK, &facts, error));
    }
    if (!facts.partitions)
        return drain ? txf_fail(error, TXF_FAILED, "topic \"%s\" does not exist on Kafka broker \"%s\"", topic,
                                resource->name)
                     : TXF_OK;
    int64_t *ends = txf_alloc((size_t)facts.partitions * sizeof *ends);
    for (int32_t i = 0; i < facts.partitions; i++)
        ends[i] = INT64_MAX;
    txf_status status = drain ? txf_kafka_list_offsets(resource, topic, facts.partitions, true, ends, error) : TXF_OK;
    if (status == TXF_OK)
        status = read_topic(resource, topic, facts.partitions, ends, out, error);
    free(ends);
    return status;
}
