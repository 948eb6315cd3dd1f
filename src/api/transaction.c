/* Begins and ends scopes, as their propagation says. */
#include "api/scope.h"

#include "api/convoy.h"

enum { HANDLES_IN_WAITING = 64 };

/* A scope that txf_begin() has made. */
typedef struct txf_begun {
    txf_transaction scope;
    struct txf_begun *next;
    txf_uses uses;
    txf_arena memory; /* Results that no open transaction holds. */
    txf_mark mark;
    bool was_eager;
} txf_begun;

static txf_begun *take_handle(txf_pool *pool) {
    pthread_mutex_lock(&pool->mutex);
    txf_begun *handle = pool->oldest_handle;
    if (pool->handle_count > HANDLES_IN_WAITING) {
        pool->oldest_handle = handle->next;
        pool->handle_count--;
    } else {
        handle = txf_arena_zeroed(&pool->arena, sizeof *handle);
    }
    pool->open_handles++;
    pthread_mutex_unlock(&pool->mutex);
    return handle;
}

/* The app may be gone afterwards. */
static void return_handle(txf_app *app, txf_begun *handle) {
    txf_pool *pool = app->pool;
    handle->scope.kind = TXF_SCOPE_ENDED;
    txf_arena_free(&handle->memory);
    pthread_mutex_lock(&pool->mutex);
    *(pool->handle_count++ ? &pool->newest_handle->next : &pool->oldest_handle) = handle;
    pool->newest_handle = handle;
    bool is_last = --pool->open_handles == 0 && pool->abandoned;
    pthread_mutex_unlock(&pool->mutex);
    if (is_last)
        txf_app_free(app);
}

txf_arena *txf_scope_memory(txf_transaction *scope) {
    return scope->txn ? &scope->txn->arena : &((txf_begun *)scope->unit)->memory;
}

static txf_status refuse(txf_error *error, const char *why) {
    return txf_fail_coded(error, TXF_INVALID, TXF_MISUSE, "%s", why);
}

static txf_status choose_kind(txf_propagation propagation, bool inside, txf_scope_kind *out, txf_error *error) {
    static const txf_scope_kind kinds[][2] = {
        [TXF_REQUIRED] = {TXF_SCOPE_OWNER, TXF_SCOPE_JOINED},   [TXF_REQUIRES_NEW] = {TXF_SCOPE_OWNER, TXF_SCOPE_OWNER},
        [TXF_NESTED] = {TXF_SCOPE_OWNER, TXF_SCOPE_NESTED},     [TXF_SUPPORTS] = {TXF_SCOPE_BARE, TXF_SCOPE_JOINED},
        [TXF_NOT_SUPPORTED] = {TXF_SCOPE_BARE, TXF_SCOPE_BARE}, [TXF_MANDATORY] = {TXF_SCOPE_ENDED, TXF_SCOPE_JOINED},
        [TXF_NEVER_INSIDE] = {TXF_SCOPE_BARE, TXF_SCOPE_ENDED},
    };
    if ((size_t)propagation >= TXF_COUNT(kinds))
        return refuse(error, "the propagation is none of txf_propagation's");
    *out = kinds[propagation][inside];
    if (*out)
        return TXF_OK;
    return refuse(error,
                  inside ? "this scope must not be inside a transaction" : "this scope must be inside a transaction");
}

static txf_status check_subset(const txf_uses *wanted, const txf_uses *outer, txf_error *error) {
    for (size_t i = 0; i < wanted->count; i++) {
        if (!txf_uses_has(outer, wanted->items[i])) {
            txf_error_set(error, TXF_INVALID, TXF_MISUSE, "cannot join a transaction that does not use \"%s\"",
                          wanted->items[i]->name);
            return txf_error_hint(error, "Add it to the outer's resources, or begin with TXF_REQUIRES_NEW.");
        }
    }
    return TXF_OK;
}

static txf_status open_own(txf_begun *handle, const txf_transaction_options *options, txf_error *error) {
    txf_transaction *scope = &handle->scope;
    txf_time timeout = TXF_MIN(options->timeout_ms, INT32_MAX - 1000) * TXF_MILLISECOND;
    txf_time deadline = timeout ? txf_now(&scope->app->file.host) + timeout : TXF_NEVER;
    txf_pooled *pooled;
    TXF_RETURN_ON_ERROR(txf_pool_take(scope->app, &handle->uses, options->ordered, timeout, &pooled, error));
    txf_txn *txn = scope->txn = &pooled->txn;
    txn->outer = NULL;
    for (const txf_transaction *outer = scope->outer; outer && !txn->outer; outer = outer->outer)
        txn->outer = outer->txn;
    txn->deadline = deadline;
    /* The first needs each statement limited, and the second all errors known before the first commit. */
    txn->eager = options->timeout_ms || options->ordered || txf_plan_can_tear(txn->plan);
    txf_status status = txf_scope_enlist(scope, error);
    if (status != TXF_OK) {
        txf_txn_end(txn, status, error);
        txf_pool_return(scope->app, pooled);
    }
    return status;
}

