#include "txn/txn.h"

#include "txn/two_phase.h"

#define PING_EVERY (500 * TXF_MILLISECOND)

void txf_txn_init(txf_txn *txn, const txf_plan *plan) {
    *txn = (txf_txn){.plan = plan, .whole = txn, .decider = plan->decider->type->open_session(plan->decider, plan)};
    for (size_t i = 0; i < plan->sink_count; i++) {
        txf_resource *broker = plan->sinks[i].broker;
        txn->sinks[i] = broker == plan->decider ? txn->decider : broker->type->open_session(broker, plan);
    }
    txn->parts = txf_alloc(plan->part_count * sizeof *txn->parts);
    for (size_t i = 0; i < plan->part_count; i++) {
        txf_txn_init(&txn->parts[i], &plan->parts[i]);
        txn->parts[i].whole = txn;
    }
}

static void free_buffers(txf_txn *txn) {
    txf_arena_free(&txn->arena);
    for (size_t i = 0; i < txn->plan->sink_count; i++) {
        free(txn->staged[i].items);
        txn->staged[i] = (txf_records){0};
    }
    free(txn->queued.items);
    txn->queued = (txf_records){0};
}

void txf_txn_shrink(txf_txn *txn) {
    TXF_CHECK(!txn->open);
    for (size_t i = 0; i < txn->plan->part_count; i++)
        txf_txn_shrink(&txn->parts[i]);
    free_buffers(txn);
    txn->decider->ops->shrink(txn->decider);
}

void txf_txn_free(txf_txn *txn) {
    for (size_t i = 0; i < txn->plan->part_count; i++)
        txf_txn_free(&txn->parts[i]);
    for (size_t i = 0; i < txn->plan->sink_count; i++)
        if (txn->sinks[i] != txn->decider)
            txn->sinks[i]->ops->close(txn->sinks[i]);
    txn->decider->ops->close(txn->decider);
    free_buffers(txn);
    free(txn->parts);
    free(txn->moves.items);
    free(txn->answers.items);
    free(txn->notes.items);
    free(txn->hooks.items);
}

static txf_status note_loss(txf_txn *txn, txf_status status) {
    if (status == TXF_OUTAGE || status == TXF_UNKNOWN)
        txn->claimed = false;
    return status;
}

txf_status txf_txn_claim(txf_txn *txn, txf_input *input, txf_error *error) {
    TXF_CHECK(!txn->open);
    txn->claimed = false;
    txn->input = input;
    for (size_t i = 0; i < txn->plan->part_count; i++)
        TXF_RETURN_ON_ERROR(txf_txn_claim(&txn->parts[i], NULL, error));
    TXF_RETURN_ON_ERROR(txn->decider->ops->claim(txn->decider, input, error));
    for (size_t i = 0; i < txn->plan->branch_count; i++) {
        for (size_t j = 0; j <= i; j++) {
            const txf_txn *other = j < i ? &txn->parts[j] : txn;
            TXF_RETURN_ON_ERROR(txf_check_identities(other->plan->decider, other->decider, txn->plan->parts[i].decider,
                                                     txn->parts[i].decider, error));
        }
    }
    if (txn->plan->branch_count && (txn->unsettled || (input && input->lane_count)))
        TXF_RETURN_ON_ERROR(txn->decider->decides->settle(txn, error));
    txn->claimed = true;
    txn->unsettled = false;
    return TXF_OK;
}

txf_status txf_txn_check_settled(txf_txn *txn, txf_error *error) {
    return txn->unsettled
               ? note_loss(txn, txf_fail(error, TXF_OUTAGE, "a branch of the last transaction is still prepared"))
               : TXF_OK;
}

static void forget_work(txf_txn *txn) {
    txf_arena_reset(&txn->arena);
    txn->queued.count = txn->notes.count = 0;
    for (size_t i = 0; i < txn->plan->sink_count; i++)
        txn->staged[i].count = 0;
}

