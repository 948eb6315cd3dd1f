#include "txn/txn.h"

void txf_txn_init(txf_txn *txn, const txf_plan *plan) {
    *txn = (txf_txn){.plan = plan, .decider = plan->decider->type->open_session(plan->decider, plan)};
    for (size_t i = 0; i < plan->sink_count; i++) {
        txf_resource *broker = plan->sinks[i].broker;
        txn->sinks[i] = broker == plan->decider ? txn->decider : broker->type->open_session(broker, plan);
    }
}

static void free_buffers(txf_txn *txn) {
    txf_arena_free(&txn->arena);
    for (size_t i = 0; i < txn->plan->sink_count; i++) {
        free(txn->staged[i].items);
        txn->staged[i] = (txf_records){0};
    }
}

void txf_txn_shrink(txf_txn *txn) {
    TXF_CHECK(!txn->open);
    free_buffers(txn);
    txn->decider->ops->shrink(txn->decider);
}

void txf_txn_free(txf_txn *txn) {
    for (size_t i = 0; i < txn->plan->sink_count; i++)
        if (txn->sinks[i] != txn->decider)
            txn->sinks[i]->ops->close(txn->sinks[i]);
    txn->decider->ops->close(txn->decider);
    free_buffers(txn);
    free(txn->moves.items);
    free(txn->notes.items);
}

static txf_status note_loss(txf_txn *txn, txf_status status) {
    if (status == TXF_OUTAGE || status == TXF_UNKNOWN)
        txn->claimed = false;
    return status;
}

txf_status txf_txn_claim(txf_txn *txn, txf_input *input, txf_error *error) {
    TXF_CHECK(!txn->open);
    txf_status status = txn->decider->ops->claim(txn->decider, input, error);
    txn->claimed = status == TXF_OK;
    return status;
}

txf_status txf_txn_begin(txf_txn *txn, bool strict, txf_error *error) {
    TXF_CHECK(!txn->open && txn->claimed); /* I3 */
    txf_arena_reset(&txn->arena);
    txn->moves.count = txn->notes.count = txn->repeats = 0;
    txn->strict = strict;
    txn->message = TXF_NO_CULPRIT;
    for (size_t i = 0; i < txn->plan->sink_count; i++) {
        txn->staged[i].count = 0;
        if (txn->sinks[i] != txn->decider)
            TXF_RETURN_ON_ERROR(note_loss(txn, txn->sinks[i]->ops->prepare(txn->sinks[i], error)));
    }
    TXF_RETURN_ON_ERROR(note_loss(txn, txn->decider->ops->prepare(txn->decider, error)));
    txn->open = true;
    return TXF_OK;
}

txf_checkpoint *txf_txn_move(txf_txn *txn, txf_lane *lane) {
    if (!lane->move) {
        *TXF_APPEND(txn->moves) = (txf_move){lane, lane->committed};
        lane->move = txn->moves.count;
    }
    return &txn->moves.items[lane->move - 1].to;
}

static txf_status flush_if_strict(txf_txn *txn, txf_error *error) {
    return txn->strict ? txn->decider->ops->flush(txn->decider, txn, error) : TXF_OK;
}

txf_status txf_txn_sql(txf_txn *txn, const txf_statement *statement, const txf_bytes *arguments, txf_error *error) {
    txn->decider->ops->sql(txn->decider, txn, statement, arguments);
    return flush_if_strict(txn, error);
}

txf_status txf_txn_dedupe(txf_txn *txn, txf_bytes id, bool *first, txf_error *error) {
    *first = txn->decider->ops->is_first(txn->decider, id);
    txn->repeats += !*first;
    return flush_if_strict(txn, error);
}

txf_status txf_txn_send(txf_txn *txn, const txf_resource *broker, const txf_record *record, txf_error *error) {
    size_t sink = 0;
    while (sink < txn->plan->sink_count && txn->plan->sinks[sink].broker != broker)
        sink++;
    TXF_CHECK(sink < txn->plan->sink_count);
    TXF_RETURN_ON_ERROR(txn->sinks[sink]->ops->admit(txn->sinks[sink], record, error));
    *TXF_APPEND(txn->staged[sink]) = *record; /* I1 */
    return TXF_OK;
}

txf_status txf_txn_dead_letter(txf_txn *txn, const char *source, const txf_record *letter, const txf_error *cause,
                               txf_error *error) {
    const txf_resource *place = txn->plan->dead_letters;
    if (place->type->role == TXF_BROKER)
        return txf_txn_send(txn, place, letter, error);
    txn->decider->ops->bury(txn->decider, txn, source, letter, cause);
    return TXF_OK;
}

void txf_txn_note(txf_txn *txn, txf_bytes line) {
    *TXF_APPEND(txn->notes) = line;
}

static txf_status commit(txf_txn *txn, txf_error *error) {
    for (size_t i = 0; i < txn->plan->sink_count; i++)
        TXF_RETURN_ON_ERROR(txn->sinks[i]->ops->vouch(txn->sinks[i], error));
    return txn->decider->ops->commit(txn->decider, txn, error); /* I2 */
}

static void print_notes(const txf_txn *txn) {
    const txf_log *log = &txn->plan->decider->host->log;
    txf_buffer line = {0};
    for (size_t i = 0; i < txn->notes.count; i++) {
        line.size = 0;
        txf_log_redact(log, &line, txn->notes.items[i]);
        txf_log_write(log, TXF_LOG_INFO, txn->plan->flow, "%s", txf_buffer_text(&line));
    }
    txf_buffer_free(&line);
}

txf_status txf_txn_end(txf_txn *txn, txf_status status, txf_error *error) {
    TXF_CHECK(txn->open);
    txn->open = false;
    if (status == TXF_OK)
        status = commit(txn, error);
    if (status != TXF_OK)
        txn->decider->ops->rollback(txn->decider);
    for (size_t i = 0; i < txn->moves.count; i++) {
        txf_move *move = &txn->moves.items[i];
        move->lane->move = 0;
        if (status == TXF_OK)
            move->lane->committed = move->to;
    }
    if (status == TXF_OK || (txn->strict && (status == TXF_FAILED || status == TXF_INVALID)))
        print_notes(txn);
    return note_loss(txn, status);
}
