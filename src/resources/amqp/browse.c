/* Looks at queues without taking from them, for `tail` and `check --connect`. */
#include "resources/amqp/driver.h"

#include <errno.h>

#include <proton/terminus.h>

#include "base/text.h"
#include "resources/amqp/link.h"
#include "resources/amqp/message.h"

#define ASK_EVERY (100 * TXF_MILLISECOND)
#define LONGEST_INSPECTION (10 * TXF_SECOND)
#define QUIET_MEANS_EMPTY (2 * TXF_SECOND)
enum { AT_A_TIME = 1000 };

typedef struct browser {
    txf_amqp_connection connection;
    const char *queue;
    pn_link_t *link;
    txf_buffer arriving, lines;
    txf_arena arena;
    txf_time read_at;
} browser;

static txf_status start_browsing(browser *self, txf_error *error) {
    bool able = self->connection.broker != TXF_AMQP_RABBITMQ;
    if (able)
        TXF_RETURN_ON_ERROR(txf_amqp_attach(&self->connection, self->queue, TXF_AMQP_BROWSE, &self->link, error));
    if (able && pn_terminus_get_distribution_mode(pn_link_remote_source(self->link)) == PN_DIST_MODE_COPY)
        return TXF_OK;
    return txf_fail(error, TXF_FAILED, "AMQP broker \"%s\" cannot show a queue's messages without taking them",
                    self->connection.resource->name);
}

static txf_status read_lines(browser *self, bool *emptied, txf_error *error) {
    txf_time now = txf_now(self->connection.resource->host);
    if (!pn_link_get_drain(self->link))
        pn_link_flow(self->link, AT_A_TIME - pn_link_credit(self->link));
    *emptied = now - self->read_at > QUIET_MEANS_EMPTY;
    TXF_RETURN_ON_ERROR(self->connection.broker == TXF_AMQP_IBM_MQ
                            ? txf_amqp_pause(&self->connection, now + ASK_EVERY, error)
                            : txf_amqp_drain(&self->connection, self->link, self->queue, emptied, error));
    for (pn_delivery_t *delivery; (delivery = txf_amqp_receive(self->link, &self->arriving)); self->arriving.size = 0) {
        const char *kind;
        txf_amqp_message message = txf_amqp_parse(txf_buffer_bytes(&self->arriving));
        txf_add_line(&self->lines, txf_amqp_body(&message, &kind, &self->arena));
        txf_arena_reset(&self->arena);
        pn_delivery_settle(delivery);
        self->read_at = now;
    }
    return TXF_OK;
}

static txf_status print_all(browser *self, bool drain, FILE *out, txf_error *error) {
    txf_amqp_connection *connection = &self->connection;
    TXF_RETURN_ON_ERROR(txf_amqp_connect(connection, NULL, TXF_AMQP_TIMEOUT, error));
    txf_amqp_enter(connection);
    TXF_RETURN_ON_ERROR(txf_amqp_leave(connection, start_browsing(self, error)));
    self->read_at = txf_now(connection->resource->host);
    for (bool emptied = false; !(emptied && drain) && !connection->resource->host->stopping; self->lines.size = 0) {
        txf_sleep(emptied ? ASK_EVERY : 0);
        txf_amqp_enter(connection);
        TXF_RETURN_ON_ERROR(txf_amqp_leave(connection, read_lines(self, &emptied, error)));
        if (fwrite(txf_buffer_bytes(&self->lines).data, 1, self->lines.size, out) < self->lines.size || fflush(out))
            return errno == EPIPE ? TXF_OK : txf_fail(error, TXF_FAILED, "could not write the output: %m");
    }
    return TXF_OK;
}

txf_status txf_amqp_browse(txf_resource *resource, const char *queue, bool drain, FILE *out, txf_error *error) {
    browser self = {.connection.resource = resource, .queue = queue};
    txf_status status = print_all(&self, drain, out, error);
    txf_amqp_disconnect(&self.connection);
    txf_buffer_free(&self.arriving);
    txf_buffer_free(&self.lines);
    txf_arena_free(&self.arena);
    return status ? txf_error_reclass(error, TXF_FAILED) : TXF_OK;
}

/* A link that has no credit takes nothing. False if the broker cannot be reached. */
static bool try_queue(txf_amqp_connection *connection, const char *queue, txf_amqp_use use, bool is_ours,
                      txf_findings *findings) {
    txf_error error;
    if (!txf_amqp_is_up(connection) && txf_amqp_connect(connection, NULL, LONGEST_INSPECTION, &error)) {
        *TXF_APPEND(findings->problems) = error;
        return false;
    }
    if (!queue)
        return true;
    pn_link_t *link;
    txf_amqp_enter(connection);
    if (txf_amqp_attach(connection, queue, use, &link, &error) == TXF_OK)
        txf_amqp_detach(link);
    else if (!is_ours || connection->broker != TXF_AMQP_RABBITMQ || strcmp(error.code, TXF_AMQP_NO_QUEUE) != 0)
        *TXF_APPEND(findings->problems) = error;
    txf_amqp_leave(connection, TXF_OK);
    return true;
}

void txf_amqp_inspect(txf_demand *demand, txf_findings *findings) {
    txf_amqp_connection connection = {.resource = demand->resource};
    bool reached = try_queue(&connection, NULL, TXF_AMQP_SEND, false, findings);
    for (size_t i = 0; i < demand->inputs.count && reached; i++)
        reached = try_queue(&connection, demand->inputs.items[i]->name, TXF_AMQP_RECEIVE, false, findings);
    for (size_t i = 0; i < demand->outputs.count && reached; i++) {
        const txf_topic_need *need = &demand->outputs.items[i];
        reached = need->is_prefix || try_queue(&connection, need->topic, TXF_AMQP_SEND, need->dead_letters, findings);
    }
    txf_amqp_disconnect(&connection);
}
