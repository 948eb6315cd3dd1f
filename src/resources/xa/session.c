/* A resource manager's branch of one transaction. The program does the work, on the thread that has enlisted. */
#include "resources/xa/session.h"

#include <inttypes.h>

#include "base/map.h"
#include "resources/xa/thread.h"
#include "txn/two_phase.h"

typedef struct session {
    txf_session base;
    txf_resource *resource;
    txf_xid xid;
    txf_xa_association *association; /* While the program may work. */
    bool idle;                       /* Its work has ended, and it is neither prepared nor rolled back. */
    txf_time prepared_at;            /* No branch of the transaction was before this. */
    int savepoints;                  /* Set since it enlisted. */
} session;

static txf_status claim(txf_session *base, txf_input *, txf_error *error) {
    return txf_xa_open_here(((session *)base)->resource, error);
}

/* Only a commit can have an unknown outcome. */
static txf_status fail_early(const session *self, const char *call, int result, txf_error *error) {
    txf_status status = txf_xa_fail(self->resource, call, result, error);
    return status == TXF_UNKNOWN ? txf_error_reclass(error, TXF_OUTAGE) : status;
}

static txf_status refuse_thread(const session *self, txf_error *error) {
    return txf_fail_coded(error, TXF_INVALID, TXF_MISUSE,
                          "a transaction that uses \"%s\" must stay on the thread that began it", self->resource->name);
}

static txf_status enlist(txf_session *base, txf_txn *txn, txf_error *error) {
    session *self = (session *)base;
    if (self->association)
        return TXF_OK;
    txf_xa_thread *thread;
    TXF_RETURN_ON_ERROR(txf_xa_thread_of(&thread, self->resource, error));
    self->xid = txn->plan->is_branch ? txn->xid : (txf_xid){.qualifier = "0"};
    if (!txn->plan->is_branch)
        txf_gid_make(self->xid.gid, "000000000000000000000000", self->resource->host);
    txf_xa_id id = txf_xa_id_of(&self->xid);
    int result = txf_xa_associate(&self->association, thread, &id);
    return result ? fail_early(self, "xa_start", result, error) : TXF_OK;
}

static txf_status end_work(session *self, long flags, txf_error *error) {
    txf_xa_association *association = self->association;
    txf_xa_thread *thread = txf_xa_find_thread(self->resource);
    self->association = NULL;
    if (!association)
        return TXF_OK;
    if (!txf_xa_is_here(association, thread)) {
        txf_xa_abandon(association);
        return refuse_thread(self, error);
    }
    self->idle = txf_xa_has_begun(association);
    int result = txf_xa_dissociate(association, thread, flags);
    return result ? fail_early(self, "xa_end", result, error) : TXF_OK;
}

static void rollback(txf_session *base) {
    session *self = (session *)base;
    txf_error ignored; /* A manager rolls back what is not prepared, when it closes if not before. */
    end_work(self, TMFAIL, &ignored);
    txf_xa_thread *thread = txf_xa_find_thread(self->resource);
    txf_xa_id id = txf_xa_id_of(&self->xid);
    if (self->idle)
        txf_xa_call(thread, thread->entries->rollback, &id, TMNOFLAGS);
    if (thread)
        txf_xa_resume(thread);
    self->idle = false;
    self->savepoints = 0;
}

static txf_status forget(txf_session *base, const txf_xid *xid, txf_error *error) {
    txf_resource *resource = ((session *)base)->resource;
    txf_xa_thread *thread;
    TXF_RETURN_ON_ERROR(txf_xa_thread_of(&thread, resource, error));
    txf_xa_id id = txf_xa_id_of(xid);
    int result = txf_xa_call(thread, thread->entries->forget, &id, TMNOFLAGS);
    return result == XA_OK || result == XAER_NOTA ? TXF_OK : txf_xa_fail(resource, "xa_forget", result, error);
}

static txf_status commit(txf_session *base, txf_txn *txn, txf_error *error) {
    session *self = (session *)base;
    TXF_RETURN_ON_ERROR(end_work(self, TMSUCCESS, error));
    txf_xa_thread *thread = txf_xa_find_thread(self->resource);
    txf_xa_id id = txf_xa_id_of(&self->xid);
    int result = self->idle ? txf_xa_call(thread, thread->entries->commit, &id, TMONEPHASE) : XA_OK;
    self->idle = result == XAER_PROTO || result == XAER_INVAL || result == XAER_ASYNC || result == XA_RETRY;
    txf_ending ending = {.commit = true, .heuristic = txf_xa_heuristic(result), .remembered = true};
    if (ending.heuristic) {
        txf_session *decider = txn->plan->is_branch ? txn->whole->decider : NULL;
        if (decider) /* It has only read. */
            decider->ops->rollback(decider);
        txf_note_ending(decider, self->resource, base, &self->xid, &ending, error); /* Or else recovery does. */
    }
    rollback(base);
    if (result == XA_OK || result == XA_HEURCOM)
        return TXF_OK;
    txf_status status = txf_xa_fail(self->resource, "xa_commit", result, error);
    return result == XAER_RMFAIL || !error->code[0] ? txf_error_reclass(error, TXF_UNKNOWN) : status;
}

