#include "resources/amqp/message.h"

#include "base/text.h"
#include "resources/amqp/scalar.h"

const char *const txf_amqp_field_headers[TXF_AMQP_FIELD_COUNT] = {
    [TXF_AMQP_SUBJECT] = "JMSType",
    [TXF_AMQP_REPLY_TO] = "JMSReplyTo",
    [TXF_AMQP_CORRELATION_ID] = "JMSCorrelationID",
    [TXF_AMQP_CONTENT_TYPE] = "amqp_content_type",
    [TXF_AMQP_CONTENT_ENCODING] = "amqp_content_encoding",
    [TXF_AMQP_EXPIRY] = "JMSExpiration",
    [TXF_AMQP_GROUP] = "JMSXGroupID",
    [TXF_AMQP_GROUP_SEQUENCE] = "JMSXGroupSeq",
    [TXF_AMQP_REPLY_GROUP] = "amqp_reply_to_group",
};

static txf_bytes items_of(txf_amqp_value section, txf_amqp_code code, txf_reader *outer) {
    txf_reader reader = {.rest = section.data};
    size_t count = 0;
    for (; reader.rest.size; count++)
        txf_amqp_read(&reader);
    outer->overrun |= reader.overrun || (section.code != code && section.code != TXF_AMQP_NULL) ||
                      (code == TXF_AMQP_MAP && count % 2);
    return section.data;
}

txf_amqp_message txf_amqp_parse(txf_bytes encoded) {
    txf_amqp_message message = {.encoded = encoded};
    txf_reader reader = {.rest = encoded};
    for (uint64_t last = 0; reader.rest.size && !reader.overrun;) {
        const char *start = reader.rest.data;
        uint64_t section = txf_amqp_read_section(&reader);
        txf_amqp_value value = txf_amqp_read(&reader);
        reader.overrun |= section < TXF_MAX(last, (uint64_t)TXF_AMQP_HEADER) || section > TXF_AMQP_FOOTER;
        last = section;
        if (section == TXF_AMQP_HEADER)
            message.header = items_of(value, TXF_AMQP_LIST, &reader);
        else if (section == TXF_AMQP_ANNOTATIONS)
            message.annotations = items_of(value, TXF_AMQP_MAP, &reader);
        else if (section == TXF_AMQP_FIELDS)
            message.fields = items_of(value, TXF_AMQP_LIST, &reader);
        else if (section == TXF_AMQP_PROPERTIES)
            message.properties = items_of(value, TXF_AMQP_MAP, &reader);
        else if (section == TXF_AMQP_FOOTER)
            message.footer = txf_bytes_between(start, reader.rest.data);
        else if (section >= TXF_AMQP_DATA)
            message.body = txf_bytes_between(message.body.data ? message.body.data : start, reader.rest.data);
    }
    return reader.overrun ? (txf_amqp_message){.encoded = encoded, .malformed = true} : message;
}

txf_bytes txf_amqp_body(const txf_amqp_message *message, const char **kind, txf_arena *arena) {
    *kind = NULL;
    if (!message->body.data)
        return TXF_NULL_BYTES;
    txf_reader reader = {.rest = message->body};
    uint64_t section = txf_amqp_read_section(&reader);
    txf_amqp_value value = txf_amqp_read(&reader);
    bool is_plain = value.code == TXF_AMQP_STRING || value.code == TXF_AMQP_BINARY || value.code == TXF_AMQP_NULL;
    *kind = value.code == TXF_AMQP_BINARY || section == TXF_AMQP_DATA ? "bytes" : "text";
    if (is_plain && reader.rest.size == 0)
        return value.data;
    txf_buffer joined = {0};
    while (section == TXF_AMQP_DATA) {
        txf_buffer_add(&joined, value.data);
        if (reader.rest.size == 0)
            return txf_buffer_finish(&joined, arena);
        section = txf_amqp_read_section(&reader);
        value = txf_amqp_read(&reader);
    }
    txf_buffer_free(&joined);
    *kind = "encoded";
    return message->body;
}

typedef TXF_LIST(txf_header) header_list;

