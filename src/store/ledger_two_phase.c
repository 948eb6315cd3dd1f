/* A database's side of a two-phase commit, as a branch and as the decider. */
#include "store/ledger_internal.h"

#include "base/map.h"
#include "store/recovery.h"

txf_status txf_ledger_find_site(txf_ledger *self, txf_arena *arena, txf_error *error) {
    const txf_statement *question = &self->db->dialect->read_site;
    txf_rows answer = {};
    if (!self->db->id[0] || !(self->plan->is_branch || self->plan->branch_count || self->plan->recovers))
        return TXF_OK;
    if (question->text)
        TXF_RETURN_ON_ERROR(txf_db_query(self->db, question, NULL, &answer, arena, error));
    snprintf(self->base.site, sizeof self->base.site, "%08x%.36s",
             answer.count ? (unsigned)txf_hash(txf_cell(&answer, 0, 0)) : 0, self->db->id);
    return TXF_OK;
}

static txf_status vote(txf_session *session, txf_txn *txn, txf_vote *out, txf_error *error) {
    txf_ledger *self = (txf_ledger *)session;
    *out = (txf_vote){};
    if (!txf_ledger_has_work(self, txn))
        return TXF_OK;
    const txf_statement *question = &self->db->dialect->has_written;
    txf_rows answer = {};
    TXF_RETURN_ON_ERROR(txf_ledger_send_work(self, txn, (txf_call){question, NULL, &answer, TXF_NO_CULPRIT}, error));
    out->wrote = !question->text || answer.count;
    if (answer.count)
        snprintf(out->receipt, sizeof out->receipt, "%.*s", TXF_SHOW(txf_cell(&answer, 0, 0)));
    return TXF_OK;
}

static txf_status prepare(txf_session *session, txf_txn *txn, txf_vote *, txf_error *error) {
    txf_ledger *self = (txf_ledger *)session;
    txf_db *db = self->db;
    self->begun = self->timed_out = false;
    db->waiting = txn->whole;
    txf_status status = db->two_phase->prepare(db, error);
    db->waiting = NULL;
    self->begun = status != TXF_OK;
    self->holds_prepared = status == TXF_OK && db->two_phase->holds_prepared;
    txf_inbox_free(&self->inbox);
    return status;
}

static txf_status scan(txf_session *session, txf_xids *prepared, txf_error *error) {
    txf_db *db = ((txf_ledger *)session)->db;
    return db->two_phase ? db->two_phase->scan(db, prepared, error) : TXF_OK;
}

static txf_status finish(txf_session *session, const txf_xid *xid, txf_ending *ending, txf_error *error) {
    txf_ledger *self = (txf_ledger *)session;
    TXF_RETURN_ON_ERROR(self->db->two_phase->finish(self->db, xid, ending, error));
    self->holds_prepared = false;
    return TXF_OK;
}

static txf_status audit(txf_session *session, txf_bytes receipt, const char **heuristic, txf_error *error) {
    txf_db *db = ((txf_ledger *)session)->db;
    return db->two_phase && db->two_phase->audit ? db->two_phase->audit(db, receipt, heuristic, error) : TXF_OK;
}

const txf_branch_ops txf_ledger_branch_ops = {
    .vote = vote, .prepare = prepare, .scan = scan, .finish = finish, .audit = audit};

static txf_status decide(txf_session *session, txf_txn *txn, const char *branches, txf_error *error) {
    txf_ledger *self = (txf_ledger *)session;
    txf_bytes row[] = {txf_bytes_of(txn->xid.gid), self->flow, txf_bytes_of(branches)};
    return txf_ledger_send_work(self, txn, (txf_call){&self->db->dialect->insert_decision, row, NULL, TXF_NO_CULPRIT},
                                error);
}

static void conclude(txf_session *session, txf_txn *txn) {
    txf_ledger *self = (txf_ledger *)session;
    txf_ledger_release_output(self, true);
    txf_error ignored; /* Recovery deletes it too. */
    txf_decision_drop(self->db, &self->db->dialect->drop_decision, txn->xid.gid, &ignored);
}

static txf_status note(txf_session *session, const txf_heuristic *heuristic, txf_error *error) {
    return txf_heuristic_store(((txf_ledger *)session)->db, heuristic, error);
}

const txf_decider_ops txf_ledger_decider_ops = {
    .decide = decide, .conclude = conclude, .note = note, .settle = txf_recover_for_claim};
