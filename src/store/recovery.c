#include "store/recovery.h"

#include "base/map.h"
#include "store/ledger.h"
#include "txn/two_phase.h"

#define SHORT_PATIENCE (100 * TXF_MILLISECOND)
#define LONG_PATIENCE (3 * TXF_SECOND)
#define OLD_AGE (12 * TXF_SECOND)

typedef struct pass {
    txf_parties *parties;
    const char *flow; /* Whose claim it is for, or NULL. */
    txf_arena arena;
    txf_map earlier;   /* The gids of the first survey. */
    txf_map lingering; /* Those that still have a prepared branch. */
    bool has_waited;   /* For an owner to be ended. Once in a pass, so that the rest go on. */
    txf_error *error;
} pass;

void txf_parties_add(txf_parties *parties, txf_resource *resource) {
    static const txf_plan no_journal = {.flow = "recovery", .is_part = true, .recovers = true};
    for (size_t i = 0; i < parties->all.count; i++)
        if (parties->all.items[i].resource == resource)
            return;
    parties->owns_sessions = true;
    *TXF_APPEND(parties->all) = (txf_party){resource, resource->type->open_session(resource, &no_journal)};
}

void txf_parties_free(txf_parties *parties) {
    for (size_t i = 0; i < parties->all.count; i++) {
        txf_party *party = &parties->all.items[i];
        if (parties->owns_sessions)
            party->session->ops->close(party->session);
        free(party->prepared.items);
    }
    free(parties->all.items);
    txf_arena_free(&parties->arena);
}

txf_db *txf_party_db(const txf_party *party) {
    txf_db *db = party->session->decides && !party->trouble.status ? txf_ledger_connection(party->session) : NULL;
    return db && db->dialect->read_decisions.text ? db : NULL;
}

void txf_parties_survey(txf_parties *parties) {
    txf_arena_reset(&parties->arena);
    for (size_t i = 0; i < parties->all.count; i++) {
        txf_party *party = &parties->all.items[i];
        party->trouble.status = TXF_OK;
        party->decisions.count = party->prepared.count = 0;
        txf_error error;
        txf_status status = parties->owns_sessions ? party->session->ops->claim(party->session, NULL, &error) : TXF_OK;
        txf_db *db = status ? NULL : txf_party_db(party);
        if (status ||
            (db && txf_db_query(db, &db->dialect->read_decisions, NULL, &party->decisions, &parties->arena, &error)))
            party->trouble = error;
    }
    for (size_t i = 0; i < parties->all.count; i++) { /* R2 */
        txf_party *party = &parties->all.items[i];
        txf_error error;
        if (!party->trouble.status && party->session->branch->scan(party->session, &party->prepared, &error))
            party->trouble = error;
        if (party->trouble.status)
            party->decisions.count = party->prepared.count = 0;
    }
}

txf_party *txf_parties_decider_of(const txf_parties *parties, const char *gid) {
    for (size_t i = 0; i < parties->all.count; i++) {
        txf_party *party = &parties->all.items[i];
        if (txf_party_db(party) && txf_gid_names(gid, party->session->site))
            return party;
    }
    return NULL;
}

static void keep_error(pass *self, const txf_error *error) {
    if (self->error->status == TXF_OK)
        *self->error = *error;
}

static void remember(pass *self, txf_map *gids, const char *gid) {
    txf_map_put(gids, txf_arena_copy(&self->arena, txf_bytes_of(gid)), self);
}

static void remember_all(pass *self) {
    for (size_t i = 0; i < self->parties->all.count; i++) {
        const txf_party *party = &self->parties->all.items[i];
        for (size_t row = 0; row < party->decisions.count; row++)
            remember(self, &self->earlier, txf_cell(&party->decisions, row, TXF_DECISION_GID).data);
        for (size_t j = 0; j < party->prepared.count; j++)
            if (txf_parties_decider_of(self->parties, party->prepared.items[j].gid))
                remember(self, &self->earlier, party->prepared.items[j].gid);
    }
}

const char *txf_party_decision_for(const txf_party *decider, const char *gid) {
    for (size_t row = 0; row < decider->decisions.count; row++)
        if (txf_bytes_is(txf_cell(&decider->decisions, row, TXF_DECISION_GID), gid))
            return txf_cell(&decider->decisions, row, TXF_DECISION_FLOW).data;
    return NULL;
}

/* A long wait has the database's driver end a silent owner, and a slow one is silent too. */
static txf_time patience_for(pass *self, const char *gid) {
    bool is_old = llabs(txf_wall_milliseconds() - txf_gid_time(gid)) * TXF_MILLISECOND > OLD_AGE;
    if (self->flow || !is_old || self->has_waited)
        return SHORT_PATIENCE;
    self->has_waited = true;
    return LONG_PATIENCE;
}

