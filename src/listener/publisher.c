#include "listener/publisher.h"

#include "store/codec.h"
#include "store/journal.h"

static txf_status send_record(void *context, const txf_record *record, txf_error *error) {
    txf_txn *txn = context;
    return txf_txn_send(txn, txn->plan->decider, record, error);
}

static txf_status publish_row(void *, txf_txn *txn, const txf_delivery *delivery, txf_error *error) {
    return txf_records_decode(delivery->message->raw, &txn->arena, send_record, txn, error);
}

static txf_status collect_record(void *records, const txf_record *record, txf_error *) {
    *TXF_APPEND(*(txf_records *)records) = *record;
    return TXF_OK;
}

static txf_status deliver_row(void *context, txf_txn *txn, const txf_delivery *delivery, txf_error *error) {
    txf_resource *sink = context;
    const txf_message *row = delivery->message;
    txf_records records = {0};
    txf_status status = txf_records_decode(row->raw, &txn->arena, collect_record, &records, error);
    if (status == TXF_OK)
        status = sink->type->deliver(sink, txf_journal_connection(delivery->input), txn->plan->flow, row->after,
                                     &records, error);
    free(records.items);
    return status;
}

txf_listener_setup txf_publisher_setup(txf_plan *plan, const txf_plan *flow, const txf_sink *sink) {
    /* The database has committed this output, so it is never given up: the plan has no place for dead letters. */
    static const txf_policy policy = {
        .attempts = 3,
        .backoff = 100 * TXF_MILLISECOND,
        .max_backoff = 5 * TXF_SECOND,
        .max_messages = 10000,
        .max_bytes = 10 << 20,
    };
    *plan =
        (txf_plan){.flow = flow->flow, .decider = sink->broker, .sinks = {{.broker = sink->broker}}, .sink_count = 1};
    bool decides = !sink->broker->type->deliver;
    if (!decides)
        *plan = (txf_plan){.flow = flow->flow, .decider = flow->decider, .publishes = true, .irreversible = true};
    return (txf_listener_setup){
        .name = flow->flow,
        .plan = plan,
        .policy = &policy,
        .input = txf_journal_open_input(flow, sink),
        .handle = decides ? publish_row : deliver_row,
        .context = sink->broker,
    };
}
