/* How far a consumer group is behind, asked from outside it. */
#include "resources/kafka/consumer.h"

#include "resources/kafka/request.h"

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
    txf_kafka_request call;
    TXF_RETURN_ON_ERROR(
        txf_kafka_begin_request(&call, spec->resource, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, error));
    const char *group = spec->type->reader_name(spec);
    rd_kafka_topic_partition_list_t *wanted = rd_kafka_topic_partition_list_new(partitions);
    rd_kafka_topic_partition_list_add_range(wanted, spec->name, 0, partitions - 1);
    rd_kafka_ListConsumerGroupOffsets_t *question = rd_kafka_ListConsumerGroupOffsets_new(group, wanted);
    rd_kafka_ListConsumerGroupOffsets(call.handle, &question, 1, call.options, call.queue);
    rd_kafka_ListConsumerGroupOffsets_destroy(question);
    rd_kafka_topic_partition_list_destroy(wanted);
    rd_kafka_resp_err_t code = txf_kafka_await_reply(&call);
    size_t count = 0;
    const rd_kafka_group_result_t **groups =
        code ? NULL : rd_kafka_ListConsumerGroupOffsets_result_groups(call.reply, &count);
    code = count ? rd_kafka_error_code(rd_kafka_group_result_error(groups[0])) : code;
    const rd_kafka_topic_partition_list_t *found = count && !code ? rd_kafka_group_result_partitions(groups[0]) : NULL;
    for (int i = 0; found && i < found->cnt && !code; i++) {
        code = found->elems[i].err;
        *has_any |= found->elems[i].offset >= 0;
        if (found->elems[i].partition < partitions)
            note_offset(&found->elems[i], offsets, out);
    }
    txf_kafka_end_request(&call);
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
