/* Calls that break the rules. Each reports its name, its status and its error. */
#include "listeners.h"

#include <stdlib.h>

static void report_refusal(const char *name, txf_status status, const txf_error *error) {
    report("refusal %s %d %s %s", name, status, status ? error->code : "", status ? error->message : "");
}

static txf_status no_batch(txf_transaction *, txf_event *const *, size_t, void *) {
    return TXF_FAILED;
}

static txf_status no_items(txf_feed *, int64_t, void *, txf_error *) {
    return TXF_OK;
}

static int64_t no_answer(txf_event *, const txf_error *, void *) {
    return TXF_GIVE_UP;
}

/* In a transaction of its own, so that each error sticks to something else. */
#define REFUSED(name, call)                                                                                            \
    do {                                                                                                               \
        txf_transaction *own;                                                                                          \
        txf_begin(&own, app, NULL, NULL, NULL);                                                                        \
        (void)(call);                                                                                                  \
        report_refusal(name, txf_commit(own, &error), &error);                                                         \
    } while (0)

static txf_status misbehave(txf_transaction *transaction, txf_event *event, void *app) {
    txf_error error = {0};
    report_refusal("late", txf_app_handle(app, "obey", obey, app, &error), &error);
    REFUSED("get-of-null", txf_get(own, NULL, "body.n"));
    REFUSED("null-path", txf_get(own, event, NULL));
    REFUSED("bad-path", txf_get(own, event, "body..n"));
    REFUSED("set-meta", txf_set_text(own, event, "meta.offset", txf_bytes_of("1")));
    REFUSED("set-bad-json", txf_set_json(own, event, "body.x", txf_bytes_of("{")));
    REFUSED("foreign-letter", txf_send_dead_letter(own, event, NULL, &error));
    REFUSED("foreign-adapter", txf_each_event(own, &event, 1, &(txf_adapter){obey}));
    REFUSED("no-adapter", txf_each_event(own, &event, 1, NULL));
    REFUSED("null-event", txf_each_event(own, &(txf_event *){NULL}, 1, &(txf_adapter){obey}));
    txf_blame(NULL, event);
    txf_blame(transaction, NULL);
    report("nulls %d %d %d", !txf_event_headers(NULL, NULL), !txf_event_setting(event, NULL),
           !txf_feed_add(NULL, NULL));
    return obey(transaction, event, app);
}

txf_status misuse(txf_app *app, txf_error *error) {
    report_refusal("no-app", txf_app_handle(NULL, "obey", obey, NULL, error), error);
    report_refusal("no-function", txf_app_handle(app, "obey", NULL, NULL, error), error);
    report_refusal("no-step", txf_app_handle(app, "absent", obey, NULL, error), error);
    report_refusal("batch-among-steps", txf_app_handle_batches(app, "obey", no_batch, NULL, error), error);
    report_refusal("no-feed", txf_app_feed(app, "absent", no_items, NULL, error), error);
    report_refusal("no-flow", txf_app_after_rollback(app, "absent", no_answer, NULL, error), error);
    report("unknown-flow %d %d %d", txf_app_pause(app, "absent"), txf_app_resume(app, NULL),
           txf_app_flow_state(app, "absent", &(txf_flow_state){0}));
    return txf_app_handle(app, "obey", misbehave, app, error);
}
