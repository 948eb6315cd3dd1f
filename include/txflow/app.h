/* A loaded flow file. Provisional: these headers may change until the library is released. */
#ifndef TXFLOW_APP_H
#define TXFLOW_APP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include <txflow/error.h>

typedef struct txf_app txf_app;

typedef struct txf_run_options {
    const char *const *flows; /**< The flows to run. With none, all of them run. */
    size_t flow_count;
    bool drain; /**< Return once every input is caught up and all its output can be read. */
} txf_run_options;

typedef struct txf_check_options {
    bool connect; /**< Also ask the servers for each table, grant, topic and setting that the flows need. */
    bool json;
} txf_check_options;

TXF_API const char *txf_version(void);

/** Write the keys of a flow file: as a page of Markdown, and as a JSON Schema for editors. */
TXF_API void txf_print_reference(FILE *out);
TXF_API void txf_print_schema(FILE *out);

/** Loads a flow file without connecting. The caller frees *out with txf_app_free(); on failure it is NULL. */
TXF_API txf_status txf_app_load(txf_app **out, const char *path, txf_error *error);
TXF_API void txf_app_free(txf_app *app);

/** Runs flows, once, until txf_app_stop() or until one of them must stop. TXF_INVALID means an unknown flow name.
 *  After TXF_UNKNOWN, threads have outlived shutdown_timeout: exit without freeing the app. */
TXF_API txf_status txf_app_run(txf_app *app, const txf_run_options *options, txf_error *error);

/** Asks a running call to finish its open batch and return. Safe in a signal handler. */
TXF_API void txf_app_stop(txf_app *app);

/** Writes each flow's guarantee to `out`. TXF_FAILED means that a server lacks something. */
TXF_API txf_status txf_app_check(txf_app *app, const txf_check_options *options, FILE *out, txf_error *error);

/** Writes a shell script with which an administrator prepares the servers. It makes no connection. */
TXF_API txf_status txf_app_print_setup(txf_app *app, FILE *out, txf_error *error);

/** Sends each line read from the descriptor as a message. Blank lines are skipped. */
TXF_API txf_status txf_app_send(txf_app *app, const char *resource, const char *topic, int input, txf_error *error);

/** Writes a topic's committed bodies, one a line. With `drain` it returns at the end of the topic. */
TXF_API txf_status txf_app_tail(txf_app *app, const char *resource, const char *topic, bool drain, FILE *out,
                                txf_error *error);

/** Writes an error for a person, without the values that the file took from the environment. `app` may be NULL. */
TXF_API void txf_app_print_error(const txf_app *app, const txf_error *error, FILE *out);

#endif