/* XA has no savepoints, so only a whole branch can be taken back. */
static txf_status savepoint(txf_session *base, txf_txn *txn, txf_savepoint what, txf_error *error) {
    session *self = (session *)base;
    bool has_work = self->association && txf_xa_has_begun(self->association);
    if (what == TXF_SAVEPOINT_SET) {
        self->savepoints += self->association != NULL;
        return TXF_OK;
    }
    if (self->savepoints == 0) {
        if (what == TXF_SAVEPOINT_UNDO)
            rollback(base);
        return TXF_OK;
    }
    self->savepoints--;
    if (what == TXF_SAVEPOINT_KEEP || !has_work)
        return TXF_OK;
    txn->doomed = true;
    return txf_fail_coded(error, TXF_FAILED, "no-savepoint",
                          "cannot take back a part of the work on \"%s\": XA has no savepoints", self->resource->name);
}

static txf_status vote(txf_session *base, txf_txn *, txf_vote *out, txf_error *error) {
    session *self = (session *)base;
    TXF_RETURN_ON_ERROR(end_work(self, TMSUCCESS, error));
    *out = (txf_vote){.wrote = self->idle};
    return TXF_OK;
}

static txf_status prepare(txf_session *base, txf_txn *txn, txf_vote *out, txf_error *error) {
    session *self = (session *)base;
    txf_xa_thread *thread = txf_xa_find_thread(self->resource);
    txf_xa_id id = txf_xa_id_of(&self->xid);
    self->prepared_at = txn->whole->decided_at;
    int result = txf_xa_call(thread, thread->entries->prepare, &id, TMNOFLAGS);
    out->wrote = result == XA_OK;
    if (result == XA_OK || result == XA_RDONLY || txf_xa_rolled_back(result))
        self->idle = false;
    return result == XA_OK || result == XA_RDONLY ? TXF_OK : fail_early(self, "xa_prepare", result, error);
}

static txf_status scan(txf_session *base, txf_xids *prepared, txf_error *error) {
    session *self = (session *)base;
    txf_xa_thread *thread;
    TXF_RETURN_ON_ERROR(txf_xa_thread_of(&thread, self->resource, error));
    int result = txf_xa_scan(thread, prepared);
    return result ? fail_early(self, "xa_recover", result, error) : TXF_OK;
}

static bool is_surely_gone(session *self, const txf_xid *xid) {
    txf_xids prepared = {};
    txf_error ignored;
    bool gone = scan(&self->base, &prepared, &ignored) == TXF_OK;
    for (size_t i = 0; i < prepared.count; i++)
        gone &=
            strcmp(prepared.items[i].gid, xid->gid) != 0 || strcmp(prepared.items[i].qualifier, xid->qualifier) != 0;
    free(prepared.items);
    return gone;
}

static txf_status finish(txf_session *base, const txf_xid *xid, txf_ending *ending, txf_error *error) {
    session *self = (session *)base;
    txf_xa_thread *thread;
    TXF_RETURN_ON_ERROR(txf_xa_thread_of(&thread, self->resource, error));
    txf_xa_id id = txf_xa_id_of(xid);
    txf_xa_manager *manager = self->resource->shared;
    (ending->evict ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&manager->ending);
    int result =
        txf_xa_call(thread, ending->commit ? thread->entries->commit : thread->entries->rollback, &id, TMNOFLAGS);
    pthread_rwlock_unlock(&manager->ending);
    bool before_any_recovery =
        strcmp(xid->gid, self->xid.gid) == 0 && txf_now(self->resource->host) < self->prepared_at + TXF_RECOVERY_GRACE;
    ending->heuristic = txf_xa_heuristic(result);
    ending->remembered = ending->heuristic;
    if (result == XA_OK || ending->heuristic || (!ending->commit && txf_xa_rolled_back(result)))
        return TXF_OK;
    if (ending->commit && txf_xa_rolled_back(result)) {
        ending->heuristic = "rolled back";
        return TXF_OK;
    }
    if ((result != XAER_NOTA && result != XAER_RMERR) || !is_surely_gone(self, xid)) {
        txf_xa_fail(self->resource, ending->commit ? "xa_commit" : "xa_rollback", result, error);
        return txf_error_reclass(error, TXF_OUTAGE);
    }
    ending->absent = result == XAER_NOTA;
    if (ending->commit)
        ending->heuristic = !ending->absent ? "rolled back" : before_any_recovery ? "unknown" : NULL;
    return TXF_OK;
}

static void close_session(txf_session *base) {
    free(base);
}

txf_session *txf_xa_open_session(txf_resource *resource, const txf_plan *) {
    static const txf_session_ops ops = {
        .prepare = txf_session_agree,
        .shrink = txf_session_do_nothing,
        .close = close_session,
        .claim = claim,
        .commit = commit,
        .rollback = rollback,
        .savepoint = savepoint,
        .enlist = enlist,
    };
    static const txf_branch_ops branch = {
        .vote = vote, .prepare = prepare, .scan = scan, .finish = finish, .forget = forget};
    const txf_xa_config *config = resource->config;
    session *self = txf_alloc(sizeof *self);
    *self = (session){.base = {&ops, &branch}, .resource = resource};
    /* A manager has no id to ask for. Only a few bits of the open string are kept, since it may hold a password. */
    snprintf(self->base.site, sizeof self->base.site, "xa-%016" PRIx64 "-%04" PRIx64,
             txf_hash(txf_bytes_of(resource->name)), txf_hash(txf_bytes_of(config->open)) & 0xffff);
    return &self->base;
}
