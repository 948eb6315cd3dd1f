/* The errors of a scope, and its hooks. */
#include "api/scope.h"

#include <stdarg.h>

void txf_scope_init(txf_transaction *scope, txf_scope_kind kind, txf_app *app, txf_txn *txn, const txf_uses *uses) {
    memset(scope, 0, offsetof(txf_transaction, error));
    scope->kind = kind;
    scope->app = app;
    scope->txn = txn;
    scope->uses = uses;
    scope->unit = scope;
    scope->error.status = TXF_OK;
}

bool txf_scope_is_overdue(const txf_transaction *scope) {
    return scope->txn && scope->txn->deadline != TXF_NEVER && txf_now(&scope->app->file.host) > scope->txn->deadline;
}

txf_status txf_scope_keep(txf_transaction *scope, txf_status status, const txf_error *error) {
    if (!scope || !scope->kind)
        return status;
    txf_error *stuck = &scope->unit->error;
    if (status == TXF_OK || stuck->status != TXF_OK)
        return stuck->status;
    if (txf_scope_is_overdue(scope)) /* Whatever the database made of it. */
        return txf_fail_timeout(stuck);
    *stuck = *error;
    if (stuck->culprit == TXF_NO_CULPRIT && scope->txn && !stuck->place[0]) /* SQL that has waited may be anyone's. */
        stuck->culprit = scope->txn->message;
    return txf_error_reclass(stuck, status);
}

static txf_status stick(txf_transaction *scope, txf_status status, const char *code, const char *format,
                        va_list arguments) {
    txf_error error;
    txf_error_set(&error, status, code ? code : "", "no reason was given");
    if (format)
        vsnprintf(error.message, sizeof error.message, format, arguments);
    return txf_scope_keep(scope, status, &error);
}

txf_status txf_scope_refuse(txf_transaction *scope, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    txf_status status = stick(scope, TXF_INVALID, TXF_MISUSE, format, arguments);
    va_end(arguments);
    return status;
}

/* The other statuses speak of txflow's own commit, which has not happened. */
static txf_status as_failure(txf_status status) {
    switch (status) {
    case TXF_INVALID:
    case TXF_BLOCKED:
    case TXF_RERUN:
    case TXF_STOP:
        return status;
    case TXF_OUTAGE:
        return TXF_BLOCKED;
    default:
        return TXF_FAILED;
    }
}

txf_status txf_raise(txf_transaction *transaction, txf_status status, const char *code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    status = stick(transaction, as_failure(status), code, format, arguments);
    va_end(arguments);
    return status;
}

txf_status txf_scope_take_result(txf_transaction *scope, txf_status result) {
    return result ? txf_raise(scope, result, NULL, "the program's function returned %d", (int)result)
                  : scope->unit->error.status;
}

const txf_error *txf_transaction_error(const txf_transaction *transaction) {
    return transaction && transaction->kind && transaction->unit->error.status ? &transaction->unit->error : NULL;
}

bool txf_is_transactional(const txf_transaction *transaction) {
    return transaction && transaction->kind && transaction->txn;
}

txf_status txf_scope_check(txf_transaction *scope) {
    if (!scope || !scope->kind)
        return TXF_INVALID;
    if (scope->inner) /* S2 */
        return txf_scope_refuse(scope, "a transaction was used while one that was begun inside it was open");
    txf_error error;
    txf_status status = scope->txn ? txf_txn_check_loans(scope->txn, NULL, &error) : TXF_OK;
    if (status == TXF_OK && txf_scope_is_overdue(scope))
        status = txf_fail_timeout(&error);
    return txf_scope_keep(scope, status, &error);
}

txf_status txf_scope_enlist(txf_transaction *scope, txf_error *error) {
    for (size_t i = 0; i < scope->uses->count; i++)
        TXF_RETURN_ON_ERROR(txf_txn_enlist(scope->txn, scope->uses->items[i], error));
    return TXF_OK;
}

txf_status txf_set_rollback_only(txf_transaction *transaction) {
    TXF_RETURN_ON_ERROR(txf_scope_enter(transaction));
    if (!transaction->txn)
        return txf_scope_refuse(transaction, "there is no transaction to roll back");
    transaction->rollback_only = true;
    return TXF_OK;
}

