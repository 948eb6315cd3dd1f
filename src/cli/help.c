#include "cli/command.h"

#include <string.h>

static bool is_named(const cli_command *command, const char *name) {
    return !name || strcmp(name, command->name) == 0;
}

static void print_synopses(const char *name, FILE *out) {
    fputs("Usage:\n", out);
    for (const cli_command *const *each = cli_commands; *each; each++)
        if (is_named(*each, name))
            fprintf(out, "  txflow %s%s%s%s%s\n      %s\n", (*each)->name, (*each)->verb ? " " : "",
                    (*each)->verb ? (*each)->verb : "", (*each)->synopsis[0] ? " " : "", (*each)->synopsis,
                    (*each)->summary);
}

static bool takes(const char *name, const cli_option *option) {
    for (const cli_command *const *each = cli_commands; *each; each++)
        if (is_named(*each, name) && strchr((*each)->options, option->letter))
            return true;
    return false;
}

static void print_options(const char *name, FILE *out) {
    const char *heading = "\nOptions:\n";
    for (const cli_option *option = cli_options; option->name; option++) {
        if (!takes(name, option))
            continue;
        char shown[64];
        snprintf(shown, sizeof shown, "--%s %s", option->name, option->value ? option->value : "");
        fprintf(out, "%s  %-22s %s\n", heading, shown, option->doc);
        heading = "";
    }
}

static void print_examples(const char *name, FILE *out) {
    const char *heading = "\nExamples:\n";
    for (const cli_command *const *each = cli_commands; *each; each++) {
        for (const char *line = is_named(*each, name) ? (*each)->examples : nullptr; line && *line; heading = "") {
            size_t size = strcspn(line, "\n");
            fprintf(out, "%s  %.*s\n", heading, (int)size, line);
            line += size + (line[size] == '\n');
        }
    }
}

void cli_print_usage(const char *name, FILE *out) {
    print_synopses(name, out);
    fprintf(out, "\nFor options and examples, run txflow %s --help.\n", name ? name : "COMMAND");
}

void cli_print_help(const char *name, FILE *out) {
    if (name) {
        print_synopses(name, out);
        print_options(name, out);
        print_examples(name, out);
    } else {
        fputs("txflow: " CLI_TAGLINE ".\n\n", out);
        cli_print_usage(nullptr, out);
    }
    fputs("\nExit status: " CLI_EXIT_STATUS "\n", out);
}

txf_status cli_refuse_operands(const cli_command *command, txf_error *error) {
    snprintf(error->message, sizeof error->message, "write txflow %s %s", command->name, command->synopsis);
    return error->status = TXF_INVALID;
}
