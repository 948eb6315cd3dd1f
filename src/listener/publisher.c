#include "listener/publisher.h"

#include "store/codec.h"
#include "store/journal.h"

static txf_status send_record(void *context, const txf_record *record, txf_error *error) {
    txf_txn *txn = context;
    return txf_txn_send(txn, txn->plan->decider, record, error);
}

static txf_status publish_row(void *context, txf_txn *txn, const txf_delivery *delivery, txf_error *error) {
    (void)context;
    return txf_records_decode(delivery->message->raw, &txn->arena, send_record, txn, error);
}

txf_listener_setup txf_publisher_setup(txf_plan *plan, const txf_plan *flow, const txf_sink *sink) {
    /* The database has committed this output, so it is never given up: the plan has no place for dead letters. */
    static const txf_policy policy = {
        .attempts = 3,
        .backoff = 100 * TXF_MILLISECOND,
        .max_backoff = 5 * TXF_SECOND,
        .max_messages = 10000,
        .max_bytes = 8 << 20,
    };
    *plan =
        (txf_plan){.flow = flow->flow, .decider = sink->broker, .sinks = {{.broker = sink->broker}}, .sink_count = 1};
    return (txf_listener_setup){
        .name = flow->flow,
        .plan = plan,
        .policy = &policy,
        .input = txf_journal_open_input(flow, sink),
        .handle = publish_row,
    };
}