static txf_status expect_hook(txf_transaction *scope, bool given) {
    TXF_RETURN_ON_ERROR(txf_scope_enter(scope));
    return given && scope->txn ? TXF_OK : txf_scope_refuse(scope, "a hook needs a function and a transaction");
}

txf_status txf_before_commit(txf_transaction *transaction, txf_work *work, void *argument) {
    TXF_RETURN_ON_ERROR(expect_hook(transaction, work));
    txf_transaction *unit = transaction->unit;
    unit->duties = txf_arena_clone(&unit->txn->arena, &(txf_duty){unit->duties, work, argument}, sizeof(txf_duty));
    return TXF_OK;
}

txf_status txf_after_completion(txf_transaction *transaction, txf_completion *completion, void *argument) {
    txf_status status = expect_hook(transaction, completion);
    if (status == TXF_OK)
        *TXF_APPEND(transaction->txn->hooks) = (txf_hook){completion, argument};
    else if (completion)
        completion(status, argument);
    return status;
}

void txf_keep_alive(txf_transaction *transaction) {
    if (txf_is_transactional(transaction))
        txf_txn_keep_alive(transaction->txn);
}

static void close_inner(txf_transaction *scope) {
    if (!scope->inner)
        return;
    txf_scope_refuse(scope, "a transaction ended while one that was begun inside it was open");
    txf_rollback(scope->inner);
}

void txf_scope_do_duties(txf_transaction *scope) {
    scope->in_callback = true;
    while (scope->duties && !scope->rollback_only && txf_scope_enter(scope) == TXF_OK) {
        txf_duty *first = NULL;
        for (txf_duty *duty; (duty = scope->duties);) {
            scope->duties = duty->next;
            duty->next = first;
            first = duty;
        }
        for (; first && txf_scope_enter(scope) == TXF_OK; first = first->next)
            txf_scope_take_result(scope, first->work(scope, first->argument));
    }
}

txf_status txf_scope_wind_up(txf_transaction *scope, bool commits) {
    close_inner(scope);
    if (commits && scope->duties && scope->kind != TXF_SCOPE_NESTED) {
        txf_scope_do_duties(scope);
        close_inner(scope);
    }
    if (scope->txn && (scope->txn->borrower || scope->txn->plan->part_count)) {
        txf_error error;
        txf_scope_keep(scope, txf_txn_check_loans(scope->txn, scope, &error), &error);
    }
    return txf_scope_enter(scope);
}

txf_resource *txf_scope_resource(txf_transaction *scope, const char *name, txf_need need) {
    txf_resource *only[TXF_LOCAL] = {0};
    size_t count[TXF_LOCAL] = {0};
    for (size_t i = 0; i < scope->uses->count; i++) {
        txf_resource *resource = scope->uses->items[i];
        if (!name || strcmp(name, resource->name) == 0) {
            only[resource->type->role] = resource;
            count[resource->type->role]++;
        }
    }
    txf_role role = need == TXF_NEED_QUEUES && count[TXF_BROKER] ? TXF_BROKER : TXF_DATABASE;
    /* A record meant for the file's broker must not go to a queue table. */
    for (size_t i = 0; !name && need == TXF_NEED_QUEUES && role == TXF_DATABASE && i < scope->app->file.resources.count;
         i++)
        role = scope->app->file.resources.items[i]->type->role == TXF_BROKER ? TXF_BROKER : role;
    if (count[role] == 1)
        return only[role];
    const char *kind = role == TXF_BROKER ? "broker" : need == TXF_NEED_QUEUES ? "broker or database" : "database";
    if (name)
        txf_scope_refuse(scope, "the transaction uses no %s named \"%s\"", kind, name);
    else
        txf_scope_refuse(
            scope, count[role] ? "the transaction uses more than one %s, so name one" : "the transaction uses no %s",
            kind);
    return NULL;
}

static bool is_within(txf_bytes part, txf_bytes whole) {
    return (uintptr_t)part.data >= (uintptr_t)whole.data &&
           (uintptr_t)part.data + part.size <= (uintptr_t)whole.data + whole.size;
}

txf_bytes txf_scope_hold(const txf_transaction *scope, txf_bytes bytes) {
    const txf_frame *frame = scope->frame;
    if (!bytes.data)
        return TXF_NULL_BYTES;
    return frame && (is_within(bytes, frame->raw) || is_within(bytes, frame->key))
               ? bytes
               : txf_arena_copy(&scope->txn->arena, bytes);
}
