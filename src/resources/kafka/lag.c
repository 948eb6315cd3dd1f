/* How far a consumer group is behind, asked from outside it. */
#include "resources/kafka/consumer.h"

enum { SLICE_MS = 1000, PAUSE_MS = 20 };

/* A consumer that never joins. librdkafka's admin call for this does not survive a coordinator that is still loading.
 */
static txf_status find_observer(rd_kafka_t **out, txf_resource *resource, const char *group, txf_error *error) {
    static const txf_pair settings[] = {{"enable.auto.commit", "false"}, {"retry.backoff.ms", "20"}, {}};
    txf_kafka_shared *shared = resource->shared;
    txf_status status = TXF_OK;
    pthread_mutex_lock(&shared->admin_mutex);
    txf_kafka_observer **link = &shared->observers;
    while (*link && strcmp((*link)->group, group) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = txf_alloc(sizeof **link);
        **link = (txf_kafka_observer){{resource}, group};
    }
    txf_kafka_client *client = &(*link)->client;
    if (!client->handle) {
        rd_kafka_conf_t *conf = txf_kafka_configure(client, settings);
        txf_kafka_set(conf, "group.id", group);
        txf_kafka_set(conf, "isolation.level", "read_uncommitted"); /* So it waits for no open transaction. */
        status = txf_kafka_start(client, RD_KAFKA_CONSUMER, conf, error);
    }
    *out = client->handle;
    pthread_mutex_unlock(&shared->admin_mutex);
    return status;
}

static void note_offset(const rd_kafka_topic_partition_t *entry, int64_t *offsets, txf_backlog *out) {
    txf_bookmark bookmark = {};
    txf_error ignored;
    offsets[entry->partition] = TXF_MAX(entry->offset, offsets[entry->partition]);
    txf_bookmark_parse(&bookmark, (txf_bytes){entry->metadata, entry->metadata_size}, &ignored);
    out->attempts = TXF_MAX(out->attempts, bookmark.checkpoint.attempts);
}

/* Raises each of `offsets` to the group's. */
static txf_status ask_group(const txf_input_spec *spec, int32_t partitions, int64_t *offsets, bool *has_any,
                            txf_backlog *out, txf_error *error) {
    const char *group = spec->type->reader_name(spec);
    rd_kafka_t *observer;
    TXF_RETURN_ON_ERROR(find_observer(&observer, spec->resource, group, error));
    rd_kafka_topic_partition_list_t *found = rd_kafka_topic_partition_list_new(partitions);
    rd_kafka_topic_partition_list_add_range(found, spec->name, 0, partitions - 1);
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__TIMED_OUT;
    for (txf_time began = txf_now(spec->resource->host);
         code && !txf_kafka_is_denial(code) && txf_kafka_keep_waiting(spec->resource, began);) {
        code = rd_kafka_committed(observer, found, SLICE_MS);
        rd_kafka_poll(observer, code ? PAUSE_MS : 0);
    }
    for (int i = 0; i < found->cnt && !code; i++) {
        code = found->elems[i].err;
        *has_any |= found->elems[i].offset >= 0;
        note_offset(&found->elems[i], offsets, out);
    }
    rd_kafka_topic_partition_list_destroy(found);
    return code ? txf_kafka_fail(spec->resource, code, error, "read the offsets of group \"%s\"", group) : TXF_OK;
}

txf_status txf_consumer_measure(const txf_input_spec *spec, struct txf_db *, txf_backlog *out, txf_error *error) {
    txf_topic_facts facts;
    TXF_RETURN_ON_ERROR(txf_kafka_describe(spec->resource, spec->name, TXF_TOPIC_ASK, &facts, error));
    if (!facts.partitions)
        return txf_kafka_missing_topic(spec->resource, spec->name, TXF_BLOCKED, error);
    int64_t *offsets = txf_alloc(2 * (size_t)facts.partitions * sizeof *offsets);
    int64_t *ends = offsets + facts.partitions;
    bool has_any = false;
    bool failed = txf_kafka_list_offsets(spec->resource, spec->name, facts.partitions, false, offsets, error) ||
                  ask_group(spec, facts.partitions, offsets, &has_any, out, error) ||
                  txf_kafka_list_offsets(spec->resource, spec->name, facts.partitions, true, ends, error);
    bool skips_all = !has_any && ((const txf_receive_config *)spec->config)->start == TXF_START_LATEST;
    int64_t lag = 0;
    for (int32_t i = 0; i < facts.partitions && !skips_all; i++)
        lag += TXF_MAX(ends[i] - offsets[i], 0);
    free(offsets);
    if (failed)
        return error->status;
    out->messages = lag;
    return TXF_OK;
}