static txf_status prepare(txf_txn *txn, bool strict, txf_error *error) {
    forget_work(txn);
    txn->moves.count = txn->answers.count = txn->repeats = 0;
    txn->strict = strict;
    txn->bulk = txn->touched = txn->doomed = txn->eager = txn->marked = false;
    txn->decided = txn->prepared = txn->vote.wrote = false;
    txn->deadline = TXF_NEVER;
    txn->guards = 0;
    txn->message = TXF_NO_CULPRIT;
    for (size_t i = 0; i < txn->plan->part_count; i++)
        TXF_RETURN_ON_ERROR(prepare(&txn->parts[i], strict, error));
    for (size_t i = 0; i < txn->plan->sink_count; i++)
        if (txn->sinks[i] != txn->decider)
            TXF_RETURN_ON_ERROR(txn->sinks[i]->ops->prepare(txn->sinks[i], error));
    return txn->decider->ops->prepare(txn->decider, error);
}

static void name_branches(txf_txn *txn) {
    txf_gid_make(txn->xid.gid, txn->decider->site, txn->plan->decider->host);
    for (unsigned i = 0; i < txn->plan->branch_count; i++) {
        txf_xid *xid = &txn->parts[i].xid;
        *xid = txn->xid;
        snprintf(xid->qualifier, sizeof xid->qualifier, "%u", i + 1);
    }
}

txf_status txf_txn_begin(txf_txn *txn, bool strict, txf_error *error) {
    TXF_CHECK(!txn->open && txn->claimed); /* I3 */
    TXF_RETURN_ON_ERROR(txf_txn_check_settled(txn, error));
    TXF_RETURN_ON_ERROR(note_loss(txn, prepare(txn, strict, error)));
    if (txn->plan->branch_count)
        name_branches(txn);
    txn->open = true;
    return TXF_OK;
}

txf_status txf_txn_begin_alone(txf_txn *txn, bool strict, txf_error *error) {
    /* A connection that has been idle may prove dead, and a producer due for replacement, only now. */
    for (bool fresh = false; !txn->claimed || txf_txn_begin(txn, strict, error); fresh = true) {
        if (fresh || txn->claimed)
            return error->status;
        TXF_RETURN_ON_ERROR(txf_txn_claim(txn, NULL, error));
    }
    return TXF_OK;
}

txf_checkpoint *txf_txn_move(txf_txn *txn, txf_lane *lane) {
    if (!lane->move) {
        *TXF_APPEND(txn->moves) = (txf_move){lane, lane->committed};
        lane->move = txn->moves.count;
    }
    return &txn->moves.items[lane->move - 1].to;
}

txf_txn *txf_txn_on(txf_txn *txn, const txf_resource *resource) {
    txf_txn *found = txn;
    for (size_t i = 0; i < txn->plan->part_count; i++)
        if (txn->plan->parts[i].decider == resource)
            found = &txn->parts[i];
    found->touched = true;
    found->eager = txn->eager;
    found->bulk = txn->bulk;
    found->message = txn->message;
    found->deadline = txn->deadline;
    return found;
}

txf_status txf_txn_enlist(txf_txn *txn, const txf_resource *resource, txf_error *error) {
    if (resource->type->role != TXF_MANAGER)
        return TXF_OK;
    txf_txn *part = txf_txn_on(txn, resource);
    return part->decider->ops->enlist(part->decider, part, error);
}

txf_status txf_txn_call(txf_txn *txn, txf_call call, txf_error *error) {
    call.message = txn->message;
    txn->decider->ops->sql(txn->decider, &call);
    bool at_once = txn->strict || txn->eager || txn->borrower || call.rows;
    return at_once ? txn->decider->ops->flush(txn->decider, txn, error) : TXF_OK;
}

txf_status txf_txn_sql(txf_txn *txn, const txf_statement *statement, const txf_bytes *arguments, txf_error *error) {
    return txf_txn_call(txn, (txf_call){.statement = statement, .arguments = arguments}, error);
}

