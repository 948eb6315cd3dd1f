#include "txn/two_phase.h"

txf_status txf_check_identities(const txf_resource *a, const txf_session *of_a, const txf_resource *b,
                                const txf_session *of_b, txf_error *error) {
    if (!of_a->site[0] || strcmp(of_a->site, of_b->site) != 0)
        return TXF_OK;
    txf_error_set(error, TXF_STOP, "", "\"%s\" and \"%s\" are one database, or copies that cannot be told apart",
                  a->name, b->name);
    return txf_error_hint(error, "Use one resource for one database. From a copy, drop txflow's tables.");
}

static txf_status vote(txf_txn *member, txf_error *error) {
    return member->decider->branch->vote(member->decider, member, &member->vote, error);
}

static bool has_own_writes(const txf_txn *txn) {
    size_t count = txn->moves.count;
    for (size_t i = 0; i < txn->plan->sink_count; i++)
        count += txn->staged[i].count;
    return count;
}

/* As NAME:IDENTITY:RECEIPT each, since another file may give the same name to another database. */
static const char *list_writers(txf_txn *txn) {
    txf_buffer list = {};
    for (const txf_txn *branch = txn->parts; branch < txn->parts + txn->plan->branch_count; branch++)
        if (branch->vote.wrote)
            txf_buffer_printf(&list, "%s%s:%s:%s", list.size ? " " : "", branch->plan->decider->name,
                              branch->decider->site, branch->vote.receipt);
    return txf_buffer_finish(&list, &txn->arena).data;
}

txf_status txf_prepare_branches(txf_txn *txn, txf_txn **committer, txf_error *error) {
    txf_txn *end = txn->parts + txn->plan->branch_count;
    txf_txn *writer = NULL;
    size_t writers = 0;
    *committer = txn;
    for (txf_txn *branch = txn->parts; branch < end; branch++) {
        if (branch->touched)
            TXF_RETURN_ON_ERROR(vote(branch, error));
        writers += branch->vote.wrote;
        writer = branch->vote.wrote ? branch : writer;
    }
    if (!writer)
        return TXF_OK;
    if (writers == 1 && !has_own_writes(txn)) {
        TXF_RETURN_ON_ERROR(vote(txn, error));
        if (!txn->vote.wrote) {
            *committer = writer;
            return TXF_OK;
        }
    }
    TXF_RETURN_ON_ERROR(txn->decider->decides->decide(txn->decider, txn, list_writers(txn), error)); /* T1 */
    txn->decided = true;
    txn->decided_at = txf_now(txn->plan->decider->host);
    for (txf_txn *branch = txn->parts; branch < end; branch++) {
        if (!branch->vote.wrote)
            continue;
        txf_status status = branch->decider->branch->prepare(branch->decider, branch, &branch->vote, error);
        txn->unsettled |= status == TXF_OUTAGE;
        TXF_RETURN_ON_ERROR(status);
        branch->prepared = branch->vote.wrote;
    }
    return TXF_OK;
}

void txf_heuristic_report(const txf_log *log, const txf_heuristic *heuristic) {
    txf_log_write(log, TXF_LOG_ERROR, heuristic->resource,
                  "heuristic outcome of transaction %s: the decision was %s, and the branch's outcome is \"%s\". "
                  "Check the data, and then run txflow in-doubt forget",
                  heuristic->gid, heuristic->decision, heuristic->outcome);
}

txf_status txf_note_ending(txf_session *decider, const txf_resource *resource, txf_session *branch, const txf_xid *xid,
                           const txf_ending *ending, txf_error *error) {
    if (!ending->heuristic)
        return TXF_OK;
    txf_heuristic heuristic = {xid->gid, resource->name, ending->commit ? "commit" : "rollback", ending->heuristic};
    txf_heuristic_report(&resource->host->log, &heuristic);
    if (decider)
        TXF_RETURN_ON_ERROR(decider->decides->note(decider, &heuristic, error));
    return ending->remembered ? branch->branch->forget(branch, xid, error) : TXF_OK;
}

txf_status txf_end_branch(txf_session *decider, const txf_resource *resource, txf_session *branch, const txf_xid *xid,
                          txf_ending *ending, txf_error *error) {
    TXF_RETURN_ON_ERROR(branch->branch->finish(branch, xid, ending, error));
    return txf_note_ending(decider, resource, branch, xid, ending, error);
}

static void warn(const txf_txn *member, const txf_error *error, const char *what) {
    const txf_resource *resource = member->plan->decider;
    txf_log_error(&resource->host->log, TXF_LOG_WARN, member->plan->flow, error, "\"%s\" %s", resource->name, what);
}

/* It has nothing to lose, but a commit delivers its notifications. */
static void release_reader(txf_txn *member) {
    txf_error error;
    if (member->decider->ops->commit(member->decider, member, &error)) {
        warn(member, &error, "had only read, and could not commit");
        member->decider->ops->rollback(member->decider);
    }
}

void txf_finish_branches(txf_txn *txn, const txf_txn *committer, txf_status outcome) {
    bool all_seen_to_commit = outcome == TXF_OK;
    for (txf_txn *branch = txn->parts; branch < txn->parts + txn->plan->branch_count; branch++) {
        txf_ending ending = {.commit = outcome == TXF_OK};
        txf_error error;
        if (!branch->prepared) {
            if (outcome == TXF_OK && branch->touched && branch != committer)
                release_reader(branch);
        } else if (outcome == TXF_UNKNOWN) { /* T2 */
            txn->unsettled = true;
        } else if (txf_end_branch(txn->decider, branch->plan->decider, branch->decider, &branch->xid, &ending,
                                  &error)) {
            warn(branch, &error, ending.commit ? "will commit when it can" : "will roll back when it can");
            txn->unsettled = true;
        }
        all_seen_to_commit &= !ending.absent && !txn->unsettled;
    }
    if (outcome == TXF_OK && committer != txn)
        release_reader(txn);
    if (txn->decided && all_seen_to_commit) /* T3 */
        txn->decider->decides->conclude(txn->decider, txn);
}
