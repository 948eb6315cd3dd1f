#include "resources/kafka/tether.h"

#define SLICE (100 * TXF_MILLISECOND)

txf_tether *txf_tether_new(txf_resource *resource, void *owner) {
    txf_tether *tether = txf_alloc(sizeof *tether);
    tether->client.resource = resource;
    tether->owner = owner;
    pthread_mutex_init(&tether->mutex, NULL);
    txf_condition_init(&tether->answered);
    return tether;
}

static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *text) {
    txf_tether *tether = rd_kafka_opaque(handle);
    pthread_mutex_lock(&tether->mutex);
    if (tether->owner)
        txf_kafka_log(handle, level, facility, text);
    pthread_mutex_unlock(&tether->mutex);
}

rd_kafka_conf_t *txf_tether_configure(txf_tether *tether, const txf_pair *defaults) {
    rd_kafka_conf_t *conf = txf_kafka_configure(&tether->client, defaults);
    rd_kafka_conf_set_log_cb(conf, on_log);
    return conf;
}

static void destroy(txf_tether *tether) {
    if (tether->client.handle)
        rd_kafka_destroy(tether->client.handle);
    pthread_cond_destroy(&tether->answered);
    pthread_mutex_destroy(&tether->mutex);
    free(tether);
}

void txf_tether_let_go(txf_tether *tether) {
    pthread_mutex_lock(&tether->mutex);
    tether->owner = NULL;
    bool last = !tether->calling;
    pthread_mutex_unlock(&tether->mutex);
    if (last)
        destroy(tether);
}

static void *call(void *context) {
    txf_tether *tether = context;
    rd_kafka_resp_err_t answer = txf_kafka_code_of(rd_kafka_send_offsets_to_transaction(
        tether->client.handle, tether->offsets, tether->membership, TXF_KAFKA_TIMEOUT / TXF_MILLISECOND));
    rd_kafka_topic_partition_list_destroy(tether->offsets);
    rd_kafka_consumer_group_metadata_destroy(tether->membership);
    pthread_mutex_lock(&tether->mutex);
    tether->answer = answer;
    tether->calling = false;
    bool last = !tether->owner;
    pthread_cond_signal(&tether->answered);
    pthread_mutex_unlock(&tether->mutex);
    if (last)
        destroy(tether);
    return NULL;
}

static rd_kafka_consumer_group_metadata_t *copy_membership(const rd_kafka_consumer_group_metadata_t *membership) {
    void *bytes = NULL;
    size_t size = 0;
    rd_kafka_consumer_group_metadata_t *copy = NULL;
    bool failed = rd_kafka_consumer_group_metadata_write(membership, &bytes, &size) ||
                  rd_kafka_consumer_group_metadata_read(&copy, bytes, size);
    TXF_CHECK(!failed);
    rd_kafka_mem_free(NULL, bytes);
    return copy;
}

rd_kafka_resp_err_t txf_tether_send_offsets(txf_tether *tether, const rd_kafka_topic_partition_list_t *offsets,
                                            const rd_kafka_consumer_group_metadata_t *membership) {
    txf_resource *resource = tether->client.resource;
    TXF_CHECK(!tether->calling);
    tether->offsets = rd_kafka_topic_partition_list_copy(offsets);
    tether->membership = copy_membership(membership);
    tether->calling = true;
    pthread_t thread = txf_start_thread("txf:tether", call, tether);

    pthread_mutex_lock(&tether->mutex);
    for (txf_time began = txf_now(resource->host); tether->calling && txf_kafka_keep_waiting(resource, began);) {
        struct timespec deadline = txf_deadline_after(SLICE);
        pthread_cond_timedwait(&tether->answered, &tether->mutex, &deadline);
    }
    rd_kafka_resp_err_t answer = tether->calling ? RD_KAFKA_RESP_ERR__TIMED_OUT : tether->answer;
    pthread_mutex_unlock(&tether->mutex);
    pthread_detach(thread);
    return answer;
}
