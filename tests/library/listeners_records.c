/* Record handlers. An event is {"n": NUMBER, "do": DEED, "until": ATTEMPT}, and its deed is left out from that attempt
 * on. */
#include "listeners.h"

#include <libpq-fe.h>
#include <signal.h>
#include <stdlib.h>

typedef struct job {
    txf_app *app;
    txf_event *event;
} job;

static txf_status store(txf_transaction *transaction, txf_event *event, txf_bytes number) {
    if (!txf_event_setting(event, "only_sends"))
        txf_sql(transaction, NULL, "INSERT INTO t (n) VALUES ($1)", TXF_VALUES(number));
    return txf_send(transaction, &(txf_output){txf_event_setting(event, "out"), event->key, number});
}

/* Stores the event's field `extra`. */
static txf_status store_extra(txf_transaction *transaction, void *argument) {
    const job *self = argument;
    return store(transaction, self->event, txf_get(transaction, self->event, "body.extra"));
}

static txf_status store_extra_and_fail(txf_transaction *transaction, void *argument) {
    store_extra(transaction, argument);
    return TXF_FAILED;
}

static txf_status inside(txf_transaction *outer, job *self, txf_propagation propagation, txf_work *work) {
    return txf_transact(self->app, outer, &(txf_transaction_options){propagation}, work, self, NULL);
}

static txf_status fail(txf_transaction *transaction, void *argument) {
    const job *self = argument;
    return txf_raise(transaction, TXF_FAILED, "boom", "event %ld failed", number_at(self->event, "body.n"));
}

static txf_status fail_in_turns(txf_transaction *transaction, void *argument) {
    const job *self = argument;
    return txf_raise(transaction, TXF_FAILED, self->event->attempt % 2 ? "odd" : "even", "it varies");
}

static txf_status reject(txf_transaction *transaction, void *) {
    return txf_raise(transaction, TXF_INVALID, "nonsense", "it can never pass");
}

static txf_status return_no_status(txf_transaction *, void *) {
    return (txf_status)-1;
}

static txf_status ignore_error(txf_transaction *transaction, void *argument) {
    txf_get(transaction, ((job *)argument)->event, "body.absent");
    return TXF_OK;
}

static txf_status ask_for_rollback(txf_transaction *transaction, void *) {
    return txf_set_rollback_only(transaction);
}

static txf_status fail_before_commit(txf_transaction *transaction, void *) {
    return txf_before_commit(transaction, reject, NULL);
}

static txf_status block(txf_transaction *transaction, void *) {
    return is_mended() ? TXF_OK : txf_raise(transaction, TXF_BLOCKED, "closed", "the shop is closed");
}

static txf_status fail_until_mended(txf_transaction *transaction, void *) {
    return is_mended() ? TXF_OK : txf_raise(transaction, TXF_FAILED, "down", "the partner is down");
}

static txf_status stop(txf_transaction *transaction, void *) {
    return is_mended() ? TXF_OK : txf_raise(transaction, TXF_STOP, "", "the books do not balance");
}

static txf_status freeze(txf_transaction *, void *) {
    if (!is_mended()) {
        report("freezing");
        raise(SIGSTOP);
    }
    return TXF_OK;
}

static txf_status pause_flow(txf_transaction *, void *argument) {
    return txf_app_pause(((job *)argument)->app, getenv("FLOW"));
}

static txf_status commit(txf_transaction *transaction, void *) {
    if (!is_mended())
        txf_commit(transaction, NULL);
    return TXF_OK;
}

static txf_status leave_open(txf_transaction *transaction, void *argument) {
    txf_transaction *inner;
    return is_mended() ? TXF_OK : txf_begin(&inner, ((job *)argument)->app, transaction, NULL, NULL);
}

static txf_status nest(txf_transaction *transaction, void *argument) {
    inside(transaction, argument, TXF_NESTED, store_extra);
    return TXF_OK;
}

static txf_status nest_and_undo(txf_transaction *transaction, void *argument) {
    inside(transaction, argument, TXF_NESTED, store_extra_and_fail);
    return TXF_OK;
}

static txf_status join_and_fail(txf_transaction *transaction, void *argument) {
    inside(transaction, argument, TXF_REQUIRED, store_extra_and_fail);
    return TXF_OK;
}

static txf_status commit_apart_and_fail(txf_transaction *transaction, void *argument) {
    inside(transaction, argument, TXF_REQUIRES_NEW, store_extra);
    return reject(transaction, NULL);
}

/* It sees the row that txf_sql() has just queued, and ignores its own result. */
static txf_status borrow(txf_transaction *transaction, void *argument) {
    txf_event *event = ((job *)argument)->event;
    char sql[128];
    snprintf(sql, sizeof sql, "UPDATE t SET borrowed = %ld WHERE n = %ld", number_at(event, "body.extra"),
             number_at(event, "body.n"));
    PQclear(PQexec(txf_borrow_postgres(transaction, NULL), sql));
    return TXF_OK;
}

static txf_status borrow_and_fail(txf_transaction *transaction, void *argument) {
    borrow(transaction, argument);
    return reject(transaction, NULL);
}

