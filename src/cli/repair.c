#include "cli/command.h"

#define FILTERS "[--code CODE] [--text TEXT] [--since TIME] [--until TIME] [--id IDS] [--limit N]"
#define FILTER_OPTIONS "CTSUIL"

static const char *one_flow(const cli_arguments *arguments) {
    return arguments->flow_count == 1 ? arguments->flows[0] : nullptr;
}

static txf_letter_filter filter_of(const cli_arguments *arguments) {
    txf_letter_filter filter = arguments->letters;
    filter.flow = one_flow(arguments);
    return filter;
}

static txf_repair_options options_of(const cli_arguments *arguments) {
    txf_repair_options options = arguments->repair;
    options.flow = one_flow(arguments);
    options.force = arguments->force;
    return options;
}

static txf_status list(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    txf_letter_filter filter = filter_of(arguments);
    return txf_app_list_letters(app, &filter, arguments->json, stdout, error);
}

static txf_status replay(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    txf_letter_filter filter = filter_of(arguments);
    return txf_app_replay_letters(app, &filter, arguments->json, stdout, error);
}

static txf_status drop(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    txf_letter_filter filter = filter_of(arguments);
    return txf_app_drop_letters(app, &filter, arguments->repair.confirmed, arguments->json, stdout, error);
}

static txf_status set_aside(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    txf_repair_options options = options_of(arguments);
    return txf_app_set_aside(app, &options, stdout, error);
}

static txf_status seek(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    txf_repair_options options = options_of(arguments);
    return txf_app_seek(app, &options, stdout, error);
}

static txf_status retire(txf_app *app, const cli_arguments *arguments, txf_error *error) {
    txf_repair_options options = options_of(arguments);
    return txf_app_retire(app, &options, stdout, error);
}

const cli_command cli_letters_list = {
    .name = "dead-letters",
    .verb = "list",
    .synopsis = "FILE --flow NAME " FILTERS " [--json]",
    .summary = "Show the flow's dead letters that have been neither replayed nor dropped.",
    .examples = "txflow dead-letters list flow.yaml --flow billing --since 2h",
    .options = "fj" FILTER_OPTIONS,
    .run = list,
};

const cli_command cli_letters_replay = {
    .name = "dead-letters",
    .verb = "replay",
    .synopsis = "FILE --flow NAME " FILTERS " [--json]",
    .summary = "Run the flow's steps for them, once. One that fails again stays a dead letter.",
    .examples = "txflow dead-letters replay flow.yaml --flow billing --code 23503",
    .options = "fj" FILTER_OPTIONS,
    .run = replay,
};

const cli_command cli_letters_drop = {
    .name = "dead-letters",
    .verb = "drop",
    .synopsis = "FILE --flow NAME " FILTERS " [--json] [--yes]",
    .summary = "Give them up for good.",
    .examples = "txflow dead-letters drop flow.yaml --flow billing --id orders-dlt/0/17 --yes",
    .options = "fjy" FILTER_OPTIONS,
    .run = drop,
};

const cli_command cli_letters_set_aside = {
    .name = "dead-letters",
    .verb = "set-aside",
    .synopsis = "FILE --flow NAME [--output [--topic NAME]]",
    .summary = "Make a dead letter of the message at which the flow is paused, or of output that blocks its journal.",
    .examples = "txflow dead-letters set-aside flow.yaml --flow relay",
    .options = "fON",
    .run = set_aside,
};

const cli_command cli_seek = {
    .name = "seek",
    .synopsis = "FILE --flow NAME --to WHERE [--topic NAME] [--partition N] [--output] [--yes]",
    .summary = "Move a flow that is not running to an offset, a time, the start or the end.",
    .examples = "txflow seek flow.yaml --flow billing --to 2027-01-02T15:00:00Z\n"
                "txflow seek flow.yaml --flow billing --to 1200 --partition 3 --yes",
    .options = "fWNPOy",
    .run = seek,
};

const cli_command cli_retire = {
    .name = "retire",
    .synopsis = "FILE --flow NAME [--force] [--yes]",
    .summary = "Remove a stopped flow's slot, publication, state topics, offsets and rows.",
    .examples = "txflow retire flow.yaml --flow relay --yes",
    .options = "fFy",
    .run = retire,
};
