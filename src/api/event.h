#ifndef TXF_API_EVENT_H
#define TXF_API_EVENT_H

#include "api/scope.h"

/* What stands behind a txf_event. */
typedef struct txf_handled {
    txf_event event;
    txf_frame *frame;
    txf_app *app;
    const txf_call_step *step; /* NULL in a hook. */
} txf_handled;

static inline txf_handled txf_handled_of(txf_frame *frame, txf_app *app, const txf_call_step *step) {
    return (txf_handled){{frame->key, frame->raw, frame->delivery->attempt}, frame, app, step};
}

static inline txf_frame *txf_frame_of(const txf_event *event) {
    return ((const txf_handled *)event)->frame;
}

/* handler.c. After a handler has returned: does its duties, and makes a failure of a wish for a rollback. */
txf_status txf_finish_handler(txf_transaction *scope, txf_status result);

#endif
