#include "cli/command.h"

#include <unistd.h>

static txf_status run(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    return txf_app_send(app, arguments->operands[0], arguments->operands[1], STDIN_FILENO, error);
}

const cli_command cli_send = {
    .name = "send",
    .synopsis = "FILE RESOURCE NAME",
    .summary = "Send each line of standard input to a topic or queue.",
    .examples = "txflow send flow.yaml bus orders < orders.jsonl",
    .operands = 2,
    .options = "",
    .run = run,
};