static txf_status open_inside(txf_begun *handle, txf_error *error) {
    txf_transaction *scope = &handle->scope;
    txf_transaction *outer = scope->outer;
    txf_txn *txn = scope->txn = outer->txn;
    scope->uses = outer->uses;
    scope->frame = outer->frame;
    scope->has_batch = outer->has_batch;
    scope->may_rerun = outer->may_rerun;
    if (scope->kind == TXF_SCOPE_JOINED) {
        scope->unit = outer->unit;
        return TXF_OK;
    }
    TXF_RETURN_ON_ERROR(txf_scope_keep(outer, txf_txn_mark(txn, &handle->mark, error), error));
    handle->was_eager = txn->eager;
    txn->eager = true;
    return TXF_OK;
}

static txf_status open_scope(txf_begun *handle, const txf_transaction_options *options, txf_error *error) {
    txf_transaction *scope = &handle->scope;
    const txf_transaction *outer = scope->outer;
    if (options->timeout_ms < 0)
        return refuse(error, "the timeout is negative");
    TXF_RETURN_ON_ERROR(choose_kind(options->propagation, outer && outer->txn, &scope->kind, error));
    bool inside = outer && (scope->kind == TXF_SCOPE_JOINED || scope->kind == TXF_SCOPE_NESTED);
    if ((!inside || options->uses) && txf_find_uses(&scope->app->file, options->uses, &handle->uses, error))
        return refuse(error, error->message);
    if (inside && options->uses)
        TXF_RETURN_ON_ERROR(check_subset(&handle->uses, outer->uses, error));
    if (inside)
        return open_inside(handle, error);
    if (outer && outer->may_rerun) {
        refuse(error, "this would commit by itself, and the handler may run again for another event's fault");
        return txf_error_hint(error, "Add irreversible: true to its step.");
    }
    return scope->kind == TXF_SCOPE_OWNER ? open_own(handle, options, error) : TXF_OK;
}

static txf_status report(const txf_app *app, txf_status status, const txf_error *cause, txf_error *error) {
    if (status != TXF_OK && error) {
        *error = *cause;
        error->status = status;
        txf_log_redact_error(app ? &app->file.host.log : &(txf_log){0}, error);
    }
    return status;
}

txf_status txf_begin(txf_transaction **out, txf_app *app, txf_transaction *outer,
                     const txf_transaction_options *options, txf_error *error) {
    txf_error cause;
    if (out)
        *out = NULL;
    if (!out || !app || (outer && (!outer->kind || outer->app != app)))
        return report(
            NULL, refuse(&cause, "txf_begin needs `out`, an app, and an outer transaction that is open in it, or none"),
            &cause, error);
    options = options ? options : &(txf_transaction_options){0};
    /* What commits by itself may be the very record of the outer's failure. */
    bool independent = options->propagation == TXF_REQUIRES_NEW || options->propagation == TXF_NOT_SUPPORTED;
    if (outer && txf_scope_enter(outer) && (!independent || outer->inner))
        return report(app, outer->unit->error.status, &outer->unit->error, error);
    txf_begun *handle = take_handle(app->pool);
    txf_scope_init(&handle->scope, TXF_SCOPE_ENDED, app, NULL, &handle->uses);
    handle->scope.outer = outer;
    txf_status status = open_scope(handle, options, &cause);
    if (status == TXF_OK) {
        *out = &handle->scope;
        if (outer)
            outer->inner = *out;
        return TXF_OK;
    }
    if (strcmp(cause.code, TXF_MISUSE) == 0)
        txf_scope_keep(outer, status, &cause);
    report(app, status, &cause, error);
    return_handle(app, handle);
    return status;
}

static txf_status commit_or_undo(txf_transaction *scope) {
    bool commits = scope->error.status == TXF_OK;
    txf_convoy *convoy = ((txf_pooled *)scope->txn)->recipe->convoy;
    txf_status outcome = convoy && commits ? txf_convoy_commit(convoy, scope->txn, &scope->error)
                                           : txf_txn_end(scope->txn, scope->error.status, &scope->error);
    if (outcome != TXF_OK && strcmp(scope->error.code, TXF_PARTIAL_COMMIT) == 0)
        return TXF_PARTIAL;
    return commits && outcome == TXF_FAILED && txf_scope_is_overdue(scope) ? txf_fail_timeout(&scope->error) : outcome;
}

/* The hooks run once it is back in the pool, so that they can begin another. They may still read its results. */
static txf_status end_own(txf_transaction *scope, bool commits) {
    txf_txn *txn = scope->txn;
    txf_status status = scope->error.status;
    if (status == TXF_OK && !commits)
        txf_error_set(&scope->error, TXF_FAILED, "", "rolled back");
    size_t count = txn->hooks.count;
    const txf_hook *hooks = count ? txf_arena_clone(&txn->arena, txn->hooks.items, count * sizeof *hooks) : NULL;
    txn->hooks.count = 0;
    txf_status outcome = commit_or_undo(scope);
    if (count) {
        ((txf_begun *)scope)->memory = txn->arena;
        txn->arena = (txf_arena){0};
    }
    txf_pool_return(scope->app, (txf_pooled *)txn);
    scope->kind = TXF_SCOPE_ENDED;
    for (size_t i = 0; i < count; i++)
        hooks[i].run(outcome, hooks[i].argument);
    return commits ? outcome : status;
}