static void add(header_list *headers, const char *name, txf_bytes value) {
    if (name && value.data)
        *TXF_APPEND(*headers) = (txf_header){txf_bytes_of(name), value};
}

/* These describe one delivery, and would do harm on the next message. */
static bool is_brokers_own(txf_bytes name) {
    return txf_bytes_start_with(name, TXF_LITERAL("_AMQ_")) ||
           txf_is_one_of(name, TXF_AMQP_KEY " JMSXDeliveryCount JMSMessageID");
}

static void add_properties(header_list *headers, txf_bytes properties, txf_arena *arena) {
    txf_buffer types = {0};
    for (txf_reader reader = {.rest = properties}; reader.rest.size;) {
        const char *type;
        txf_bytes name = txf_amqp_read(&reader).data;
        txf_bytes value = txf_amqp_to_text(txf_amqp_read(&reader), &type, arena);
        if (!name.data || is_brokers_own(name))
            continue;
        *TXF_APPEND(*headers) = (txf_header){name, value};
        if (type)
            txf_buffer_printf(&types, "%s%.*s=%s", types.size ? "," : "", (int)name.size, name.data, type);
    }
    if (types.size)
        add(headers, TXF_AMQP_TYPES, txf_buffer_finish(&types, arena));
}

static void add_fields(header_list *headers, const txf_amqp_message *message, int64_t received_ms, txf_arena *arena) {
    txf_reader reader = {.rest = message->fields};
    uint64_t ttl = txf_amqp_item(message->header, TXF_AMQP_TTL).number;
    for (txf_amqp_field field = 0; field < TXF_AMQP_FIELD_COUNT; field++) {
        const char *type;
        txf_amqp_value value = txf_amqp_read(&reader);
        if (!txf_amqp_field_headers[field])
            continue;
        txf_bytes text = field == TXF_AMQP_CORRELATION_ID ? txf_amqp_id_to_text(value, arena)
                                                          : txf_amqp_to_text(value, &type, arena);
        txf_bytes prefix = TXF_LITERAL(TXF_RABBITMQ_QUEUES);
        if (field == TXF_AMQP_REPLY_TO && txf_bytes_start_with(text, prefix))
            text = (txf_bytes){text.data + prefix.size, text.size - prefix.size};
        if (field == TXF_AMQP_EXPIRY && value.number == 0) /* IBM MQ's largest time to live means none. */
            text = ttl && ttl < UINT32_MAX ? txf_arena_integer(arena, received_ms + (int64_t)ttl) : TXF_NULL_BYTES;
        add(headers, txf_amqp_field_headers[field], text);
    }
}

txf_headers txf_amqp_headers(const txf_amqp_message *message, int64_t received_ms, txf_arena *arena) {
    header_list headers = {0};
    add_properties(&headers, message->properties, arena);
    add_fields(&headers, message, received_ms, arena);
    txf_amqp_value priority = txf_amqp_item(message->header, TXF_AMQP_PRIORITY);
    if (priority.code == TXF_AMQP_UBYTE)
        add(&headers, "JMSPriority", txf_arena_integer(arena, (int64_t)priority.number));
    bool durable = txf_amqp_item(message->header, TXF_AMQP_DURABLE).number;
    add(&headers, "JMSDeliveryMode", txf_bytes_of(durable ? "PERSISTENT" : "NON_PERSISTENT"));
    const char *kind;
    txf_amqp_body(message, &kind, arena);
    add(&headers, TXF_AMQP_BODY, txf_bytes_of(kind));
    txf_headers kept = {txf_arena_clone(arena, headers.items, headers.count * sizeof *headers.items), headers.count};
    free(headers.items);
    return kept;
}

uint64_t txf_amqp_earlier_deliveries(const txf_amqp_message *message) {
    /* RabbitMQ has the returns that were no failures in an annotation, and may count them against its limit. */
    uint64_t returns = TXF_MAX(txf_amqp_find(message->annotations, "x-acquired-count").number,
                               txf_amqp_find(message->annotations, "x-delivery-count").number);
    return TXF_MAX(returns, txf_amqp_item(message->header, TXF_AMQP_DELIVERY_COUNT).number);
}
