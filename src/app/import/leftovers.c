#include "app/import/connector.h"

#include <fnmatch.h>

/* These tune Connect itself, or concern what the router drops. */
static const char harmless[] =
    "tasks.max tombstones.on.delete publication.autocreate.mode publish.via.partition.root schema.include.list "
    "schema.whitelist include.schema.changes max.batch.size max.queue.size* poll.interval.ms status.update.interval.ms "
    "slot.max.retries slot.retry.delay.ms slot.failover snapshot.fetch.size lsn.flush.* flush.lsn.source "
    "offset.mismatch.strategy offsets.storage.topic exactly.once.support transaction.boundary* errors.log.* "
    "errors.retry.* errors.max.retries retriable.restart.connector.wait.ms database.tcpKeepAlive database.history* "
    "schema.history.* predicates predicates.* topic.creation.enable producer.override.acks "
    "producer.override.batch.size "
    "producer.override.linger.ms producer.override.buffer.memory producer.override.max.* producer.override.retries "
    "producer.override.enable.idempotence producer.override.*.timeout.ms transforms.*.table.field.event.type";

#define OTHER_BYTES "not honoured; columns of that kind are written as in the default mode"
#define NO_ADJUSTMENT "not honoured; names are left as they are"

static const struct leftover {
    const char *pattern;
    const char *honoured; /* The values that txflow behaves like. */
    const char *why;
} leftovers[] = {
    {"decimal.handling.mode", "precise", OTHER_BYTES},
    {"time.precision.mode", "adaptive adaptive_time_microseconds", OTHER_BYTES},
    {"binary.handling.mode", "bytes", OTHER_BYTES},
    {"*.converter.decimal.format", "base64", OTHER_BYTES},
    {"*.name.adjustment.mode", "none", NO_ADJUSTMENT},
    {"errors.tolerance", "none", "not honoured; a row that cannot be sent pauses the flow, unless it has a `failure`"},
    {"heartbeat.*", "0", "not needed, and no heartbeat is sent; an idle outbox keeps no WAL"},
    {"provide.transaction.metadata", "false", "not honoured; nothing is sent to the transaction topic"},
    {"slot.drop.on.stop", "false", "not honoured; and Debezium drops the slot when it stops, so turn it off first"},
    {"skipped.operations", "none t u d u,d d,u u,t d,t u,d,t", "not honoured; inserts are sent, and nothing else"},
    {"message.prefix.*", "", "not honoured; for logical messages see `messages` in docs/outbox.md"},
    {"transforms.*.table.op.invalid.behavior", "warn error", "not honoured; updates are passed over"},
    {"transforms.*.tracing.*", "", "not honoured; no span is made. Place the column in a header"},
    {"producer.override.*", "", "not honoured; set librdkafka's equal under `properties`"},
    {"*", "", "not honoured"},
};

static bool is_harmless(txf_connector *connector, const char *name) {
    const char *list = harmless;
    for (const char *pattern; (pattern = txf_connector_next(connector, &list, ' '));)
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

void txf_import_leftovers(txf_connector *connector) {
    for (size_t i = 0; i < connector->options.count; i++) {
        const char *name = connector->options.items[i].name;
        if (connector->options.items[i].taken || is_harmless(connector, name))
            continue;
        const struct leftover *found = leftovers;
        while (fnmatch(found->pattern, name, 0) != 0)
            found++;
        if (!txf_connector_take_is(connector, "", name, "", found->honoured))
            txf_connector_warn(connector, "", name, found->why);
    }
}
