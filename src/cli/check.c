#include "cli/command.h"

static txf_status run(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    return txf_app_check(app, &(txf_check_options){.connect = arguments->connect, .json = arguments->json}, stdout,
                         error);
}

const cli_command cli_check = {
    .name = "check",
    .synopsis = "FILE [--connect] [--json]",
    .summary = "Validate the file and state each flow's guarantee. --connect names what the servers lack.",
    .examples = "txflow check flow.yaml\n"
                "txflow check flow.yaml --connect --json",
    .options = "cj",
    .run = run,
};