txf_status txf_txn_dedupe(txf_txn *txn, txf_bytes id, bool *first, txf_error *error) {
    TXF_RETURN_ON_ERROR(txn->decider->ops->dedupe(txn->decider, txn, id, first, error));
    txn->whole->repeats += !*first;
    return TXF_OK;
}

static txf_status admit(txf_txn *txn, txf_session *sink, const txf_record *record, txf_error *error) {
    TXF_RETURN_ON_ERROR(sink->ops->admit(sink, record, error));
    if ((!txn->strict && !txn->plan->of_program) || sink->ops->vouch(sink, error) == TXF_OK)
        return TXF_OK;
    if (!txn->plan->irreversible)
        return error->status;
    /* A rerun would repeat what cannot be undone, so here the broker is asked with the transaction open. */
    TXF_RETURN_ON_ERROR(sink->ops->prepare(sink, error));
    return sink->ops->admit(sink, record, error);
}

txf_status txf_txn_send(txf_txn *txn, const txf_resource *broker, const txf_record *record, txf_error *error) {
    if (broker->type->role == TXF_DATABASE) {
        TXF_CHECK(broker == txn->plan->decider);
        if (!record->topic_is_literal)
            TXF_RETURN_ON_ERROR(txf_validate_topic(record->topic, error));
        *TXF_APPEND(txn->queued) = *record;
        return TXF_OK;
    }
    size_t sink = 0;
    while (sink < txn->plan->sink_count && txn->plan->sinks[sink].broker != broker)
        sink++;
    TXF_CHECK(sink < txn->plan->sink_count);
    TXF_RETURN_ON_ERROR(admit(txn, txn->sinks[sink], record, error));
    *TXF_APPEND(txn->staged[sink]) = *record; /* I1 */
    return TXF_OK;
}

txf_status txf_txn_dead_letter(txf_txn *txn, const char *source, const txf_record *letter, const txf_error *cause,
                               txf_error *error) {
    const txf_resource *place = txn->plan->dead_letters;
    if (place->type->role == TXF_BROKER || txn->plan->dead_letter_queue)
        return txf_txn_send(txn, place, letter, error);
    txn->decider->ops->bury(txn->decider, txn, source, letter, cause);
    return TXF_OK;
}

void txf_txn_reply(txf_txn *txn, const txf_reply *reply) {
    *TXF_APPEND(txn->answers) = (txf_answer){txn->message, *reply};
}

void txf_txn_note(txf_txn *txn, txf_bytes line) {
    *TXF_APPEND(txn->notes) = line;
}

/* The parts, and then the transaction itself. */
static txf_txn *member(txf_txn *txn, size_t index) {
    return index < txn->plan->part_count ? &txn->parts[index] : txn;
}

txf_status txf_txn_flush(txf_txn *txn, txf_error *error) {
    for (size_t i = 0; i <= txn->plan->part_count; i++) {
        txf_session *decider = member(txn, i)->decider;
        if (decider->ops->flush)
            TXF_RETURN_ON_ERROR(decider->ops->flush(decider, member(txn, i), error));
    }
    return TXF_OK;
}

txf_status txf_txn_lend(txf_txn *txn, const void *borrower, void **handle, txf_error *error) {
    if (!txn->borrower) {
        TXF_RETURN_ON_ERROR(txn->decider->ops->lend(txn->decider, txn, &txn->lent, error));
        txn->borrower = borrower;
    }
    *handle = txn->lent;
    return TXF_OK;
}

txf_status txf_txn_check_loans(txf_txn *txn, const void *borrower, txf_error *error) {
    txf_status status = TXF_OK;
    for (size_t i = 0; i <= txn->plan->part_count; i++) {
        txf_txn *each = member(txn, i);
        if (!each->borrower)
            continue;
        bool ends = each->borrower == borrower;
        status = each->decider->ops->check_loan(each->decider, ends, error) ? error->status : status;
        each->borrower = ends ? NULL : each->borrower;
    }
    return status;
}

static void tell_hooks(txf_txn *txn, size_t from, txf_status outcome) {
    for (size_t i = from; i < txn->hooks.count; i++)
        txn->hooks.items[i].run(outcome, txn->hooks.items[i].argument);
    txn->hooks.count = from;
}

