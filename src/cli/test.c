#include "cli/command.h"

#include <txflow/test.h>

static txf_status run(txf_app *, const cli_arguments *arguments, txf_error *error) {
    char **operands = arguments->operands;
    if (!operands[0] || !operands[1])
        return cli_refuse_operands(&cli_test, error);
    txf_test_options options = {operands[0], operands[1], arguments->postgres, arguments->only, arguments->crash};
    return txf_test_flows(&options, stdout, error);
}

const cli_command cli_test = {
    .name = "test",
    .synopsis = "FILE CASES [--crash] [--case TEXT] [--postgres URL]",
    .summary = "Run test cases against the flows, on throw-away databases and with no broker.",
    .examples = "txflow test flow.yaml cases.yaml --crash\n"
                "txflow test flow.yaml cases.yaml --case refund --postgres postgresql://localhost/postgres",
    .operands = 2,
    .has_no_file = true, /* The file's own servers are never looked at, so their variables need not be set. */
    .options = "XKQ",
    .run = run,
};
