/* Ties a producer's handle to its owner, who can let go of it while a call is stuck.
 *
 * librdkafka ignores the timeout of rd_kafka_send_offsets_to_transaction() while the group's coordinator is down
 * (its issue 5456). Nothing interrupts the call, and the handle cannot be destroyed under it. So it runs on a thread
 * that can be left behind with the handle. That thread never commits, and the next producer's start fences it. */
#ifndef TXF_RESOURCES_KAFKA_TETHER_H
#define TXF_RESOURCES_KAFKA_TETHER_H

#include "resources/kafka/client.h"

/* It is what the handle's callbacks are given. */
typedef struct txf_tether {
    txf_kafka_client client;
    pthread_mutex_t mutex; /* For all below. librdkafka's threads hold it while they use the owner or the resource. */
    pthread_cond_t answered;
    void *owner; /* NULL once it has let go. */
    bool calling;
    rd_kafka_topic_partition_list_t *offsets;
    rd_kafka_consumer_group_metadata_t *membership;
    rd_kafka_resp_err_t answer;
} txf_tether;

txf_tether *txf_tether_new(txf_resource *resource, void *owner);
rd_kafka_conf_t *txf_tether_configure(txf_tether *tether, const txf_pair *defaults);

/* Frees the tether and destroys its handle, now or when the stuck call returns. */
void txf_tether_let_go(txf_tether *tether);

/* After a failure the owner must let go. */
rd_kafka_resp_err_t txf_tether_send_offsets(txf_tether *tether, const rd_kafka_topic_partition_list_t *offsets,
                                            const rd_kafka_consumer_group_metadata_t *membership);

#endif
