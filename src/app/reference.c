/* The reference page, from the tables of options. */
#include <txflow/app.h>

#include "flow/catalog.h"
#include "flow/program.h"
#include "inputs/http_server.h"

static void print_value(const txf_option *option, FILE *out) {
    static const char *const kinds[] = {
        [TXF_OPTION_TEXT] = "text",
        [TXF_OPTION_CHOICE] = "",
        [TXF_OPTION_INTEGER] = "integer",
        [TXF_OPTION_SIZE] = "size",
        [TXF_OPTION_DURATION] = "duration",
        [TXF_OPTION_WORDS] = "text or list",
        [TXF_OPTION_PAIRS] = "map",
        [TXF_OPTION_SCRIPT] = "SQL",
        [TXF_OPTION_GROUP] = "map",
        [TXF_OPTION_SWITCH] = "`true`, `false`",
        [TXF_OPTION_EXPRESSION] = "expression",
        [TXF_OPTION_EXPRESSIONS] = "map of expressions",
        [TXF_OPTION_TARGET] = "path",
        [TXF_OPTION_TEMPLATE] = "template",
        [TXF_OPTION_STEPS] = "steps",
        [TXF_OPTION_FLAG] = "none",
        [TXF_OPTION_NAME] = "text",
        [TXF_OPTION_NODE] = "",
    };
    fputs(kinds[option->type], out);
    for (const char *at = option->choices; at && *at; at += strcspn(at, " "), at += *at == ' ')
        fprintf(out, "%s`%.*s`", at == option->choices ? "" : ", ", (int)strcspn(at, " "), at);
    if (option->type != TXF_OPTION_GROUP && option->members)
        fputs(", or a map", out);
}

static void print_rows(const txf_option *options, const char *parent, FILE *out) {
    for (const txf_option *option = options; option->key; option++) {
        fprintf(out, "| `%s%s%s` | ", parent, parent[0] ? "." : "", option->key);
        print_value(option, out);
        fprintf(out, option->fallback ? " | `%s`" : " | %s",
                option->fallback   ? option->fallback
                : option->required ? "needed"
                                   : "");
        fprintf(out, " | %s |\n", option->doc);
        char path[128];
        snprintf(path, sizeof path, "%s%s%s", parent, parent[0] ? "." : "", option->key);
        if (option->members)
            print_rows(option->members, path, out);
    }
}

static void print_table(const txf_option *options, FILE *out) {
    if (options->key)
        fputs("\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n", out);
    print_rows(options, "", out);
}

static void print_input(const txf_input_type *type, FILE *out) {
    fprintf(out, "\n### %s", type->key);
    const char *joint = ", on";
    for (const txf_resource_type *const *server = txf_resource_types; *server; server++) {
        for (const txf_input_type *const *each = (*server)->inputs; *each; each++) {
            if (*each == type) {
                fprintf(out, "%s %s", joint, (*server)->name);
                joint = " or";
            }
        }
    }
    fprintf(out, "\n\n%s\n", type->doc);
    print_table(type->options, out);
}

void txf_print_reference(FILE *out) {
    fputs(
        "# Reference\n\n"
        "Every key of a flow file, as `txflow reference` prints it. [Flow files](flow-files.md) explains expressions,\n"
        "templates, paths and SQL. A duration has a unit: `ms`, `s`, `m`, `h` or `d`. A size may have `KB`, `MB` or "
        "`GB`,\n"
        "which are powers of 1024. A relative path starts from the flow file's directory.\n\n## The file\n",
        out);
    print_table(txf_file_options, out);
    fputs("\n### listen\n", out);
    print_table(txf_http_server_type.options, out);
    fputs("\n### transactions\n", out);
    print_table(txf_program_options, out);
    fputs("\n## Resources\n\nEvery resource takes these.\n", out);
    print_table(txf_resource_options, out);
    for (const txf_resource_type *const *type = txf_resource_types; *type; type++) {
        fprintf(out, "\n### %s\n", (*type)->name);
        print_table((*type)->options, out);
    }
    fputs("\n## Flows\n", out);
    print_table(txf_flow_options, out);
    fputs("\n## Inputs\n\nAn input is named by its first key below, and takes these too.\n", out);
    print_table(txf_input_options, out);
    const txf_input_type *types[TXF_MAX_INPUT_TYPES];
    for (size_t i = 0, count = txf_all_input_types(types); i < count; i++)
        print_input(types[i], out);
    fputs("\n## Steps\n", out);
    for (const txf_step_type *const *type = txf_step_types; *type; type++) {
        fprintf(out, "\n### %s\n", (*type)->options->key);
        print_table((*type)->options, out);
        if ((*type)->takes_transaction)
            print_rows(txf_commit_options, "", out);
    }
}
