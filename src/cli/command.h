#ifndef TXF_CLI_COMMAND_H
#define TXF_CLI_COMMAND_H

#include <txflow/app.h>

typedef struct cli_arguments {
    char **operands; /* After the flow file. NULL ends them. */
    const char **flows;
    size_t flow_count;
    const char *brokers, *offset;
    bool drain, connect, json, print, force;
} cli_arguments;

typedef struct cli_command {
    const char *name, *synopsis, *summary;
    const char *verb;    /* A second word. May be NULL. */
    int operands;        /* After the flow file. */
    bool has_no_file;    /* Its operands are then optional, and it gets no app. */
    const char *options; /* A letter each: see main.c. */
    txf_status (*run)(txf_app *app, const cli_arguments *arguments, txf_error *error);
} cli_command;

extern const cli_command cli_run, cli_check, cli_setup, cli_send, cli_tail, cli_init, cli_import, cli_reference,
    cli_in_doubt_list, cli_in_doubt_commit, cli_in_doubt_rollback, cli_in_doubt_forget;

#endif
