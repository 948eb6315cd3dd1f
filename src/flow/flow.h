/* A loaded flow file. Nothing in it changes once it is loaded, so all threads share it. */
#ifndef TXF_FLOW_FLOW_H
#define TXF_FLOW_FLOW_H

#include "listener/listener.h"

typedef enum txf_format { TXF_FORMAT_JSON, TXF_FORMAT_TEXT } txf_format;

typedef struct txf_named_topic {
    txf_resource *broker;
    const char *name;
} txf_named_topic;

typedef struct txf_flow {
    const char *name, *id, *place;
    txf_input_spec input;
    int format;
    struct txf_steps *steps;
    struct txf_steps *failure_steps; /* May be NULL. */
    txf_policy policy;
    int64_t workers;
    txf_plan plan;
    const char *dead_letter_topic;

    /* What its steps use. */
    TXF_LIST(txf_write) writes;
    TXF_LIST(const txf_statement *) statements;
    TXF_LIST(txf_named_topic) topics;
} txf_flow;

typedef struct txf_file {
    txf_arena arena;
    txf_host host;
    TXF_LIST(txf_resource *) resources;
    TXF_LIST(txf_flow *) flows;
    txf_time shutdown_timeout;
} txf_file;

/* `file` must not move, and must be freed whatever the result. */
txf_status txf_file_load(txf_file *file, const char *path, txf_error *error);
txf_status txf_file_parse(txf_file *file, const char *path, txf_bytes text, txf_error *error);
void txf_file_free(txf_file *file);

txf_resource *txf_file_resource(const txf_file *file, const char *name); /* NULL if there is none. */

/* What one worker needs to run a flow's steps. It is the context of the two handlers. */
typedef struct txf_worker txf_worker;

txf_worker *txf_worker_new(const txf_flow *flow);
void txf_worker_free(txf_worker *worker);
txf_status txf_worker_handle(void *worker, txf_txn *txn, const txf_delivery *delivery, txf_error *error);
txf_status txf_worker_recover(void *worker, txf_txn *txn, const txf_delivery *delivery, txf_error *error);

#endif
