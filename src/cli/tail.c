#include "cli/command.h"

static txf_status run(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    return txf_app_tail(app, arguments->operands[0], arguments->operands[1], arguments->drain, stdout, error);
}

const cli_command cli_tail = {
    .name = "tail",
    .synopsis = "FILE RESOURCE NAME [--drain]",
    .summary = "Print a topic's or queue's committed bodies, one a line, consuming nothing. --drain stops at the end.",
    .examples = "txflow tail flow.yaml bus invoices\n"
                "txflow tail flow.yaml bus orders-dlt --drain | wc -l",
    .operands = 2,
    .options = "d",
    .run = run,
};
