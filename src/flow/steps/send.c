#include "base/text.h"
#include "flow/step.h"

typedef struct send_step {
    txf_template *topic;
    txf_expression *value, *key, *partition, *timestamp;
    txf_expressions headers;
    txf_time delay;
    txf_resource *broker;
} send_step;

static const txf_option options[] = {
    {.key = "send", .type = TXF_OPTION_TEMPLATE, .offset = offsetof(send_step, topic), .doc = "The topic or queue."},
    {.key = "value",
     .type = TXF_OPTION_EXPRESSION,
     .offset = offsetof(send_step, value),
     .doc = "In place of the body. A string goes as it is, a table as JSON, and nil as a tombstone."},
    {.key = "key", .type = TXF_OPTION_EXPRESSION, .offset = offsetof(send_step, key), .doc = "In place of the key."},
    {.key = "headers",
     .type = TXF_OPTION_EXPRESSIONS,
     .offset = offsetof(send_step, headers),
     .doc = "Merged into the message's headers. nil removes one."},
    {.key = "partition",
     .type = TXF_OPTION_EXPRESSION,
     .offset = offsetof(send_step, partition),
     .doc = "For a topic. Defaults to where Java's producer puts the key; with no key, one input partition's go "
            "together."},
    {.key = "timestamp",
     .type = TXF_OPTION_EXPRESSION,
     .offset = offsetof(send_step, timestamp),
     .doc = "For a topic: milliseconds since 1970. Defaults to the time of sending."},
    {.key = "delay",
     .type = TXF_OPTION_DURATION,
     .offset = offsetof(send_step, delay),
     .doc = "For a queue table: how long the message waits. Others pass it meanwhile."},
    TXF_RESOURCE_OPTION,
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *node, txf_error *error) {
    send_step *self = step;
    TXF_RETURN_ON_ERROR(txf_load_resource(loader, node, TXF_NEED_QUEUES, &self->broker, error));
    TXF_CHECK(self->topic);
    bool to_topic = self->broker->type->role == TXF_BROKER;
    if (self->delay && to_topic)
        return txf_refuse(
            error, txf_node_get(node, "delay"), "Send it to a queue table, by naming a database as its resource.",
            self->broker->type->has_queues ? "an AMQP queue cannot delay a message" : "a topic cannot delay a message");
    for (const txf_template *piece = self->topic; piece; piece = piece->next)
        if (!self->topic->expression || strspn(piece->literal.data, ".") < piece->literal.size)
            TXF_RETURN_ON_ERROR(txf_validate_topic(piece->literal, error));
    if (to_topic)
        *TXF_APPEND(loader->flow->uses) =
            (txf_use){self->broker, .topic = self->topic->literal.data, .is_prefix = self->topic->expression != NULL};
    return txf_note_write(loader, node, self->broker, error);
}

static txf_status override_integer(const txf_expression *expression, const char *what, int64_t least, int64_t most,
                                   txf_frame *frame, int64_t *out, txf_error *error) {
    txf_bytes text = TXF_NULL_BYTES;
    TXF_RETURN_ON_ERROR(txf_override(expression, frame, &text, error));
    if (text.data && (!txf_parse_integer(text, out) || *out < least || *out > most))
        return txf_fail_coded(error, TXF_INVALID, "expression", "%.*s cannot be a %s", TXF_SHOW(text), what);
    return TXF_OK;
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const send_step *self = step;
    txf_record record = {
        .key = frame->key,
        .value = frame->raw,
        .headers = txf_frame_headers(frame),
        .delay = self->delay / TXF_MILLISECOND,
        .spread = (uint16_t)frame->delivery->message->lane->number,
        .topic_is_literal = !self->topic->expression,
    };
    int64_t partition = TXF_ANY_PARTITION;
    TXF_RETURN_ON_ERROR(txf_render(self->topic, frame, TXF_AS_NAME, &record.topic, error));
    TXF_RETURN_ON_ERROR(txf_override(self->value, frame, &record.value, error));
    TXF_RETURN_ON_ERROR(txf_override(self->key, frame, &record.key, error));
    TXF_RETURN_ON_ERROR(override_integer(self->partition, "partition", 0, INT32_MAX, frame, &partition, error));
    TXF_RETURN_ON_ERROR(
        override_integer(self->timestamp, "timestamp", 1, INT64_MAX / 1000, frame, &record.timestamp, error));
    TXF_RETURN_ON_ERROR(txf_merge_headers(&self->headers, frame, &record.headers, error));
    record.partition = (int32_t)partition;
    const txf_input *input = frame->delivery->input;
    if (self->broker->type->has_queues && frame->txn == frame->main && !txf_plan_is_journaled(frame->txn->plan))
        record.cause = input->ops->meta(input, frame->delivery->message, TXF_LITERAL("id"), frame->arena).text;
    return txf_txn_send(txf_txn_on(frame->txn, self->broker), self->broker, &record, error);
}

const txf_step_type txf_send_step = {options, sizeof(send_step), finish, run, .takes_transaction = true};
