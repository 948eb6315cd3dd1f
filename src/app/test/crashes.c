/* Counts the steps of every commit, and kills the process at the chosen one. */
#include "app/test/trial.h"

#include <signal.h>

/* A resource or a session points to the first member, and so finds the rest. */
typedef struct rigged_type {
    txf_resource_type type;
    txf_session *(*open_session)(txf_resource *resource, const txf_plan *plan);
} rigged_type;

typedef struct rigged_session {
    txf_session_ops ops;
    txf_branch_ops branch;
    const txf_session_ops *real;
    const txf_branch_ops *real_branch;
    const txf_resource *resource;
    const char *flow;
} rigged_session;

static void step(const txf_resource *resource, const char *flow, const char *moment) {
    txf_trial *trial = txf_stage_of(resource->host)->trial;
    if (trial->inputs_given + trial->request_open == 0 || ++trial->steps != trial->crash_at)
        return;
    snprintf(trial->crash, sizeof trial->crash, "%s on \"%s\", in flow \"%s\"", moment, resource->name, flow);
    raise(SIGKILL);
}

static const rigged_session *rigging_of(const txf_session *session) {
    return (const rigged_session *)session->ops;
}

static txf_status step_after(txf_status status, const rigged_session *self, const char *moment) {
    if (status == TXF_OK)
        step(self->resource, self->flow, moment);
    return status;
}

static txf_status commit(txf_session *session, txf_txn *txn, txf_error *error) {
    const rigged_session *self = rigging_of(session);
    step(self->resource, self->flow, "before a commit");
    return step_after(self->real->commit(session, txn, error), self, "after a commit");
}

static txf_status prepare(txf_session *session, txf_txn *txn, txf_vote *vote, txf_error *error) {
    const rigged_session *self = rigging_of(session);
    step(self->resource, self->flow, "before a prepare");
    return step_after(self->real_branch->prepare(session, txn, vote, error), self, "after a prepare");
}

static txf_status finish(txf_session *session, const txf_xid *xid, txf_ending *ending, txf_error *error) {
    const rigged_session *self = rigging_of(session);
    return step_after(self->real_branch->finish(session, xid, ending, error), self, "after the end of a branch");
}

static txf_session *open_session(txf_resource *resource, const txf_plan *plan) {
    txf_session *session = ((const rigged_type *)resource->type)->open_session(resource, plan);
    rigged_session *self = txf_arena_take(&txf_stage_of(resource->host)->file.arena, sizeof *self);
    *self = (rigged_session){*session->ops, {}, session->ops, session->branch, resource, plan->flow};
    self->ops.commit = commit;
    session->ops = &self->ops;
    if (session->branch) {
        self->branch = *session->branch;
        self->branch.prepare = prepare;
        self->branch.finish = finish;
        session->branch = &self->branch;
    }
    return session;
}

static void rig(txf_resource *resource, txf_arena *arena) {
    const txf_resource_type *real = resource->type;
    rigged_type *self = txf_arena_take(arena, sizeof *self);
    *self = (rigged_type){*real, real->open_session};
    if (real->role != TXF_DATABASE) { /* Nothing of the driver is left. */
        self->open_session = txf_stand_in_session;
        self->type = (txf_resource_type){.name = real->name,
                                         .role = real->role,
                                         .has_queues = real->has_queues,
                                         .deliver = real->deliver ? txf_stand_in_deliver : nullptr};
    }
    self->type.open_session = open_session;
    resource->type = &self->type;
}

void txf_stage_rig(txf_stage *stage) {
    txf_file *file = &stage->file;
    rig(&file->file_sink, &file->arena);
    for (size_t i = 0; i < file->resources.count; i++)
        rig(file->resources.items[i], &file->arena);
}