static void hand_duties_out(txf_transaction *scope) {
    txf_duty **last = &scope->duties;
    while (*last)
        last = &(*last)->next;
    *last = scope->outer->unit->duties;
    scope->outer->unit->duties = scope->duties;
}

static txf_status end_nested(txf_begun *handle, bool commits) {
    txf_transaction *scope = &handle->scope;
    txf_txn *txn = scope->txn;
    txf_error error;
    txf_status status = scope->error.status;
    if (commits && status == TXF_OK)
        status = txf_scope_keep(scope, txf_txn_flush(txn, &error), &error);
    txn->eager = handle->was_eager;
    if (status != TXF_OK && (!txf_txn_can_catch(txn, status) || strcmp(scope->error.code, TXF_MISUSE) == 0))
        return txf_scope_keep(scope->outer, status, &scope->error);
    bool keeps = commits && status == TXF_OK;
    if (keeps)
        hand_duties_out(scope);
    /* Its hooks may run now, and can use neither scope. */
    scope->kind = TXF_SCOPE_ENDED;
    scope->in_callback = true;
    scope->outer->inner = scope;
    txf_status returned = txf_txn_return_to(txn, &handle->mark, !keeps, &error);
    scope->outer->inner = NULL;
    if (returned == TXF_OK)
        return status;
    scope->error = error;
    return txf_scope_keep(scope->outer, error.status, &error);
}

static txf_status end_joined(txf_transaction *scope, bool commits) {
    txf_status status = scope->unit->error.status;
    if (!commits)
        txf_raise(scope, TXF_FAILED, "rollback-only", "a scope that had joined the transaction was rolled back");
    return status;
}

static txf_status end(txf_transaction *scope, bool commits, txf_error *error) {
    txf_app *app = scope->app;
    txf_scope_wind_up(scope, commits && !scope->rollback_only);
    commits &= !scope->rollback_only;
    if (scope->outer)
        scope->outer->inner = NULL;
    txf_status status = scope->kind == TXF_SCOPE_OWNER    ? end_own(scope, commits)
                        : scope->kind == TXF_SCOPE_NESTED ? end_nested((txf_begun *)scope, commits)
                        : scope->kind == TXF_SCOPE_JOINED ? end_joined(scope, commits)
                                                          : scope->error.status;
    report(app, status, &scope->unit->error, error);
    return_handle(app, (txf_begun *)scope);
    return status;
}

static bool awaits_callback(const txf_transaction *scope) {
    while (scope && !scope->in_callback)
        scope = scope->inner;
    return scope;
}

static txf_status check_endable(txf_transaction *scope, txf_error *error) {
    txf_error cause;
    if (scope && scope->kind && !awaits_callback(scope))
        return TXF_OK;
    refuse(&cause, scope && scope->kind ? "a function that runs in a transaction must not end it"
                   : scope              ? "the transaction has ended already"
                                        : "the transaction is NULL");
    txf_scope_keep(scope, TXF_INVALID, &cause);
    report(NULL, TXF_INVALID, &cause, error);
    return TXF_INVALID;
}

txf_status txf_commit(txf_transaction *transaction, txf_error *error) {
    TXF_RETURN_ON_ERROR(check_endable(transaction, error));
    return end(transaction, true, error);
}

txf_status txf_rollback(txf_transaction *transaction) {
    TXF_RETURN_ON_ERROR(check_endable(transaction, NULL));
    end(transaction, false, NULL);
    return TXF_OK;
}

static txf_status run_and_end(txf_transaction *scope, txf_work *work, void *argument, txf_error *error) {
    scope->in_callback = true;
    txf_scope_take_result(scope, work ? work(scope, argument) : txf_scope_refuse(scope, "the work is NULL"));
    return end(scope, true, error);
}

txf_status txf_transact(txf_app *app, txf_transaction *outer, const txf_transaction_options *options, txf_work *work,
                        void *argument, txf_error *error) {
    for (int reruns = options ? options->reruns : 0;; reruns--) {
        txf_transaction *scope;
        txf_status status = txf_begin(&scope, app, outer, options, error);
        if (!scope)
            return status;
        bool is_own = scope->kind == TXF_SCOPE_OWNER;
        status = run_and_end(scope, work, argument, error);
        if (status != TXF_RERUN || reruns <= 0 || !is_own)
            return status;
    }
}

txf_status txf_scope_try(txf_transaction *outer, bool eager, txf_work *work, void *argument, txf_error *error) {
    txf_transaction *scope;
    txf_status status = txf_begin(&scope, outer->app, outer, &(txf_transaction_options){TXF_NESTED}, error);
    if (!scope)
        return status;
    outer->txn->eager = eager || ((txf_begun *)scope)->was_eager;
    return run_and_end(scope, work, argument, error);
}
