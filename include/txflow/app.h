/* A flow file: its resources, and its flows.
 *
 * Any thread may use an app, and several at once, except where a function says otherwise. `error` may be NULL in
 * txf_app_open(), txf_app_open_text(), txf_app_run() and txf_app_flush(). With no memory left, txflow aborts. */
#ifndef TXFLOW_APP_H
#define TXFLOW_APP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include <txflow/error.h>

TXF_BEGIN_DECLARATIONS

typedef struct txf_app txf_app;

typedef struct txf_run_options {
    const char *const *flows; /**< The flows to run. With none, all of them run. */
    size_t flow_count;
    bool drain;                         /**< Return once every input is caught up and all its output can be read. */
    bool only_check;                    /**< Give the error that would keep them from starting, and run nothing. */
    void (*when_ready)(void *argument); /**< Called once the inputs are open or standing by. May be NULL. */
    void *argument;
} txf_run_options;

typedef struct txf_check_options {
    bool connect; /**< Also ask the servers for each table, grant, topic and setting that the flows need. */
    bool json;
} txf_check_options;

TXF_API const char *txf_version(void);

/** Write the keys of a flow file: as a page of Markdown, and as a JSON Schema for editors. */
TXF_API void txf_print_reference(FILE *out);
TXF_API void txf_print_schema(FILE *out);

/** Loads a flow file and, in the background, publishes what earlier runs of the program have left in the journal.
 *  The caller frees *out with txf_app_free(); on failure it is NULL. */
TXF_API txf_status txf_app_open(txf_app **out, const char *path, txf_error *error);
/** The same from YAML in memory. Relative paths in it start at the working directory. */
TXF_API txf_status txf_app_open_text(txf_app **out, const char *yaml, txf_error *error);
/** The same as txf_app_open(), but it connects to nothing until it is used. */
TXF_API txf_status txf_app_load(txf_app **out, const char *path, txf_error *error);

/** Publishes what has committed, for up to 10 s, and frees the app. No other call on it may be in progress. If
 *  transactions are open, that happens when the last one ends. `app` may be NULL. */
TXF_API void txf_app_free(txf_app *app);

/** Waits until the output of the program's committed transactions is on its brokers. TXF_OUTAGE means that the time
 *  ran out; the output is safe in the journal. */
TXF_API txf_status txf_app_flush(txf_app *app, int64_t timeout_ms, txf_error *error);

/** Runs flows, once, until txf_app_stop() or until one of them must stop. `options` may be NULL. TXF_INVALID means an
 *  unknown flow, or a handler that is not registered. TXF_UNKNOWN means that threads have outlived shutdown_timeout,
 *  and may still call handlers. */
TXF_API txf_status txf_app_run(txf_app *app, const txf_run_options *options, txf_error *error);

/** Asks a running call to finish its open batch and return. Safe in a signal handler. */
TXF_API void txf_app_stop(txf_app *app);

TXF_API int64_t txf_app_shutdown_timeout_ms(const txf_app *app);

/** The flow takes no new batch until it is resumed. It keeps its partitions, and an HTTP client gets 503. Neither call
 *  waits, so a handler may make them. TXF_INVALID means an unknown flow. */
TXF_API txf_status txf_app_pause(txf_app *app, const char *flow);
TXF_API txf_status txf_app_resume(txf_app *app, const char *flow);

/** A flow in this process. */
typedef struct txf_flow_state {
    uint64_t handled, repeats, dead_letters;
    bool ready;   /**< Its inputs are open, or standing by. */
    bool paused;  /**< txf_app_pause() has taken effect. */
    bool waiting; /**< For an outage to end, or at a message that has nowhere to go. */
} txf_flow_state;

TXF_API txf_status txf_app_flow_state(txf_app *app, const char *flow, txf_flow_state *out);

/** Writes each flow's guarantee to `out`. TXF_FAILED means that a server lacks something. */
TXF_API txf_status txf_app_check(txf_app *app, const txf_check_options *options, FILE *out, txf_error *error);

/** Asks the servers how each flow stands. TXF_FAILED means that a figure is missing, and the output says why. */
TXF_API txf_status txf_app_print_status(txf_app *app, bool json, FILE *out, txf_error *error);

/** Draws the flows, for Graphviz or else Mermaid. */
TXF_API txf_status txf_app_print_graph(txf_app *app, bool dot, FILE *out, txf_error *error);

/** Writes a shell script with which an administrator prepares the servers. It makes no connection. */
TXF_API txf_status txf_app_print_setup(txf_app *app, FILE *out, txf_error *error);

/** Sends each line read from the descriptor as a message. Blank lines are skipped. */
TXF_API txf_status txf_app_send(txf_app *app, const char *resource, const char *topic, int input, txf_error *error);

/** Writes a topic's committed bodies, one a line. With `drain` it returns at the end of the topic. */
TXF_API txf_status txf_app_tail(txf_app *app, const char *resource, const char *topic, bool drain, FILE *out,
                                txf_error *error);

/** Writes each prepared branch with its age and decision, each unfinished decision and each heuristic outcome.
 *  TXF_FAILED means that a resource could not be asked, so the list may lack something. */
TXF_API txf_status txf_app_list_doubts(txf_app *app, bool json, FILE *out, txf_error *error);

typedef enum txf_remedy { TXF_DOUBT_COMMIT, TXF_DOUBT_ROLLBACK, TXF_DOUBT_FORGET } txf_remedy;

/** Ends a transaction's prepared branches, or forgets its heuristic outcomes, and writes what it did. It needs `force`
 *  to go against the decision, to act without knowing it, or to forget a decision. */
TXF_API txf_status txf_app_resolve_doubt(txf_app *app, txf_remedy remedy, const char *gid, bool force, FILE *out,
                                         txf_error *error);

/** Writes an error for a person, without the values that the file took from the environment. `app` may be NULL. */
TXF_API void txf_app_print_error(const txf_app *app, const txf_error *error, FILE *out);

TXF_END_DECLARATIONS

#endif
