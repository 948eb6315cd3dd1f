/* Questions about topics, through the resource's one shared handle. Safe on any thread. */
#ifndef TXF_RESOURCES_KAFKA_ADMIN_H
#define TXF_RESOURCES_KAFKA_ADMIN_H

#include "resources/kafka/client.h"

enum { TXF_KAFKA_TOPIC_SIZE = 250 };

typedef struct txf_topic_facts {
    int32_t partitions; /* 0 if the topic does not exist. */
    char id[TXF_IDENTITY_SIZE];
} txf_topic_facts;

/* What to do about a topic that does not exist. */
typedef enum txf_topic_use {
    TXF_TOPIC_ASK,    /* Nothing. */
    TXF_TOPIC_INPUT,  /* Create it if `create_topics` is set. */
    TXF_TOPIC_OUTPUT, /* The same, or else let the broker create it if it does that. */
    TXF_TOPIC_STATE,  /* Create it. */
    TXF_TOPIC_DEAD_LETTERS,
} txf_topic_use;

extern const txf_pair txf_dead_letter_settings[];

txf_status txf_kafka_describe(txf_resource *resource, const char *topic, txf_topic_use use, txf_topic_facts *out,
                              txf_error *error);
txf_status txf_kafka_missing_topic(const txf_resource *resource, const char *topic, txf_status status,
                                   txf_error *error);

/* The settings of a topic by which a broker refuses records. */
typedef struct txf_topic_rules {
    int64_t size_limit;
    int64_t most_ms_before, most_ms_after; /* How far a timestamp may be from the broker's clock. */
    bool compacted;
} txf_topic_rules;

#define TXF_USUAL_TOPIC_RULES ((txf_topic_rules){1048588, INT64_MAX, INT64_MAX})

txf_status txf_kafka_topic_rules(txf_resource *resource, const char *topic, txf_topic_rules *out, txf_error *error);

/* Fills out[0..partitions) with each partition's first offset, or its end, counting open transactions. */
txf_status txf_kafka_list_offsets(txf_resource *resource, const char *topic, int32_t partitions, bool end, int64_t *out,
                                  txf_error *error);

void txf_kafka_state_topic(const txf_resource *resource, const char *identity, char out[TXF_KAFKA_TOPIC_SIZE]);

#endif
