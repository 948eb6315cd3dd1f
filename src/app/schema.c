/* A JSON Schema of flow files, from the tables of options. It finds wrong keys and shapes; `check` finds the rest. */
#include <txflow/app.h>

#include "flow/catalog.h"
#include "flow/program.h"
#include "inputs/http_server.h"

/* One table of options, and those that go with it. NULL ends them. */
typedef const txf_option *const tables[4];

static void add_object(txf_buffer *out, tables parts, const char *needed, const char *type_name);

static void add_shape(txf_buffer *out, const txf_option *option) {
    static const char *const shapes[TXF_OPTION_NODE + 1] = {
        [TXF_OPTION_WORDS] = TXF_EITHER(TXF_SCALAR, TXF_LIST_OF(TXF_SCALAR)),
        [TXF_OPTION_PAIRS] = TXF_MAP_OF(TXF_SCALAR),
        [TXF_OPTION_EXPRESSIONS] = TXF_MAP_OF(TXF_SCALAR),
        [TXF_OPTION_STEPS] = TXF_LIST_OF(TXF_REF("step")),
    };
    const char *expanded = "{\"type\": \"string\", \"pattern\": \"\\\\$\\\\{\"}";
    if (option->choices) {
        txf_buffer_add_text(out, "{\"enum\": [\"");
        for (const char *at = option->choices; *at; at++)
            txf_buffer_add(out, *at == ' ' ? TXF_LITERAL("\", \"") : (txf_bytes){at, 1});
        txf_buffer_printf(out, "\"]}, %s%s", expanded, option->members ? ", " : "");
    } else if (option->type == TXF_OPTION_INTEGER || option->type == TXF_OPTION_SWITCH) {
        txf_buffer_printf(out, "{\"type\": \"%s\"}, %s%s", option->type == TXF_OPTION_SWITCH ? "boolean" : "integer",
                          expanded, option->members ? ", " : "");
    } else if (!option->members) {
        txf_buffer_add_text(out, option->shape          ? option->shape
                                 : shapes[option->type] ? shapes[option->type]
                                                        : TXF_SCALAR);
    }
    if (option->members)
        add_object(out, (tables){option->members}, NULL, NULL);
}

static bool is_overridden(tables parts, size_t part, const char *key) {
    for (size_t later = part + 1; parts[later]; later++)
        for (const txf_option *option = parts[later]; option->key; option++)
            if (strcmp(option->key, key) == 0)
                return true;
    return false;
}

static void add_object(txf_buffer *out, tables parts, const char *needed, const char *type_name) {
    txf_buffer required = {0};
    if (needed)
        txf_buffer_printf(&required, "\"%s\"", needed);
    txf_buffer_add_text(out, "{\"type\": \"object\", \"additionalProperties\": false, \"properties\": {");
    for (size_t part = 0; parts[part]; part++) {
        for (const txf_option *option = parts[part]; option->key; option++) {
            if (is_overridden(parts, part, option->key))
                continue;
            txf_buffer_printf(out, "%s\n  \"%s\": {\"description\": ", out->data[out->size - 1] == '{' ? "" : ",",
                              option->key);
            txf_json_add_utf8(out, txf_bytes_of(option->doc));
            txf_buffer_add_text(out, ", \"anyOf\": [");
            if (type_name && strcmp(option->key, "type") == 0)
                add_shape(out, &(txf_option){.choices = type_name});
            else
                add_shape(out, option);
            txf_buffer_add_text(out, "]}");
            if (option->required)
                txf_buffer_printf(&required, "%s\"%s\"", required.size ? ", " : "", option->key);
        }
    }
    txf_buffer_printf(out, "}, \"required\": [%s]}", txf_buffer_text(&required));
    txf_buffer_free(&required);
}

static void add_alternative(txf_buffer *out, tables parts, const char *needed, const char *type_name) {
    txf_buffer_add_text(out, out->data[out->size - 1] == '[' ? "\n" : ",\n");
    add_object(out, parts, needed, type_name);
}

void txf_print_schema(FILE *out) {
    txf_buffer json = {0};
    txf_buffer_add_text(&json,
                        "{\"$schema\": \"http://json-schema.org/draft-07/schema#\", \"title\": \"txflow flow file\",\n"
                        "\"allOf\": [");
    add_object(&json, (tables){txf_file_options}, NULL, NULL);
    txf_buffer_add_text(&json, "],\n\"definitions\": {\n\"listen\": ");
    add_object(&json, (tables){txf_http_server_type.options}, NULL, NULL);
    txf_buffer_add_text(&json, ",\n\"transactions\": ");
    add_object(&json, (tables){txf_program_options}, NULL, NULL);
    txf_buffer_add_text(&json, ",\n\"flow\": ");
    add_object(&json, (tables){txf_flow_options}, NULL, NULL);
    txf_buffer_add_text(&json, ",\n\"resource\": {\"anyOf\": [");
    for (const txf_resource_type *const *type = txf_resource_types; *type; type++)
        add_alternative(&json, (tables){txf_resource_options, (*type)->options}, NULL, (*type)->name);
    txf_buffer_add_text(&json, "]},\n\"input\": {\"anyOf\": [");
    const txf_input_type *inputs[TXF_MAX_INPUT_TYPES];
    for (size_t i = 0, count = txf_all_input_types(inputs); i < count; i++) {
        const txf_option name[] = {{.key = inputs[i]->key, .doc = inputs[i]->doc}, {0}};
        add_alternative(&json, (tables){name, txf_input_options, inputs[i]->options}, inputs[i]->key, NULL);
    }
    txf_buffer_add_text(&json, "]},\n\"step\": {\"anyOf\": [");
    for (const txf_step_type *const *type = txf_step_types; *type; type++) {
        const char *key = (*type)->options->key;
        add_alternative(&json, (tables){(*type)->options, (*type)->takes_transaction ? txf_commit_options : NULL}, key,
                        NULL);
        if ((*type)->is_word)
            txf_buffer_printf(&json, ",\n{\"const\": \"%s\"}", key);
    }
    fprintf(out, "%s]}}}\n", txf_buffer_text(&json));
    txf_buffer_free(&json);
}