static txf_status write_letter(txf_transaction *transaction, void *argument) {
    txf_event *event = ((job *)argument)->event;
    txf_error cause = {.status = TXF_INVALID, .code = "by-hand", .message = "set aside"};
    return txf_send_dead_letter(transaction, event, txf_event_setting(event, "letters"), &cause);
}

static txf_status write_letter_and_fail(txf_transaction *transaction, void *argument) {
    write_letter(transaction, argument);
    return reject(transaction, NULL);
}

/* A later run must not see it. */
static txf_status rewrite(txf_transaction *transaction, void *argument) {
    return txf_set_json(transaction, ((job *)argument)->event, "body.n", txf_bytes_of("9999"));
}

static const struct {
    const char *name;
    txf_work *work;
} deeds[] = {
    {"fail", fail},
    {"fail-in-turns", fail_in_turns},
    {"reject", reject},
    {"return-no-status", return_no_status},
    {"ignore-error", ignore_error},
    {"ask-for-rollback", ask_for_rollback},
    {"fail-before-commit", fail_before_commit},
    {"rewrite", rewrite},
    {"block", block},
    {"fail-until-mended", fail_until_mended},
    {"stop", stop},
    {"freeze", freeze},
    {"pause", pause_flow},
    {"commit", commit},
    {"leave-open", leave_open},
    {"nest", nest},
    {"nest-and-undo", nest_and_undo},
    {"join-and-fail", join_and_fail},
    {"commit-apart-and-fail", commit_apart_and_fail},
    {"borrow", borrow},
    {"borrow-and-fail", borrow_and_fail},
    {"write-letter", write_letter},
    {"write-letter-and-fail", write_letter_and_fail},
};

static void report_outcome(txf_status outcome, void *number) {
    report("outcome %ld %d", *(long *)number, outcome);
    free(number);
}

txf_status obey(txf_transaction *transaction, txf_event *event, void *app) {
    long number = number_at(event, "body.n");
    long until = number_at(event, "body.until");
    report("call %ld %u", number, event->attempt);
    if (txf_event_setting(event, "outcomes"))
        txf_after_completion(transaction, report_outcome, memcpy(malloc(sizeof number), &number, sizeof number));
    txf_status status = store(transaction, event, txf_get(transaction, event, "body.n"));
    for (size_t i = 0; (!until || event->attempt < until) && i < sizeof deeds / sizeof *deeds; i++)
        if (text_is(event, "body.do", deeds[i].name))
            return deeds[i].work(transaction, &(job){app, event});
    return status;
}

txf_status recover(txf_transaction *transaction, txf_event *event, void *) {
    txf_sql(transaction, NULL, "INSERT INTO recovered VALUES ($1, $2)",
            TXF_VALUES(txf_get(transaction, event, "body.n"), txf_get(transaction, event, "error.code")));
    if (text_is(event, "body.recovery", "fails"))
        return txf_raise(transaction, TXF_FAILED, "worse", "the recoverer failed too");
    return text_is(event, "body.recovery", "buries") ? txf_send_dead_letter(transaction, event, NULL, NULL) : TXF_OK;
}

/* A step among others. */
static txf_status enrich(txf_transaction *transaction, txf_event *event, void *) {
    size_t count;
    const txf_header *headers = txf_event_headers(event, &count);
    char doubled[32];
    snprintf(doubled, sizeof doubled, "%ld", 2 * number_at(event, "vars.next"));
    txf_result stored;
    if (txf_query(transaction, &stored, NULL, "SELECT count(*) FROM t WHERE n = $1",
                  TXF_VALUES(txf_get(transaction, event, "body.n"))))
        return TXF_FAILED;
    txf_set_json(transaction, event, "body.stored", stored.cells[0]);
    txf_set_text(transaction, event, "body.first_header", count ? headers[0].name : txf_bytes_of(NULL));
    txf_set_text(transaction, event, "body.secret", txf_bytes_of(NULL));
    txf_set_text(transaction, event, "headers.by", txf_bytes_of(txf_event_setting(event, "author")));
    txf_set_text(transaction, event, "key", txf_get(transaction, event, "body.name"));
    txf_set_json(transaction, event, "vars.doubled", txf_bytes_of(doubled));
    return txf_set_text(transaction, event, "headers.seen", event->value);
}

/* A file need not call all of them. txf_app_run() names any that it calls in vain. */
txf_status handle_records(txf_app *app, txf_error *) {
    txf_app_handle(app, "obey", obey, app, NULL);
    txf_app_handle(app, "recover", recover, NULL, NULL);
    txf_app_handle(app, "enrich", enrich, NULL, NULL);
    return TXF_OK;
}

/* Answers with the event's field `wait`. */
static int64_t after_rollback(txf_event *event, const txf_error *cause, void *) {
    report("rolled-back %ld %u %s", number_at(event, "body.n"), event->attempt, cause->code);
    return number_at(event, "body.wait");
}

txf_status handle_with_hook(txf_app *app, txf_error *error) {
    handle_records(app, error);
    return txf_app_after_rollback(app, getenv("FLOW"), after_rollback, NULL, error);
}