static txf_status savepoint(txf_txn *txn, txf_savepoint what, txf_error *error) {
    txf_session *decider = txn->decider;
    return decider->ops->savepoint ? decider->ops->savepoint(decider, txn, what, error) : TXF_OK;
}

txf_status txf_txn_mark(txf_txn *txn, txf_mark *mark, txf_error *error) {
    mark->answers = txn->answers.count;
    mark->hooks = txn->hooks.count;
    for (size_t i = 0; i <= txn->plan->part_count; i++) {
        txf_txn *each = member(txn, i);
        each->marked = true;
        mark->each[i].queued = each->queued.count;
        for (size_t sink = 0; sink < each->plan->sink_count; sink++)
            mark->each[i].staged[sink] = each->staged[sink].count;
        TXF_RETURN_ON_ERROR(savepoint(each, TXF_SAVEPOINT_SET, error));
    }
    return TXF_OK;
}

txf_status txf_txn_return_to(txf_txn *txn, const txf_mark *mark, bool undo, txf_error *error) {
    for (size_t i = 0; i <= txn->plan->part_count; i++) {
        txf_txn *each = member(txn, i);
        TXF_RETURN_ON_ERROR(savepoint(each, undo ? TXF_SAVEPOINT_UNDO : TXF_SAVEPOINT_KEEP, error));
        if (!undo)
            continue;
        txn->answers.count = mark->answers;
        each->queued.count = mark->each[i].queued;
        for (size_t sink = 0; sink < each->plan->sink_count; sink++)
            each->staged[sink].count = mark->each[i].staged[sink];
    }
    if (undo)
        tell_hooks(txn, mark->hooks, TXF_FAILED);
    return TXF_OK;
}

void txf_txn_guard(txf_txn *txn, int change) {
    for (size_t i = 0; i <= txn->plan->part_count; i++)
        member(txn, i)->guards += change;
}

bool txf_txn_can_catch(txf_txn *txn, txf_status status) {
    for (size_t i = 0; i <= txn->plan->part_count; i++)
        if (member(txn, i)->doomed)
            return false;
    return status == TXF_FAILED || status == TXF_INVALID;
}

void txf_txn_keep_alive(txf_txn *txn) {
    txf_time now = txf_now(txn->plan->decider->host);
    if (now < txn->ping_at)
        return;
    txn->ping_at = now + PING_EVERY;
    for (size_t i = 0; i <= txn->plan->part_count; i++) {
        txf_session *decider = member(txn, i)->decider;
        if (decider->ops->ping)
            decider->ops->ping(decider);
    }
    txf_error ignored; /* If the lanes have been lost, the commit says so. */
    if (txn->input && txn->input->ops->renew)
        txn->input->ops->renew(txn->input, &ignored);
    if (txn->outer)
        txf_txn_keep_alive(txn->outer);
}

