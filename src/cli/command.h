#ifndef TXF_CLI_COMMAND_H
#define TXF_CLI_COMMAND_H

#include <txflow/app.h>
#include <txflow/repair.h>

typedef struct cli_arguments {
    char **operands; /* After the flow file. NULL ends them. */
    const char **flows;
    size_t flow_count;
    const char *brokers, *offset;
    const char *only, *postgres;
    bool crash;
    bool drain, connect, json, print, force, dot;
    txf_app **app; /* A command may put another there. */
    txf_letter_filter letters;
    txf_repair_options repair;
} cli_arguments;

typedef struct cli_option {
    const char *name;
    char letter;       /* By which a command lists it. */
    const char *value; /* What its value is called, or NULL for a switch. */
    size_t offset;     /* In cli_arguments: of a text if it has a value, and otherwise of a bool. */
    const char *doc;
} cli_option;

typedef struct cli_command {
    const char *name, *synopsis, *summary;
    const char *examples; /* Shell commands, one a line. May be NULL. */
    const char *verb;     /* A second word. May be NULL. */
    int operands;         /* After the flow file. */
    bool has_no_file;     /* Its operands are then optional, and it gets no app. */
    const char *options;  /* A letter each: see table.c. */
    txf_status (*run)(txf_app *app, const cli_arguments *arguments, txf_error *error);
} cli_command;

extern const cli_command cli_init, cli_run, cli_check, cli_setup, cli_send, cli_tail, cli_status, cli_graph;
extern const cli_command cli_letters_list, cli_letters_replay, cli_letters_drop, cli_letters_set_aside;
extern const cli_command cli_seek, cli_retire;
extern const cli_command cli_in_doubt_list, cli_in_doubt_commit, cli_in_doubt_rollback, cli_in_doubt_forget;
extern const cli_command cli_import, cli_reference, cli_test, cli_man, cli_completion;

/* table.c. Parsing, --help, the man page and shell completion are all made from these. */
extern const cli_command *const cli_commands[]; /* NULL ends them. Those of one name are neighbours. */
extern const cli_option cli_options[];          /* The last has no name. */
const cli_option *cli_option_of(char letter);

#define CLI_TAGLINE "move messages between databases and brokers, exactly once"
#define CLI_EXIT_STATUS "0 fine, 1 failed while running, 2 bad usage or flow file."

/* help.c. Both write the commands of that name, or all of them if it is NULL. */
void cli_print_usage(const char *name, FILE *out);
void cli_print_help(const char *name, FILE *out);

txf_status cli_refuse_operands(const cli_command *command, txf_error *error);

#endif
