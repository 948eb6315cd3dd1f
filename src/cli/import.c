#include "cli/command.h"

#include <string.h>

#include <txflow/import.h>

static txf_status run(txf_app *, const cli_arguments *arguments, txf_error *error) {
    char **operands = arguments->operands;
    if (!operands[0] || !operands[1] || strcmp(operands[0], "debezium") != 0)
        return cli_refuse_operands(&cli_import, error);
    txf_debezium_import import = {operands[1], arguments->offset, arguments->brokers};
    return txf_import_debezium(&import, stdout, stderr, error);
}

const cli_command cli_import = {
    .name = "import",
    .synopsis = "debezium CONFIG.json [--brokers LIST] [--offset OFFSET.json]",
    .summary = "Print a flow file that takes over from a Debezium outbox connector.",
    .examples = "txflow import debezium connector.json --brokers kafka:9092 > flow.yaml",
    .operands = 2,
    .has_no_file = true,
    .options = "bo",
    .run = run,
};
