/* What a flow file holds for a C program: the step `call`, and the rules for the transactions that the program begins.
 */
#ifndef TXF_FLOW_PROGRAM_H
#define TXF_FLOW_PROGRAM_H

#include <txflow/handler.h>

#include "flow/frame.h"
#include "flow/loader.h"

enum { TXF_MAX_USES = 16 };

/* The resources that C code may write to. */
typedef struct txf_uses {
    txf_resource *items[TXF_MAX_USES];
    size_t count;
} txf_uses;

bool txf_uses_has(const txf_uses *uses, const txf_resource *resource);

/* `names` is separated by spaces, or NULL for all in the file. */
txf_status txf_find_uses(const txf_file *file, const char *names, txf_uses *out, txf_error *error);

typedef struct txf_call_step {
    const char *name, *place, *resource_names;
    txf_pairs settings;
    bool irreversible;
    txf_uses uses;

    /* Filled when the program registers a handler. */
    txf_status (*run)(const struct txf_call_step *step, txf_frame *frames, size_t count, txf_error *error);
    txf_app *app;
    txf_event_handler *handle;
    txf_batch_handler *handle_batch;
    void *argument;
} txf_call_step;

/* Likewise. */
typedef struct txf_rollback_call {
    bool (*run)(const struct txf_rollback_call *call, txf_frame *frame, txf_time *wait);
    txf_app *app;
    txf_rollback_hook *hook;
    void *argument;
} txf_rollback_call;

/* The flow's step if it is a `call` and there is no other, and otherwise NULL. */
const txf_call_step *txf_only_call(const txf_flow *flow);

extern const txf_option txf_program_options[];

/* Fills file->program. `node` is NULL if the file does not have the key. To be called after the flows are loaded. */
txf_status txf_load_program(txf_loader *loader, const txf_node *node, txf_error *error);

#endif
