/* What one session knows of the topics that it sends to, so that a record can be checked without a call. */
#ifndef TXF_RESOURCES_KAFKA_TOPICS_H
#define TXF_RESOURCES_KAFKA_TOPICS_H

#include "base/map.h"
#include "resources/kafka/admin.h"

typedef struct txf_topic {
    txf_bytes name; /* With a zero byte after it. */
    txf_topic_use use;
    int32_t partitions; /* 0 if it does not exist, or has not been asked about. */
    txf_topic_rules rules;
    txf_time asked_at;
    uint64_t asked_in; /* The transaction for which it was last asked about. */
    bool wanted;
    rd_kafka_topic_t *handle; /* The producer's. */
    int64_t *undelivered;     /* Its bytes, by partition. All are 0 between transactions. */
} txf_topic;

typedef struct txf_topics {
    txf_resource *resource;
    txf_map by_name;
    txf_topic *latest;
    TXF_LIST(txf_topic *) wanted;
    uint64_t transaction;
    txf_time now;
    bool cannot_wait;       /* While the broker is away, a topic is taken to exist with the usual rules. */
    bool guessed;           /* In this transaction. */
    int64_t smallest_limit; /* 0 until one is known. */
} txf_topics;

txf_topic *txf_topics_find(txf_topics *topics, txf_bytes name);

/* Asks about the topics that the last transaction missed or found stale. */
txf_status txf_topics_refresh(txf_topics *topics, txf_error *error);
txf_status txf_topics_admit(txf_topics *topics, const txf_record *record, txf_error *error);

/* Where Java's producer would put a keyed record. The record must have been admitted. */
int32_t txf_topic_partition(const txf_topic *topic, const txf_record *record);

void txf_topics_forget(txf_topics *topics);

#endif
