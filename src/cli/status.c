#include "cli/command.h"

static txf_status run(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    return txf_app_print_status(app, arguments->json, stdout, error);
}

const cli_command cli_status = {
    .name = "status",
    .synopsis = "FILE [--json]",
    .summary = "Ask the servers for each flow's lag, journal, dead letters and retained WAL, and for doubts.",
    .examples = "txflow status flow.yaml",
    .options = "j",
    .run = run,
};
