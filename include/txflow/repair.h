/* Mending a flow. docs/repair.md is the manual.
 *
 * Each call writes what it finds or does to `out`, and may be the only one made on its app, which must come from
 * txf_app_load(). TXF_INVALID means a bad request, and TXF_FAILED anything else. */
#ifndef TXFLOW_REPAIR_H
#define TXFLOW_REPAIR_H

#include <txflow/app.h>

TXF_BEGIN_DECLARATIONS

/** Chooses open dead letters. All but `flow` may be NULL, and each is written as on the command line. */
typedef struct txf_letter_filter {
    const char *flow;
    const char *code;          /**< The error's code. */
    const char *text;          /**< Within the error, the key or the body. */
    const char *since, *until; /**< When it failed. */
    const char *ids;           /**< With commas between. */
    const char *limit;
} txf_letter_filter;

TXF_API txf_status txf_app_list_letters(txf_app *app, const txf_letter_filter *filter, bool json, FILE *out,
                                        txf_error *error);
/** TXF_FAILED includes that a letter has failed again. The flow's handlers must be registered. */
TXF_API txf_status txf_app_replay_letters(txf_app *app, const txf_letter_filter *filter, bool json, FILE *out,
                                          txf_error *error);
/** Unless `confirmed`, it only lists them. */
TXF_API txf_status txf_app_drop_letters(txf_app *app, const txf_letter_filter *filter, bool confirmed, bool json,
                                        FILE *out, txf_error *error);

typedef struct txf_repair_options {
    const char *flow;
    const char *topic, *partition; /**< May be NULL. */
    const char *to;                /**< Where to seek. */
    bool output;                   /**< The flow's journal is meant, and not its input. */
    bool confirmed;                /**< Otherwise a seek or a retirement only shows what it would do. */
    bool force;                    /**< Retire despite open dead letters, open groups and unread events. */
} txf_repair_options;

/** Makes dead letters of the messages at which a flow is failing, or of the output that its broker refuses. */
TXF_API txf_status txf_app_set_aside(txf_app *app, const txf_repair_options *options, FILE *out, txf_error *error);
TXF_API txf_status txf_app_seek(txf_app *app, const txf_repair_options *options, FILE *out, txf_error *error);
/** Removes what the servers keep for a flow. */
TXF_API txf_status txf_app_retire(txf_app *app, const txf_repair_options *options, FILE *out, txf_error *error);

TXF_END_DECLARATIONS

#endif
