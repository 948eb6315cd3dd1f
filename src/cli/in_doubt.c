#include "cli/command.h"

static txf_status list(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    return txf_app_list_doubts(app, arguments->json, stdout, error);
}

static txf_status commit(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    return txf_app_resolve_doubt(app, TXF_DOUBT_COMMIT, arguments->operands[0], arguments->force, stdout, error);
}

static txf_status rollback(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    return txf_app_resolve_doubt(app, TXF_DOUBT_ROLLBACK, arguments->operands[0], arguments->force, stdout, error);
}

static txf_status forget(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    return txf_app_resolve_doubt(app, TXF_DOUBT_FORGET, arguments->operands[0], arguments->force, stdout, error);
}

const cli_command cli_in_doubt_list = {
    .name = "in-doubt",
    .verb = "list",
    .synopsis = "FILE [--json]",
    .summary = "Show each prepared branch with its age and decision, and each heuristic outcome.",
    .examples = "txflow in-doubt list flow.yaml",
    .options = "j",
    .run = list,
};

const cli_command cli_in_doubt_commit = {
    .name = "in-doubt",
    .verb = "commit",
    .synopsis = "FILE TRANSACTION [--force]",
    .summary = "Commit its prepared branches. Unless that was the decision, it needs --force.",
    .examples = "txflow in-doubt commit flow.yaml \"$TRANSACTION\"",
    .operands = 1,
    .options = "F",
    .run = commit,
};

const cli_command cli_in_doubt_rollback = {
    .name = "in-doubt",
    .verb = "rollback",
    .synopsis = "FILE TRANSACTION [--force]",
    .summary = "Roll back its prepared branches. Unless that was the decision, it needs --force.",
    .examples = "txflow in-doubt rollback flow.yaml \"$TRANSACTION\"",
    .operands = 1,
    .options = "F",
    .run = rollback,
};

const cli_command cli_in_doubt_forget = {
    .name = "in-doubt",
    .verb = "forget",
    .synopsis = "FILE TRANSACTION [--force]",
    .summary = "Stop reporting its heuristic outcome or, with --force, waiting for branches that are gone for good.",
    .examples = "txflow in-doubt forget flow.yaml \"$TRANSACTION\" --force",
    .operands = 1,
    .options = "F",
    .run = forget,
};
