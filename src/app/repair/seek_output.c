/* Moves a publisher to one end of its journal, by committing a marker as the publisher itself would. */
#include "app/repair/repair.h"

#include <inttypes.h>

typedef struct journal {
    const txf_plan *plan;
    txf_resource *broker;
    txf_db *db;
    txf_arena arena;
} journal;

static txf_status query(journal *self, const txf_statement *statement, uint64_t seq, txf_rows *rows, txf_error *error) {
    txf_bytes arguments[] = {txf_bytes_of(self->plan->flow), txf_bytes_of(self->broker->name),
                             txf_arena_integer(&self->arena, (int64_t)seq)};
    return txf_db_query(self->db, statement, arguments, rows, &self->arena, error);
}

static txf_status commit_marker(journal *self, const char *head_id, txf_position position, txf_error *error) {
    txf_plan plan = {.flow = self->plan->flow, .decider = self->broker, .sinks = {{self->broker}}, .sink_count = 1};
    txf_lane lane = {.source = "journal", .identity = head_id};
    txf_input input = {.lanes = &lane, .lane_count = 1};
    txf_txn txn;
    txf_txn_init(&txn, &plan);
    txf_status status = txf_txn_claim(&txn, &input, error);
    if (status == TXF_OK)
        status = txf_txn_begin(&txn, false, error);
    if (status == TXF_OK) {
        *txf_txn_move(&txn, &lane) = (txf_checkpoint){true, "journal", position};
        status = txf_txn_end(&txn, TXF_OK, error);
    }
    txf_txn_free(&txn);
    return status;
}

static txf_status seek_journal(journal *self, bool to_end, bool confirmed, FILE *out, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_db_ensure(&self->db, self->plan->decider, error));
    const txf_dialect *dialect = self->db->dialect;
    txf_rows head;
    txf_rows last;
    TXF_RETURN_ON_ERROR(query(self, &dialect->read_head, 0, &head, error));
    if (head.count == 0)
        return TXF_OK;
    uint64_t end = (uint64_t)txf_cell_integer(&head, 0, 1);
    txf_position to = {(uint64_t)txf_cell_integer(&head, 0, 2), (uint64_t)txf_cell_integer(&head, 0, 3)};
    fprintf(out, "Journal for \"%s\": rows that are not known to be published: %" PRIu64 ". The publisher %s them.\n",
            self->broker->name, end - to.major, to_end ? "skips" : "sends");
    if (to_end && end > to.major) {
        TXF_RETURN_ON_ERROR(query(self, &dialect->find_journal, end, &last, error));
        if (last.count == 0)
            return txf_fail(error, TXF_FAILED, "row %" PRIu64 ", the journal's last, is not in the database", end);
        to = (txf_position){end, (uint64_t)txf_cell_integer(&last, 0, 0)};
    }
    if (!confirmed)
        return TXF_OK;
    TXF_RETURN_ON_ERROR(commit_marker(self, txf_cell(&head, 0, 0).data, to, error));
    return query(self, &dialect->trim_journal, to.major, NULL, error);
}

txf_status txf_seek_output(const txf_flow *flow, const txf_repair_options *options, FILE *out, txf_error *error) {
    bool to_end = strcmp(options->to, "end") == 0;
    const txf_plan *plan;
    if ((!to_end && strcmp(options->to, "start") != 0) || options->topic || options->partition)
        return txf_fail(error, TXF_INVALID,
                        "--output goes with --to start or --to end, and with no topic or partition");
    if (!txf_kafka_journal(flow, 0, &plan))
        return txf_fail(error, TXF_INVALID, "flow \"%s\" has no journal of output for Kafka", flow->name);
    txf_guard guard = {};
    txf_status status = options->confirmed ? txf_guard_flow(&guard, flow, error) : TXF_OK;
    const txf_sink *sink;
    for (size_t i = 0; status == TXF_OK && (sink = txf_kafka_journal(flow, i, &plan)); i++) {
        journal self = {plan, sink->broker};
        status = seek_journal(&self, to_end, options->confirmed, out, error);
        txf_db_close(&self.db);
        txf_arena_free(&self.arena);
    }
    txf_guard_release(&guard);
    if (status == TXF_OK)
        fputs(options->confirmed ? "The flow will go on from there.\n" : TXF_NOTHING_CHANGED, out);
    return status;
}
