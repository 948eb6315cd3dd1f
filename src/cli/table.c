/* Every command and every option. */
#include "cli/command.h"

#include <stdlib.h>

// clang-format off
const cli_command *const cli_commands[] = {
    &cli_init,
    &cli_run,
    &cli_check,
    &cli_test,
    &cli_setup,
    &cli_send,
    &cli_tail,
    &cli_status,
    &cli_graph,
    &cli_letters_list,
    &cli_letters_replay,
    &cli_letters_drop,
    &cli_letters_set_aside,
    &cli_seek,
    &cli_retire,
    &cli_in_doubt_list,
    &cli_in_doubt_commit,
    &cli_in_doubt_rollback,
    &cli_in_doubt_forget,
    &cli_import,
    &cli_reference,
    &cli_man,
    &cli_completion,
    nullptr,
};
// clang-format on

#define FIELD(name) offsetof(cli_arguments, name)

const cli_option cli_options[] = {
    {"flow", 'f', "NAME", FIELD(flows), "Only this flow."},
    {"drain", 'd', nullptr, FIELD(drain), "Exit once everything has been caught up with."},
    {"connect", 'c', nullptr, FIELD(connect), "Also ask the servers for what the flows need."},
    {"json", 'j', nullptr, FIELD(json), "Write JSON."},
    {"crash", 'X', nullptr, FIELD(crash), "Run each case again for each commit step, and kill the flows there."},
    {"case", 'K', "TEXT", FIELD(only), "Only the cases with this in their name."},
    {"postgres", 'Q', "URL", FIELD(postgres), "A server on which the test may create and drop databases."},
    {"brokers", 'b', "LIST", FIELD(brokers), "The Kafka brokers, as HOST:PORT with commas between."},
    {"offset", 'o', "OFFSET.json", FIELD(offset), "The connector's stored offset, from which the flow goes on."},
    {"print", 'p', nullptr, FIELD(print), "Write the script to standard output."},
    {"force", 'F', nullptr, FIELD(force), "Go ahead where txflow would refuse."},
    {"dot", 'G', nullptr, FIELD(dot), "Write for Graphviz."},
    {"code", 'C', "CODE", FIELD(letters.code), "Only letters whose error has this code."},
    {"text", 'T', "TEXT", FIELD(letters.text), "Only letters with this text in their error, key or body."},
    {"since", 'S', "TIME", FIELD(letters.since),
     "Only letters from this time on: 2027-01-02T15:04:05Z, or 2h ago as 2h."},
    {"until", 'U', "TIME", FIELD(letters.until), "Only letters from before this time."},
    {"id", 'I', "IDS", FIELD(letters.ids), "Only these letters, with commas between."},
    {"limit", 'L', "N", FIELD(letters.limit), "Only the first N letters."},
    {"to", 'W', "WHERE", FIELD(repair.to), "An offset, a time, start, end, group or database."},
    {"topic", 'N', "NAME", FIELD(repair.topic), "Only this topic."},
    {"partition", 'P', "N", FIELD(repair.partition), "Only this partition."},
    {"output", 'O', nullptr, FIELD(repair.output), "Work on the flow's journal of output, and not on its input."},
    {"yes", 'y', nullptr, FIELD(repair.confirmed), "Do it. Otherwise the command only shows what it would do."},
    {},
};

const cli_option *cli_option_of(char letter) {
    for (const cli_option *option = cli_options; option->name; option++)
        if (option->letter == letter)
            return option;
    abort();
}
