#include "base/text.h"
#include "flow/step.h"

typedef struct header_edit {
    txf_bytes name;
    txf_expression *value;
} header_edit;

typedef struct send_step {
    txf_template *topic;
    txf_expression *value, *key, *partition, *timestamp;
    const txf_node *headers, *resource_name;
    header_edit *edits;
    txf_resource *broker;
} send_step;

static const txf_option options[] = {
    {.key = "send", .type = TXF_OPTION_TEMPLATE, .offset = offsetof(send_step, topic), .doc = "The topic."},
    {.key = "value",
     .type = TXF_OPTION_EXPRESSION,
     .offset = offsetof(send_step, value),
     .doc = "In place of the body. A string goes as it is, a table as JSON, and nil as a tombstone."},
    {.key = "key", .type = TXF_OPTION_EXPRESSION, .offset = offsetof(send_step, key), .doc = "In place of the key."},
    {.key = "headers",
     .type = TXF_OPTION_NODE,
     .offset = offsetof(send_step, headers),
     .doc = "Expressions by name, merged into the message's headers. nil removes one."},
    {.key = "partition",
     .type = TXF_OPTION_EXPRESSION,
     .offset = offsetof(send_step, partition),
     .doc = "Defaults to the key's."},
    {.key = "timestamp",
     .type = TXF_OPTION_EXPRESSION,
     .offset = offsetof(send_step, timestamp),
     .doc = "Milliseconds since 1970. Defaults to the time of sending."},
    TXF_RESOURCE_OPTION(send_step),
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *node, txf_error *error) {
    send_step *self = step;
    TXF_RETURN_ON_ERROR(txf_load_written_resource(loader, node, TXF_BROKER, &self->broker, error));
    for (const txf_template *piece = self->topic; piece; piece = piece->next)
        if (!self->topic->expression || strspn(piece->literal.data, ".") < piece->literal.size)
            TXF_RETURN_ON_ERROR(self->broker->type->validate_topic(piece->literal, error));
    if (!self->topic->expression)
        *TXF_APPEND(loader->flow->topics) = (txf_named_topic){self->broker, self->topic->literal.data};
    if (!self->headers)
        return TXF_OK;
    TXF_RETURN_ON_ERROR(txf_node_expect(self->headers, TXF_NODE_MAP, "headers", error));
    self->edits = txf_arena_take(loader->arena, self->headers->count * sizeof *self->edits);
    for (size_t i = 0; i < self->headers->count; i++) {
        header_edit *edit = &self->edits[i];
        edit->name = txf_bytes_of(self->headers->keys[i]->text);
        TXF_RETURN_ON_ERROR(txf_load_expression(loader, self->headers->items[i], edit->name.data, &edit->value, error));
    }
    return TXF_OK;
}

static txf_status override_bytes(const txf_expression *expression, txf_frame *frame, txf_bytes *out, txf_error *error) {
    txf_value value = txf_string_value(*out);
    if (expression)
        TXF_RETURN_ON_ERROR(txf_evaluate(expression, frame, &value, error));
    *out = value.text;
    return TXF_OK;
}

static txf_status override_integer(const txf_expression *expression, const char *what, int64_t least, int64_t most,
                                   txf_frame *frame, int64_t *out, txf_error *error) {
    txf_bytes text = TXF_NULL_BYTES;
    TXF_RETURN_ON_ERROR(override_bytes(expression, frame, &text, error));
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
        .spread = (uint16_t)frame->delivery->message->lane->number,
        .topic_is_literal = !self->topic->expression,
    };
    int64_t partition = TXF_ANY_PARTITION;
    TXF_RETURN_ON_ERROR(txf_render(self->topic, frame, false, &record.topic, error));
    TXF_RETURN_ON_ERROR(override_bytes(self->value, frame, &record.value, error));
    TXF_RETURN_ON_ERROR(override_bytes(self->key, frame, &record.key, error));
    TXF_RETURN_ON_ERROR(override_integer(self->partition, "partition", 0, INT32_MAX, frame, &partition, error));
    TXF_RETURN_ON_ERROR(
        override_integer(self->timestamp, "timestamp", 1, INT64_MAX / 1000, frame, &record.timestamp, error));
    record.partition = (int32_t)partition;
    for (size_t i = 0; self->headers && i < self->headers->count; i++) {
        txf_value value;
        TXF_RETURN_ON_ERROR(txf_evaluate(self->edits[i].value, frame, &value, error));
        record.headers = txf_headers_with(record.headers, self->edits[i].name, value, &frame->txn->arena);
    }
    return txf_txn_send(frame->txn, self->broker, &record, error);
}

const txf_step_type txf_send_step = {options, sizeof(send_step), finish, run};
