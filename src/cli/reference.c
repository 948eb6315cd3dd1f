#include "cli/command.h"

static txf_status run(txf_app *, const cli_arguments *arguments, txf_error *) {
    (arguments->json ? txf_print_schema : txf_print_reference)(stdout);
    return TXF_OK;
}

const cli_command cli_reference = {
    .name = "reference",
    .synopsis = "[--json]",
    .summary = "Print every key of a flow file or, with --json, a JSON Schema for editors.",
    .examples = "txflow reference | less\n"
                "txflow reference --json > flow.schema.json",
    .has_no_file = true,
    .options = "j",
    .run = run,
};
