#include "cli/command.h"

static txf_status run(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    return txf_app_print_graph(app, arguments->dot, stdout, error);
}

const cli_command cli_graph = {
    .name = "graph",
    .synopsis = "FILE [--dot]",
    .summary = "Draw the flows, for Mermaid or, with --dot, for Graphviz.",
    .examples = "txflow graph flow.yaml --dot | dot -Tsvg > flows.svg",
    .options = "G",
    .run = run,
};