/* Whether it has ended. A claim needs only its own flow's commits, and does the rest if that is quick. */
static bool settle_branch(pass *self, const txf_party *holder, const txf_xid *xid) {
    txf_host *host = holder->resource->host;
    txf_party *decider = txf_parties_decider_of(self->parties, xid->gid); /* R1 */
    if (!decider || !txf_map_get(&self->earlier, txf_bytes_of(xid->gid)))
        return false;
    const char *flow = txf_party_decision_for(decider, xid->gid);
    txf_decision decision = flow ? TXF_DECIDED_COMMIT : TXF_UNDECIDED;
    txf_error error;
    if (!flow && txf_decision_probe(txf_party_db(decider), host, xid->gid, txf_now(host) + patience_for(self, xid->gid),
                                    &decision, &error))
        keep_error(self, &error);
    if (decision == TXF_UNDECIDED)
        return false;
    txf_ending ending = {.commit = decision == TXF_DECIDED_COMMIT, .evict = true};
    if (txf_end_branch(decider->session, holder->resource, holder->session, xid, &ending, &error)) {
        txf_error_prefix(&error, "could not %s transaction %s on \"%s\"", ending.commit ? "commit" : "roll back",
                         xid->gid, holder->resource->name);
        if (!self->flow || (flow && strcmp(flow, self->flow) == 0))
            keep_error(self, &error);
        return false;
    }
    if (!ending.absent && !ending.heuristic)
        txf_log_write(&host->log, TXF_LOG_INFO, holder->resource->name, "%s transaction %s, as \"%s\" decided",
                      ending.commit ? "committed" : "rolled back", xid->gid, decider->resource->name);
    return !ending.absent; /* Only the next scan can confirm that. */
}

static txf_bytes take_until(txf_bytes *text, char separator) {
    const char *end = memchr(text->data, separator, text->size);
    txf_bytes taken = end ? txf_bytes_between(text->data, end) : *text;
    *text = txf_bytes_between(taken.data + taken.size + (end != NULL), text->data + text->size);
    return taken;
}

/* Sets *ended if this branch of a decision, which no scan has shown, is known to have ended. */
static txf_status check_branch(pass *self, const txf_party *decider, const char *gid, txf_bytes branch, bool *ended,
                               txf_error *error) {
    txf_bytes name = take_until(&branch, ':');
    txf_bytes identity = take_until(&branch, ':');
    *ended = false;
    for (size_t i = 0; i < self->parties->all.count; i++)
        if (self->parties->all.items[i].trouble.status &&
            txf_bytes_is(name, self->parties->all.items[i].resource->name))
            return TXF_OK;
    for (size_t i = 0; i < self->parties->all.count && !*ended; i++) {
        const txf_party *party = &self->parties->all.items[i];
        txf_session *session = party->session;
        *ended = !party->trouble.status && txf_bytes_is(identity, session->site); /* R3 */
        txf_ending ending = {.commit = true};
        txf_xid xid = {};
        snprintf(xid.gid, sizeof xid.gid, "%s", gid);
        if (*ended && branch.size && session->branch->audit)
            TXF_RETURN_ON_ERROR(session->branch->audit(session, branch, &ending.heuristic, error));
        TXF_RETURN_ON_ERROR(txf_note_ending(decider->session, party->resource, session, &xid, &ending, error));
    }
    return TXF_OK;
}

static txf_status close_decision(pass *self, const txf_party *decider, size_t row, txf_error *error) {
    txf_bytes gid = txf_cell(&decider->decisions, row, TXF_DECISION_GID);
    bool ended = txf_map_get(&self->earlier, gid) && !txf_map_get(&self->lingering, gid);
    for (txf_bytes branches = txf_cell(&decider->decisions, row, TXF_DECISION_BRANCHES); ended && branches.size;)
        TXF_RETURN_ON_ERROR(check_branch(self, decider, gid.data, take_until(&branches, ' '), &ended, error));
    txf_db *db = txf_party_db(decider);
    return ended ? txf_decision_drop(db, &db->dialect->drop_decision, gid.data, error) : TXF_OK;
}

static void settle_all(pass *self) {
    for (size_t i = 0; i < self->parties->all.count; i++) {
        const txf_party *party = &self->parties->all.items[i];
        if (party->trouble.status)
            keep_error(self, &party->trouble);
        for (size_t j = 0; j < party->prepared.count; j++)
            if (!settle_branch(self, party, &party->prepared.items[j]))
                remember(self, &self->lingering, party->prepared.items[j].gid);
    }
    for (size_t i = 0; i < self->parties->all.count; i++) {
        const txf_party *party = &self->parties->all.items[i];
        txf_error error;
        for (size_t row = 0; row < party->decisions.count; row++)
            if (close_decision(self, party, row, &error))
                keep_error(self, &error);
    }
}

static txf_status recover(txf_parties *parties, const char *flow, txf_error *error) {
    pass self = {parties, flow, .error = error};
    error->status = TXF_OK;
    txf_parties_survey(parties);
    remember_all(&self);
    for (size_t i = 0; i < parties->all.count; i++)
        if (parties->all.items[i].trouble.status)
            keep_error(&self, &parties->all.items[i].trouble);
    if (self.earlier.count) {
        txf_host *host = parties->all.items->resource->host;
        host->sleep(TXF_RECOVERY_GRACE);
        txf_parties_survey(parties);
        settle_all(&self);
    }
    txf_map_free(&self.earlier);
    txf_map_free(&self.lingering);
    txf_arena_free(&self.arena);
    return error->status && error->status != TXF_STOP ? txf_error_reclass(error, TXF_OUTAGE) : error->status;
}

txf_status txf_recover(txf_parties *parties, txf_error *error) {
    return recover(parties, NULL, error);
}

txf_status txf_recover_for_claim(txf_txn *txn, txf_error *error) {
    txf_parties parties = {};
    *TXF_APPEND(parties.all) = (txf_party){txn->plan->decider, txn->decider};
    for (size_t i = 0; i < txn->plan->branch_count; i++)
        *TXF_APPEND(parties.all) = (txf_party){txn->plan->parts[i].decider, txn->parts[i].decider};
    txf_status status = recover(&parties, txn->plan->flow, error);
    txf_parties_free(&parties);
    return status;
}