static txf_status vouch(txf_txn *txn, txf_error *error) {
    for (size_t i = 0; i < txn->plan->sink_count; i++)
        TXF_RETURN_ON_ERROR(txn->sinks[i]->ops->vouch(txn->sinks[i], error));
    return TXF_OK;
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

txf_status txf_txn_spill(txf_txn *txn, txf_error *error) {
    TXF_RETURN_ON_ERROR(vouch(txn, error));
    for (size_t i = 0; i <= txn->plan->part_count; i++) {
        txf_txn *each = member(txn, i);
        if (each->decider->ops->spill && (each == txn || each->touched))
            TXF_RETURN_ON_ERROR(each->decider->ops->spill(each->decider, each, error));
    }
    print_notes(txn);
    for (size_t i = 0; i <= txn->plan->part_count; i++)
        forget_work(member(txn, i));
    txf_txn_keep_alive(txn);
    return TXF_OK;
}

/* A failure after the first commit cannot be taken back, so it is always somebody's to hear of. */
static txf_status report_partial(txf_txn *txn, size_t failed, txf_error *error) {
    txf_buffer fates = {0};
    for (size_t i = 0; i <= txn->plan->part_count; i++) {
        size_t turn = i < txn->plan->branch_count ? txn->plan->part_count : i; /* A branch shares the decider's fate. */
        const char *fate = turn < failed                                    ? "committed"
                           : turn == failed && error->status == TXF_UNKNOWN ? "unknown"
                                                                            : "rolled back";
        if (member(txn, i)->touched || i == failed)
            txf_buffer_printf(&fates, "%s\"%s\" %s", fates.size ? ", " : "", member(txn, i)->plan->decider->name, fate);
    }
    txf_error_prefix(error, "partial commit (%s)", txf_buffer_text(&fates));
    txf_buffer_free(&fates);
    snprintf(error->code, sizeof error->code, TXF_PARTIAL_COMMIT);
    return error->status == TXF_RERUN || error->status == TXF_INVALID ? txf_error_reclass(error, TXF_FAILED)
                                                                      : error->status;
}

static txf_status commit_in_order(txf_txn *txn, txf_txn *committer, txf_status *outcome, txf_error *error) {
    bool begun = false;
    for (size_t i = txn->plan->branch_count; i <= txn->plan->part_count; i++) {
        txf_txn *each = i < txn->plan->part_count ? &txn->parts[i] : committer;
        if (each != committer && !each->touched)
            continue;
        txf_status status = each->decider->ops->commit(each->decider, each, error); /* I2 */
        *outcome = each == committer ? status : *outcome;
        if (status != TXF_OK)
            return begun ? report_partial(txn, i, error) : status;
        begun = true;
    }
    return TXF_OK;
}

static txf_status commit(txf_txn *txn, txf_error *error) {
    for (size_t i = 0; i < txn->hooks.count; i++)
        if (txn->hooks.items[i].before_commit)
            TXF_RETURN_ON_ERROR(txn->hooks.items[i].before_commit(txn->hooks.items[i].argument, error));
    for (size_t i = 0; i <= txn->plan->part_count; i++)
        TXF_RETURN_ON_ERROR(vouch(member(txn, i), error));
    txf_txn *committer;
    txf_status outcome = TXF_FAILED; /* At the commit point. */
    txf_status status = txf_prepare_branches(txn, &committer, error);
    if (status == TXF_OK)
        status = commit_in_order(txn, committer, &outcome, error);
    if (txn->decided &&
        outcome != TXF_OK) /* A heuristic outcome must not be noted in the transaction that has failed. */
        txn->decider->ops->rollback(txn->decider);
    txf_finish_branches(txn, committer, outcome);
    return status;
}

txf_status txf_txn_end(txf_txn *txn, txf_status status, txf_error *error) {
    TXF_CHECK(txn->open);
    txn->open = false;
    if (status == TXF_OK)
        status = commit(txn, error);
    for (size_t i = 0; i <= txn->plan->part_count; i++)
        if (status != TXF_OK || member(txn, i) != txn)
            member(txn, i)->decider->ops->rollback(member(txn, i)->decider);
    for (size_t i = 0; i < txn->moves.count; i++) {
        txf_move *move = &txn->moves.items[i];
        move->lane->move = 0;
        if (status == TXF_OK)
            move->lane->committed = move->to;
    }
    bool blames = status == TXF_FAILED || status == TXF_INVALID;
    bool is_final = txn->strict || txn->plan->of_program;
    if (status == TXF_OK || (blames && is_final))
        print_notes(txn);
    tell_hooks(txn, 0,
               status && strcmp(error->code, TXF_PARTIAL_COMMIT) == 0 ? TXF_PARTIAL
               : blames && !is_final                                  ? TXF_RERUN
                                                                      : status);
    return note_loss(txn, status);
}

void txf_txn_discard(txf_txn *txn) {
    TXF_CHECK(txn->open && txn->moves.count == 0 && txn->hooks.count == 0);
    txn->open = false;
    txn->decider->ops->rollback(txn->decider);
}
