/* Shell completion. Both shells get the same function for the words, and fall back on the names of files. */
#include "cli/command.h"

#include <ctype.h>
#include <string.h>

static bool is_first_of_its_name(const cli_command *const *command) {
    return command == cli_commands || strcmp(command[-1]->name, (*command)->name) != 0;
}

/* Verbs, or the words in small letters with which a synopsis starts. */
static void print_second_words(const cli_command *const *first) {
    for (const cli_command *const *each = first; *each && strcmp((*each)->name, (*first)->name) == 0; each++)
        if ((*each)->verb)
            printf(" %s", (*each)->verb);
    if ((*first)->verb || !islower((unsigned char)(*first)->synopsis[0]))
        return;
    putchar(' ');
    for (const char *at = (*first)->synopsis; *at && *at != ' '; at++)
        putchar(*at == '|' ? ' ' : *at);
}

static void print_word_finder(void) {
    fputs("# Takes the place of the word being typed, that word, and the first two. Prints the candidates.\n"
          "_txflow_words() {\n"
          "    case $1:$2 in\n"
          "    1:-*) echo --help --version ;;\n"
          "    1:*) echo",
          stdout);
    for (const cli_command *const *each = cli_commands; *each; each++)
        if (is_first_of_its_name(each))
            printf(" %s", (*each)->name);
    fputs(" ;;\n    *:-*)\n        case \"$3 $4\" in\n", stdout);
    for (const cli_command *const *each = cli_commands; *each; each++) {
        printf("        '%s %s'%s) echo", (*each)->name, (*each)->verb ? (*each)->verb : "", (*each)->verb ? "" : "*");
        for (const char *letter = (*each)->options; *letter; letter++)
            printf(" --%s", cli_option_of(*letter)->name);
        fputs(" --help ;;\n", stdout);
    }
    fputs("        esac\n        ;;\n    2:*)\n        case $3 in\n", stdout);
    for (const cli_command *const *each = cli_commands; *each; each++) {
        if (!is_first_of_its_name(each) || !((*each)->verb || islower((unsigned char)(*each)->synopsis[0])))
            continue;
        printf("        %s) echo", (*each)->name);
        print_second_words(each);
        fputs(" ;;\n", stdout);
    }
    fputs("        esac\n        ;;\n    esac\n}\n\n", stdout);
}

static const char for_bash[] =
    "_txflow() {\n"
    "    local typed=${COMP_WORDS[COMP_CWORD]} found\n"
    "    found=$(_txflow_words \"$COMP_CWORD\" \"$typed\" \"${COMP_WORDS[1]}\" \"${COMP_WORDS[2]-}\")\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"$found\" -- \"$typed\")\n"
    "}\n\n"
    "complete -o default -F _txflow txflow\n";

static const char for_zsh[] =
    "_txflow() {\n"
    "    local found=$(_txflow_words $((CURRENT - 1)) \"$words[CURRENT]\" \"$words[2]\" \"$words[3]\")\n"
    "    if [[ -n $found ]]; then compadd -- ${=found}; else _files; fi\n"
    "}\n\n"
    "# It is either loaded from fpath at the first completion, or sourced.\n"
    "if [[ $funcstack[1] == _txflow ]]; then _txflow \"$@\"; else compdef _txflow txflow; fi\n";

static txf_status run(txf_app *, const cli_arguments *arguments, txf_error *error) {
    const char *shell = arguments->operands[0] ? arguments->operands[0] : "";
    bool zsh = strcmp(shell, "zsh") == 0;
    if (!zsh && strcmp(shell, "bash") != 0)
        return cli_refuse_operands(&cli_completion, error);
    fputs(zsh ? "#compdef txflow\n\n" : "# shellcheck shell=bash\n\n", stdout);
    print_word_finder();
    fputs(zsh ? for_zsh : for_bash, stdout);
    return TXF_OK;
}

const cli_command cli_completion = {
    .name = "completion",
    .synopsis = "bash|zsh",
    .summary = "Print a script that completes commands and options in that shell.",
    .examples = "source <(txflow completion bash)\n"
                "txflow completion zsh > ~/.zfunc/_txflow",
    .operands = 1,
    .has_no_file = true,
    .options = "",
    .run = run,
};
