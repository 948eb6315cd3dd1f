#include "resources/kafka/browse.h"

#include <errno.h>

#include "base/text.h"
#include "resources/kafka/consumer.h"
#include "resources/kafka/repair.h"

/* A transaction that a dead producer left open holds a reader back for less than this. */
#define LONGEST_SILENCE (30 * TXF_SECOND)

typedef struct reading {
    txf_kafka_visitor *visit;
    void *context;
    bool to_the_end;
    FILE *out; /* Flushed when the topic is quiet. NULL in a scan, which fails if it cannot finish. */
} reading;

static txf_status visit_message(const reading *how, const rd_kafka_message_t *message, txf_arena *arena,
                                txf_error *error) {
    txf_arena_reset(arena);
    txf_record record = {.key = {message->key, message->key_len},
                         .value = {message->payload, message->len},
                         .headers = txf_kafka_headers(message, arena),
                         .timestamp = rd_kafka_message_timestamp(message, NULL),
                         .partition = message->partition};
    return how->visit(how->context, &record, message->offset, error);
}

/* A partition's end of file comes at its first open transaction, so only one at or past `ends` counts. */
static txf_status visit_all(txf_kafka_client *reader, rd_kafka_queue_t *queue, int64_t *ends, int32_t unfinished,
                            const reading *how, txf_error *error) {
    txf_host *host = reader->resource->host;
    txf_arena arena = {};
    txf_status status = TXF_OK;
    txf_time heard_at = txf_now(host);
    while (unfinished && status == TXF_OK && !host->stopping &&
           (how->out ? !ferror(how->out) : txf_now(host) < heard_at + LONGEST_SILENCE)) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(queue, 0);
        if (!message) {
            if (how->out)
                fflush(how->out);
            rd_kafka_poll(reader->handle, 0);
            message = rd_kafka_consume_queue(queue, 100);
        }
        if (!message)
            continue;
        bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
        if (!message->err)
            status = visit_message(how, message, &arena, error);
        else if (!at_end)
            status = txf_kafka_fail(reader->resource, message->err, error, "read the topic");
        if (status == TXF_OK && message->offset + !at_end >= ends[message->partition]) {
            ends[message->partition] = INT64_MAX;
            unfinished--;
        }
        heard_at = txf_now(host);
        rd_kafka_message_destroy(message);
    }
    txf_arena_free(&arena);
    if (status == TXF_OK && unfinished && !how->out)
        return txf_kafka_fail(reader->resource, RD_KAFKA_RESP_ERR__TIMED_OUT, error, "read the topic to its end");
    if (status == TXF_OK && how->out && (fflush(how->out) || ferror(how->out)) && errno != EPIPE)
        return txf_fail(error, TXF_FAILED, "could not write the output: %m");
    return status;
}

static txf_status read_up_to(txf_resource *resource, const char *name, int32_t partitions, int64_t *ends,
                             const reading *how, txf_error *error) {
    txf_kafka_client reader = {.resource = resource};
    TXF_RETURN_ON_ERROR(txf_kafka_start_reader(&reader, error));
    rd_kafka_topic_t *topic = rd_kafka_topic_new(reader.handle, name, NULL);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(reader.handle);
    for (int32_t i = 0; i < partitions; i++)
        rd_kafka_consume_start_queue(topic, i, RD_KAFKA_OFFSET_BEGINNING, queue);
    txf_status status = visit_all(&reader, queue, ends, partitions, how, error);
    for (int32_t i = 0; i < partitions; i++)
        rd_kafka_consume_stop(topic, i);
    rd_kafka_queue_destroy(queue);
    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(reader.handle);
    return status;
}

static txf_status read_topic(txf_resource *resource, const char *topic, int32_t partitions, const reading *how,
                             txf_error *error) {
    int64_t *ends = txf_alloc((size_t)partitions * sizeof *ends);
    for (int32_t i = 0; i < partitions; i++)
        ends[i] = INT64_MAX;
    txf_status status =
        how->to_the_end ? txf_kafka_list_offsets(resource, topic, partitions, true, ends, error) : TXF_OK;
    if (status == TXF_OK)
        status = read_up_to(resource, topic, partitions, ends, how, error);
    free(ends);
    return status;
}

txf_status txf_kafka_scan(txf_resource *resource, const char *topic, txf_kafka_visitor *visit, void *context,
                          txf_error *error) {
    txf_topic_facts facts;
    TXF_RETURN_ON_ERROR(txf_kafka_describe(resource, topic, TXF_TOPIC_ASK, &facts, error));
    return facts.partitions ? read_topic(resource, topic, facts.partitions, &(reading){visit, context, true}, error)
                            : TXF_OK;
}

static txf_status print_body(void *out, const txf_record *record, int64_t, txf_error *) {
    TXF_CHECK(out);
    txf_buffer line = {0};
    txf_add_line(&line, record->value);
    fwrite(line.data, 1, line.size, out);
    txf_buffer_free(&line);
    return TXF_OK;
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
    return read_topic(resource, topic, facts.partitions, &(reading){print_body, out, drain, out}, error);
}
