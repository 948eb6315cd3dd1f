#include "resources/kafka/topics.h"

#include <inttypes.h>

#define STALE_AFTER (30 * TXF_SECOND)
enum { MOST_TOPICS = 10000, BATCH_HEADER_SIZE = 61 };

txf_topic *txf_topics_find(txf_topics *topics, txf_bytes name) {
    if (!topics->latest || !txf_bytes_equal(topics->latest->name, name))
        topics->latest = txf_map_get(&topics->by_name, name);
    return topics->latest;
}

void txf_topics_forget(txf_topics *topics) {
    for (size_t i = 0; i < topics->by_name.capacity; i++) {
        txf_topic *topic = topics->by_name.entries[i].value;
        if (!topic)
            continue;
        if (topic->handle)
            rd_kafka_topic_destroy(topic->handle);
        free(topic->undelivered);
        free(topic);
    }
    txf_map_free(&topics->by_name);
    free(topics->wanted.items);
    *topics = (txf_topics){
        .resource = topics->resource, .cannot_wait = topics->cannot_wait, .smallest_limit = topics->smallest_limit};
    topics->wanted.count = 0; /* The analyser misses that the line above does so. */
}

static txf_status ask(txf_topics *topics, txf_topic *topic, txf_error *error) {
    txf_topic_facts facts;
    txf_topic_rules rules = {0};
    TXF_RETURN_ON_ERROR(txf_kafka_describe(topics->resource, topic->name.data, topic->use, &facts, error));
    if (facts.partitions) {
        TXF_RETURN_ON_ERROR(txf_kafka_topic_rules(topics->resource, topic->name.data, &rules, error));
        int64_t limit = rules.size_limit;
        topics->smallest_limit = topics->smallest_limit ? TXF_MIN(topics->smallest_limit, limit) : limit;
    }
    topic->partitions = facts.partitions;
    free(topic->undelivered);
    topic->undelivered = txf_alloc((size_t)facts.partitions * sizeof *topic->undelivered);
    topic->rules = rules;
    topic->asked_in = topics->transaction;
    return TXF_OK;
}

static void assume(txf_topics *topics, txf_topic *topic) {
    if (!topic->asked_in) {
        topic->partitions = INT32_MAX;
        topic->rules = TXF_USUAL_TOPIC_RULES;
    }
    topic->asked_in = topics->transaction;
    topic->asked_at -= STALE_AFTER - TXF_SECOND;
}

txf_status txf_topics_refresh(txf_topics *topics, txf_error *error) {
    if (topics->by_name.count > MOST_TOPICS && !topics->guessed)
        txf_topics_forget(topics);
    topics->transaction++;
    topics->now = txf_now(topics->resource->host);
    txf_status status = TXF_OK;
    for (size_t i = 0; i < topics->wanted.count; i++) {
        txf_topic *topic = topics->wanted.items[i];
        bool away = status != TXF_OK || (topics->cannot_wait && txf_kafka_seems_away(topics->resource));
        if (!away)
            status = ask(topics, topic, error);
        topic->asked_at = topics->now;
        if (topics->cannot_wait && (away || status != TXF_OK))
            assume(topics, topic);
        topic->wanted = false;
    }
    topics->wanted.count = 0;
    bool needed =
        topics->guessed && !topics->cannot_wait; /* Otherwise what is stale will do while the broker is away. */
    topics->guessed = false;
    return needed ? status : TXF_OK;
}

static void want(txf_topics *topics, txf_topic *topic) {
    if (!topic->wanted)
        *TXF_APPEND(topics->wanted) = topic;
    topic->wanted = true;
}

static txf_topic *add(txf_topics *topics, const txf_record *record) {
    txf_topic *topic = txf_alloc(sizeof *topic + record->topic.size + 1);
    topic->name = (txf_bytes){memcpy(topic + 1, record->topic.data, record->topic.size), record->topic.size};
    topic->use = record->dead_letter ? TXF_TOPIC_DEAD_LETTERS : TXF_TOPIC_OUTPUT;
    txf_map_put(&topics->by_name, topic->name, topic);
    return topic;
}

static size_t varint_size(size_t value) {
    return (size_t)(64 - __builtin_clzll(value * 2 | 1) + 6) / 7;
}

static size_t field_size(txf_bytes field) {
    return varint_size(field.size) + field.size;
}

/* As the broker counts it, in a batch of its own. */
static size_t size_on_wire(const txf_record *record) {
    size_t size = 3 + field_size(record->key) + field_size(record->value) + varint_size(record->headers.count);
    for (size_t i = 0; i < record->headers.count; i++)
        size += field_size(record->headers.items[i].name) + field_size(record->headers.items[i].value);
    return BATCH_HEADER_SIZE + varint_size(size) + size;
}

static txf_status check(const txf_topics *topics, const txf_topic *topic, const txf_record *record, txf_error *error) {
    if (!topic->partitions)
        return txf_kafka_missing_topic(topics->resource, topic->name.data,
                                       record->topic_is_literal ? TXF_BLOCKED : TXF_FAILED, error);
    if (record->partition >= topic->partitions && !record->dead_letter)
        return txf_fail_coded(error, TXF_FAILED, "partition", "topic \"%s\" has no partition %" PRId32,
                              topic->name.data, record->partition);
    if (topic->rules.compacted && !record->key.data)
        return txf_fail_coded(error, TXF_INVALID, "refused",
                              "topic \"%s\" is compacted, so it refuses a record with no key", topic->name.data);
    int64_t ahead = record->timestamp ? record->timestamp - txf_wall_milliseconds() : 0;
    if (ahead > topic->rules.most_ms_after || -ahead > topic->rules.most_ms_before)
        return txf_fail_coded(error, TXF_INVALID, "refused",
                              "topic \"%s\" refuses the timestamp %" PRId64 ", by its message.timestamp.%s.max.ms",
                              topic->name.data, record->timestamp, ahead > 0 ? "after" : "before");
    if (size_on_wire(record) > (size_t)topic->rules.size_limit)
        return txf_fail_coded(error, TXF_INVALID, "too-large",
                              "the record is too large: it takes %zu bytes, and topic \"%s\" has max.message.bytes "
                              "%" PRId64,
                              size_on_wire(record), topic->name.data, topic->rules.size_limit);
    return TXF_OK;
}

txf_status txf_topics_admit(txf_topics *topics, const txf_record *record, txf_error *error) {
    txf_topic *topic = txf_topics_find(topics, record->topic);
    if (!topic) {
        TXF_RETURN_ON_ERROR(txf_validate_topic(record->topic, error));
        topic = add(topics, record);
    }
    txf_status status = check(topics, topic, record, error);
    /* A record is refused only on facts fetched for this very transaction. */
    if (status != TXF_OK && topic->asked_in == topics->transaction)
        return status;
    topics->guessed |= status != TXF_OK;
    if (status != TXF_OK || topics->now > topic->asked_at + STALE_AFTER)
        want(topics, topic);
    return TXF_OK;
}

int32_t txf_topic_partition(const txf_topic *topic, const txf_record *record) {
    if (record->partition >= 0 && record->partition < topic->partitions)
        return record->partition;
    if (!record->key.data)
        return record->spread % topic->partitions;
    return rd_kafka_msg_partitioner_murmur2(NULL, record->key.data, record->key.size, topic->partitions, NULL, NULL);
}
