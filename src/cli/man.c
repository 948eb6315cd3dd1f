#include "cli/command.h"

#include <string.h>

/* The first character, which has no width, keeps a leading dot from being a request. */
static void print_text(const char *text) {
    fputs("\\&", stdout);
    for (; *text; text++) {
        const char *escape = *text == '\\'   ? "\\e"
                             : *text == '-'  ? "\\-"
                             : *text == '\'' ? "\\(aq"
                             : *text == '~'  ? "\\(ti"
                             : *text == '\n' ? "\n\\&"
                                             : nullptr;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*text);
    }
}

static void print_command(const cli_command *command) {
    fputs(".TP\n\\fBtxflow ", stdout);
    print_text(command->name);
    if (command->verb) {
        putchar(' ');
        print_text(command->verb);
    }
    fputs("\\fR ", stdout);
    print_text(command->synopsis);
    putchar('\n');
    print_text(command->summary);
    fputs("\n.RS\n", stdout);
    for (const char *letter = command->options; *letter; letter++) {
        const cli_option *option = cli_option_of(*letter);
        fputs(".TP\n\\fB\\-\\-", stdout);
        print_text(option->name);
        printf("\\fR \\fI%s\\fR\n", option->value ? option->value : "");
        print_text(option->doc);
        putchar('\n');
    }
    if (command->examples) {
        fputs(".PP\n.EX\n", stdout);
        print_text(command->examples);
        fputs("\n.EE\n", stdout);
    }
    fputs(".RE\n", stdout);
}

static txf_status run(txf_app *, const cli_arguments *, txf_error *) {
    printf(".TH TXFLOW 1 \"\" \"txflow %s\"\n.nh\n.ad l\n", txf_version());
    fputs(".SH NAME\ntxflow \\- " CLI_TAGLINE "\n"
          ".SH SYNOPSIS\n\\fBtxflow\\fR \\fICOMMAND\\fR [\\fIARGUMENT\\fR]...\n.br\n"
          "\\fBtxflow\\fR [\\fICOMMAND\\fR] \\fB\\-\\-help\\fR\n.br\n\\fBtxflow \\-\\-version\\fR\n"
          ".SH DESCRIPTION\nA flow takes messages from an input, and runs steps for each in one transaction.\n"
          "Its database changes and the messages that it sends happen together or not at all, whatever crashes.\n"
          "FILE is a flow file, in YAML.\n"
          ".SH COMMANDS\n",
          stdout);
    for (const cli_command *const *each = cli_commands; *each; each++)
        print_command(*each);
    fputs(".SH ENVIRONMENT\nA flow file reads variables as ${NAME} or ${NAME:\\-default}.\n"
          "Their values are not printed.\n"
          ".SH EXIT STATUS\n" CLI_EXIT_STATUS "\n"
          ".SH SEE ALSO\nThe manual is installed in share/doc/txflow.\n",
          stdout);
    return TXF_OK;
}

const cli_command cli_man = {
    .name = "man",
    .synopsis = "",
    .summary = "Print the man page.",
    .examples = "txflow man | man -l -",
    .has_no_file = true,
    .options = "",
    .run = run,
};
