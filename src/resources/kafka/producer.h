/* A producer that commits records, and with them a position.
 *
 * P1  A producer whose commit fails is destroyed. Its successor's start settles the transaction and fences it.
 * P2  Requests carry no transaction number, so one that was sent twice may still be on its way and end a later
 *     transaction (KAFKA-17754). A producer that has had any request go unanswered begins no other transaction.
 * P3  Without transactions, the position is written only after every record has been acknowledged, and no record
 *     passes one that has failed.
 * P4  Nothing then fences a producer. So a record on the state topic names the offset after its writer's last, and
 *     counts only if it lands there. A rival's probe makes it miss.
 */
#ifndef TXF_RESOURCES_KAFKA_PRODUCER_H
#define TXF_RESOURCES_KAFKA_PRODUCER_H

#include "resources/kafka/tether.h"
#include "resources/kafka/topics.h"

#define TXF_EXPECTED_OFFSET_HEADER "expected-offset" /* P4 */

typedef struct txf_producer {
    txf_kafka_client client;
    txf_tether *tether; /* Owns the handle. */
    txf_topics topics;
    int64_t batch_size;
    txf_time started_at;
    bool was_fenced;             /* In its last commit. */
    int full_partitions;         /* Those with a whole batch or more undelivered. */
    atomic_bool unanswered;      /* P2 */
    rd_kafka_resp_err_t refusal; /* The first failed delivery of this transaction. */
    char refused_topic[TXF_KAFKA_TOPIC_SIZE];
    rd_kafka_topic_t *state_topic;
    int64_t state_offset; /* Of the last record delivered to the state topic, or -1. */
} txf_producer;

typedef struct txf_producer_work {
    const txf_record *records;
    size_t count;
    const rd_kafka_topic_partition_list_t *offsets; /* May be NULL. */
    struct txf_consumer *consumer;                  /* Whose offsets they are. */
    const char *state_key, *state_value;            /* A record for the state topic. May be NULL. */
} txf_producer_work;

/* Fences every earlier producer with this id, and waits for its last transaction to end. */
txf_status txf_producer_start(txf_producer *producer, const char *transactional_id, const char *state_topic,
                              txf_error *error);
void txf_producer_stop(txf_producer *producer);

/* Gives TXF_OUTAGE if the producer must be replaced before another transaction. */
txf_status txf_producer_check(txf_producer *producer, txf_error *error);

/* One whole transaction. Nothing that it was given is in use once it returns. */
txf_status txf_producer_commit(txf_producer *producer, const txf_producer_work *work, txf_error *error);

/* records.c. `undelivered` is one partition's. */
rd_kafka_resp_err_t txf_producer_send(txf_producer *producer, const txf_record *records, size_t count);
void txf_producer_count_bytes(txf_producer *producer, int64_t *undelivered, int64_t change);

#endif
