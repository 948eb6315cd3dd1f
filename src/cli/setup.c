#include "cli/command.h"

static txf_status run(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    if (arguments->print)
        return txf_app_print_setup(app, stdout, error);
    *error = (txf_error){.status = TXF_INVALID,
                         .message = "setup needs --print",
                         .hint = "It changes nothing itself: it writes a script for an administrator."};
    return error->status;
}

const cli_command cli_setup = {
    .name = "setup",
    .synopsis = "FILE --print",
    .summary = "Write a script that creates the tables, grants, publications, topics and ACLs that the flows need.",
    .examples = "txflow setup flow.yaml --print > setup.sh",
    .options = "p",
    .run = run,
};
