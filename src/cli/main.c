#include "cli/command.h"

#include <getopt.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2, PROCEED = -1 };

static const cli_command *const commands[] = {&cli_init,
                                              &cli_run,
                                              &cli_check,
                                              &cli_setup,
                                              &cli_send,
                                              &cli_tail,
                                              &cli_in_doubt_list,
                                              &cli_in_doubt_commit,
                                              &cli_in_doubt_rollback,
                                              &cli_in_doubt_forget,
                                              &cli_import,
                                              &cli_reference,
                                              NULL};

static txf_app *_Atomic stoppable; /* A signal handler has no other way to it. */

static void on_signal(int) {
    txf_app *app = stoppable;
    if (app)
        txf_app_stop(app);
}

static void print_usage(const cli_command *only, FILE *out) {
    fputs("Usage:\n", out);
    for (const cli_command *const *each = commands; *each; each++)
        if (!only || strcmp(only->name, (*each)->name) == 0)
            fprintf(out, "  txflow %s %s%s%s\n      %s\n", (*each)->name, (*each)->verb ? (*each)->verb : "",
                    (*each)->verb ? " " : "", (*each)->synopsis, (*each)->summary);
    fputs("\nExit status: 0 fine, 1 failed while running, 2 bad usage or flow file.\n", out);
}

static int refuse(const cli_command *command, const char *problem, const char *word) {
    fprintf(stderr, "txflow: error: %s%s\n", problem, word);
    print_usage(command, stderr);
    return EXIT_USAGE;
}

static int parse(const cli_command *command, int count, char **words, cli_arguments *out) {
    static const struct option options[] = {
        {"flow", required_argument, NULL, 'f'},    {"drain", no_argument, NULL, 'd'},
        {"connect", no_argument, NULL, 'c'},       {"json", no_argument, NULL, 'j'},
        {"brokers", required_argument, NULL, 'b'}, {"offset", required_argument, NULL, 'o'},
        {"print", no_argument, NULL, 'p'},         {"force", no_argument, NULL, 'F'},
        {"help", no_argument, NULL, 'h'},          {0}};
    opterr = 0;
    for (int option, index = 0; (option = getopt_long_only(count, words, ":", options, &index)) != -1;) {
        if (option == 'h') {
            print_usage(command, stdout);
            return EXIT_SUCCESS;
        }
        if (option == ':' || option == '?')
            return refuse(command, option == ':' ? "a value must follow " : "unknown option ", words[optind - 1]);
        if (!strchr(command->options, option))
            return refuse(command, "unknown option --", options[index].name);
        if (option == 'f')
            out->flows[out->flow_count++] = optarg;
        if (option == 'b' || option == 'o')
            *(option == 'b' ? &out->brokers : &out->offset) = optarg;
        out->drain |= option == 'd';
        out->connect |= option == 'c';
        out->json |= option == 'j';
        out->force |= option == 'F';
        out->print |= option == 'p';
    }
    if (command->has_no_file ? count - optind > command->operands : count - optind != 1 + command->operands)
        return refuse(command, "wrong number of arguments for ", command->name);
    out->operands = words + optind + !command->has_no_file;
    return PROCEED;
}

/* Left to itself, glibc raises both limits as batches grow, and then keeps a backlog's memory for good. */
static void tune_allocator(void) {
#ifdef __GLIBC__
    mallopt(M_TRIM_THRESHOLD, 2 << 20);
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
#endif
}

static int execute(const cli_command *command, const cli_arguments *arguments) {
    tune_allocator();
    txf_app *app = NULL;
    txf_error error = {0};
    txf_status status = command->has_no_file ? TXF_OK : txf_app_load(&app, arguments->operands[-1], &error);
    if (status == TXF_OK) {
        stoppable = app;
        struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
        sigaction(SIGTERM, &action, NULL);
        sigaction(SIGINT, &action, NULL);
        signal(SIGPIPE, SIG_IGN);
        status = command->run(app, arguments, &error);
        stoppable = NULL;
    }
    if (status != TXF_OK)
        txf_app_print_error(app, &error, stderr);
    if (status == TXF_UNKNOWN)
        _Exit(EXIT_FAILURE);
    txf_app_free(app);
    return status == TXF_OK ? EXIT_SUCCESS : status == TXF_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}

int main(int count, char **words) {
    if (count < 2)
        return refuse(NULL, "no command given", "");
    if (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0 || strcmp(words[1], "help") == 0) {
        print_usage(NULL, stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(words[1], "--version") == 0)
        return printf("txflow %s\n", txf_version()) < 0;
    const cli_command *const *command = commands;
    while (*command && strcmp((*command)->name, words[1]) != 0)
        command++;
    if (!*command)
        return refuse(NULL, "unknown command ", words[1]);
    const cli_command *first = *command;
    while (first->verb && *command &&
           (strcmp((*command)->name, words[1]) != 0 || count < 3 || strcmp((*command)->verb, words[2]) != 0))
        command++;
    if (!*command && count > 2 && strcmp(words[2], "--help") == 0) {
        print_usage(first, stdout);
        return EXIT_SUCCESS;
    }
    if (!*command)
        return refuse(first, "one of these words must follow ", first->name);
    int name_words = first->verb ? 2 : 1;
    const char *flows[count];
    cli_arguments arguments = {.flows = flows};
    int result = parse(*command, count - name_words, words + name_words, &arguments);
    return result == PROCEED ? execute(*command, &arguments) : result;
}
