#include "resources/amqp/attempts.h"

#include "resources/amqp/message.h"

enum { MOST_NOTES = 100 };

typedef struct notes {
    txf_amqp_queue *queue;
    pn_link_t *link;
    TXF_LIST(pn_delivery_t *) deliveries;
    txf_bookmark last;
} notes;

static txf_status read_notes(txf_amqp_connection *connection, notes *self, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_amqp_attach(connection, self->queue->name, TXF_AMQP_RECEIVE, &self->link, error));
    pn_link_flow(self->link, MOST_NOTES);
    txf_status status;
    bool emptied;
    txf_time since = txf_now(connection->resource->host);
    do
        status = txf_amqp_drain(connection, self->link, self->queue->name, &emptied, error);
    while (status == TXF_OK && pn_link_draining(self->link) && !(status = txf_amqp_await(connection, since, error)));
    txf_buffer bytes = {0};
    txf_arena arena = {0};
    for (pn_delivery_t *delivery; status == TXF_OK && (delivery = txf_amqp_receive(self->link, &bytes));
         bytes.size = 0) {
        *TXF_APPEND(self->deliveries) = delivery;
        const char *kind;
        txf_amqp_message message = txf_amqp_parse(txf_buffer_bytes(&bytes));
        status = txf_bookmark_parse(&self->last, txf_amqp_body(&message, &kind, &arena), error);
    }
    txf_arena_free(&arena);
    txf_buffer_free(&bytes);
    return status;
}

static txf_status write_note(txf_amqp_producer *producer, const notes *self, const txf_checkpoint *checkpoint,
                             txf_error *error) {
    char text[TXF_BOOKMARK_SIZE];
    char id[TXF_UUID_SIZE];
    txf_bookmark_format(&(txf_bookmark){.checkpoint = *checkpoint, .decider = "amqp"}, text);
    txf_uuid(producer->own.resource->host, id);
    txf_record note = {.topic = txf_bytes_of(self->queue->name), .value = txf_bytes_of(text)};
    return txf_amqp_ship(producer, &(txf_amqp_shipment){&note, 1, (txf_bytes[]){txf_bytes_of(id)}}, error);
}

/* The new note is sent before the old ones are taken. Without a `replacement`, the last is written again, so that it
 * never nears a delivery limit itself. */
static txf_status exchange(txf_amqp_producer *producer, const char *queue, const txf_checkpoint *replacement,
                           txf_checkpoint *last, txf_error *error) {
    txf_amqp_connection *connection = producer->connection;
    char name[300];
    snprintf(name, sizeof name, TXF_AMQP_STATE_PREFIX "%s", queue);
    txf_amqp_review_links(producer);
    notes self = {.queue = txf_amqp_queue_named(producer, txf_bytes_of(name))};
    self.queue->is_ours = true;
    TXF_RETURN_ON_ERROR(txf_amqp_reach(producer, self.queue, error));
    uint64_t epoch = connection->epoch;
    txf_amqp_enter(connection);
    txf_status status = txf_amqp_leave(connection, read_notes(connection, &self, error));
    *last = self.last.checkpoint;
    replacement = replacement ? replacement : last;
    if (status == TXF_OK && replacement->attempts)
        status = write_note(producer, &self, replacement, error);
    if (self.link && epoch == connection->epoch) {
        txf_amqp_enter(connection);
        for (size_t i = 0; i < self.deliveries.count; i++) {
            pn_delivery_update(self.deliveries.items[i], status ? PN_RELEASED : PN_ACCEPTED);
            pn_delivery_settle(self.deliveries.items[i]);
        }
        txf_amqp_detach(self.link);
        txf_amqp_leave(connection, TXF_OK);
    }
    free((void *)self.deliveries.items);
    return status;
}

txf_status txf_amqp_load_attempts(txf_amqp_producer *producer, const char *queue, txf_checkpoint *out,
                                  txf_error *error) {
    txf_checkpoint last;
    TXF_RETURN_ON_ERROR(exchange(producer, queue, NULL, &last, error));
    out->attempts = last.attempts;
    memcpy(out->origin, last.origin, sizeof out->origin);
    return TXF_OK;
}

txf_status txf_amqp_store_attempts(txf_amqp_producer *producer, const char *queue, const txf_checkpoint *checkpoint,
                                   txf_error *error) {
    txf_checkpoint last;
    return exchange(producer, queue, checkpoint, &last, error);
}
