#include "cli/command.h"
#include "cli/service.h"

static txf_status run(txf_app *, const cli_arguments *arguments, txf_error *error) {
    txf_run_options options = {
        .flows = arguments->flows, .flow_count = arguments->flow_count, .drain = arguments->drain};
    return cli_serve(arguments->app, arguments->operands[-1], options, error);
}

const cli_command cli_run = {
    .name = "run",
    .synopsis = "FILE [--flow NAME]... [--drain]",
    .summary = "Run the flows until SIGTERM or SIGINT or, with --drain, until they have caught up. SIGHUP reloads.",
    .examples = "txflow run flow.yaml\n"
                "txflow run flow.yaml --flow relay --flow billing --drain",
    .options = "fd",
    .run = run,
};
