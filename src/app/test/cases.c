#include "app/test/cases.h"

#include "base/text.h"

enum { LARGEST_VALUE = 8 << 20, MOST_MEMORY = 64 << 20 };

#define KEY(name) {.key = (name), .type = TXF_OPTION_NAME}
#define NEEDED(name, text) {.key = (name), .type = TXF_OPTION_NAME, .required = true, .doc = (text)}
#define FIELD(owner, name, kind) {.key = #name, .type = TXF_OPTION_##kind, .offset = offsetof(owner, name)}

txf_status txf_read_yaml(const txf_node **out, const char *path, txf_arena *arena, txf_error *error) {
    txf_buffer text = {};
    txf_status status = txf_read_file(&text, path, TXF_MAX_FILE_SIZE + 3, error);
    if (status == TXF_OK)
        status = txf_yaml_parse(out, path, txf_buffer_bytes(&text), arena, error);
    txf_buffer_free(&text);
    return status;
}

static bool is_null(const txf_node *node) {
    return node->kind == TXF_NODE_SCALAR && !node->quoted &&
           (!node->text[0] || txf_is_one_of(txf_bytes_of(node->text), "null ~"));
}

static void add_scalar(txf_buffer *out, const txf_node *node) {
    txf_arena scratch = {};
    txf_value value;
    txf_error ignored;
    txf_bytes text = is_null(node) ? TXF_LITERAL("null") : txf_bytes_of(node->text);
    if (!node->quoted && txf_trim(text).size == text.size && !strchr("\"[{", text.data[0]) &&
        txf_json_as_value(text, &scratch, &value, &ignored) == TXF_OK)
        txf_buffer_add(out, text);
    else
        txf_json_add_utf8(out, text);
    txf_arena_free(&scratch);
}

/* Aliases can make a small file stand for a vast or a deep one. */
static bool add_json(txf_buffer *out, const txf_node *node, int depth) {
    if (node->kind == TXF_NODE_SCALAR) {
        add_scalar(out, node);
        return out->size <= LARGEST_VALUE;
    }
    txf_buffer_add_char(out, node->kind == TXF_NODE_MAP ? '{' : '[');
    for (size_t i = 0; i < node->count; i++) {
        txf_buffer_add_text(out, i ? "," : "");
        if (node->kind == TXF_NODE_MAP) {
            txf_json_add_utf8(out, txf_bytes_of(node->keys[i]->text));
            txf_buffer_add_char(out, ':');
        }
        if (depth == TXF_MAX_FILE_DEPTH || !add_json(out, node->items[i], depth + 1))
            return false;
    }
    txf_buffer_add_char(out, node->kind == TXF_NODE_MAP ? '}' : ']');
    return out->size <= LARGEST_VALUE;
}

txf_status txf_node_as_json(const txf_node *node, txf_arena *arena, txf_bytes *out, txf_error *error) {
    txf_buffer json = {};
    bool fits = add_json(&json, node, 0) && arena->size <= MOST_MEMORY;
    *out = txf_buffer_finish(&json, arena);
    return fits ? TXF_OK : txf_refuse(error, node, "Use fewer aliases.", "the value expands to too much");
}

static txf_status load_keys(txf_loader *loader, const txf_node *map, const char *what, const txf_option *options,
                            void *target, txf_error *error) {
    return txf_load_options(loader, map, what, &(txf_section){options, target}, 1, error);
}

/* A missing list is empty. */
static txf_status get_list(const txf_node *map, const char *key, const txf_node **out, txf_error *error) {
    static const txf_node empty = {.kind = TXF_NODE_LIST};
    *out = txf_node_get(map, key) ? txf_node_get(map, key) : &empty;
    return txf_node_expect(*out, TXF_NODE_LIST, key, error);
}

static txf_status load_content(txf_loader *loader, const txf_node *node, txf_headers *headers, txf_bytes *body,
                               txf_error *error) {
    const txf_node *map = txf_node_get(node, "headers");
    const txf_node *json = txf_node_get(node, "body");
    const txf_node *raw = txf_node_get(node, "raw");
    if (json && raw)
        return txf_refuse(error, raw, "Remove one.", "body and raw cannot both be given");
    if (map)
        TXF_RETURN_ON_ERROR(txf_node_expect(map, TXF_NODE_MAP, "headers", error));
    for (size_t i = 0; map && i < map->count; i++) {
        TXF_RETURN_ON_ERROR(txf_node_expect(map->items[i], TXF_NODE_SCALAR, "a header", error));
        txf_header header = {txf_bytes_of(map->keys[i]->text), txf_bytes_of(map->items[i]->text)};
        *headers = txf_headers_append(*headers, header, loader->arena);
    }
    if (raw) {
        *body = txf_bytes_of(raw->text);
        return txf_node_expect(raw, TXF_NODE_SCALAR, "raw", error);
    }
    return json ? txf_node_as_json(json, loader->arena, body, error) : TXF_OK;
}

static txf_status check_call(const txf_node *node, const char *call, const char *start, txf_error *error) {
    size_t method = strcspn(call, " ");
    if (txf_is_one_of((txf_bytes){call, method}, "GET HEAD POST PUT PATCH DELETE OPTIONS") &&
        strncmp(call + method, start, strlen(start)) == 0)
        return TXF_OK;
    return txf_refuse(error, node, start[1] == '/' ? "Write it as in POST /orders." : "Write it as in GET https://a/b.",
                      "\"%s\" is not a method and an address", call);
}

static txf_status load_input(txf_loader *loader, const txf_node *node, txf_case_input *out, txf_error *error) {
    // clang-format off
    static const txf_option kinds[][8] = {
        {FIELD(txf_case_input, send, TEXT), KEY("resource"), FIELD(txf_case_input, key, TEXT), KEY("headers"),
         KEY("body"), KEY("raw"), KEY("meta")},
        {FIELD(txf_case_input, request, TEXT), KEY("headers"), KEY("body"), KEY("raw")},
        {FIELD(txf_case_input, sql, SCRIPT), KEY("resource")},
        {FIELD(txf_case_input, flow, TEXT), FIELD(txf_case_input, key, TEXT), KEY("headers"), KEY("body"), KEY("raw"),
         KEY("meta")},
        {{.key = "wait", .type = TXF_OPTION_DURATION, .offset = offsetof(txf_case_input, wait),
          .least = TXF_MILLISECOND, .most = 3650 * (86400 * TXF_SECOND)}},
    };
    // clang-format on
    TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_MAP, "an input", error));
    size_t kind = 0;
    while (kind < TXF_COUNT(kinds) && !txf_node_get(node, kinds[kind][0].key))
        kind++;
    if (kind == TXF_COUNT(kinds))
        return txf_refuse_keys(node, "input", "send request sql flow wait", error);
    out->node = node;
    TXF_RETURN_ON_ERROR(load_keys(loader, node, "the input", kinds[kind], out, error));
    if (out->request)
        TXF_RETURN_ON_ERROR(check_call(node, out->request, " /", error));
    const txf_node *meta = txf_node_get(node, "meta");
    if (meta) {
        TXF_RETURN_ON_ERROR(txf_node_expect(meta, TXF_NODE_MAP, "meta", error));
        TXF_RETURN_ON_ERROR(txf_node_as_json(meta, loader->arena, &out->meta, error));
    }
    return load_content(loader, node, &out->headers, &out->body, error);
}

static txf_status load_answer(txf_loader *loader, const txf_node *node, txf_case_answer *out, txf_error *error) {
    static const txf_option options[] = {
        {.key = "http", .offset = offsetof(txf_case_answer, call), .required = true, .doc = "It is METHOD URL."},
        {.key = "status",
         .type = TXF_OPTION_INTEGER,
         .offset = offsetof(txf_case_answer, status),
         .fallback = "200",
         .least = 200,
         .most = 599},
        {.key = "timeout", .type = TXF_OPTION_SWITCH, .offset = offsetof(txf_case_answer, times_out)},
        KEY("headers"),
        KEY("body"),
        KEY("raw"),
        {},
    };
    TXF_RETURN_ON_ERROR(load_keys(loader, node, "the answer", options, out, error));
    TXF_RETURN_ON_ERROR(check_call(node, out->call, " http", error));
    return load_content(loader, node, &out->headers, &out->body, error);
}

/* A misspelt key would otherwise be compared with nothing. `options` is NULL where the items are any values. */
static txf_status check_items(txf_loader *loader, const txf_node *list, const char *what, const txf_option *options,
                              txf_error *error) {
    txf_bytes json;
    TXF_RETURN_ON_ERROR(txf_node_expect(list, TXF_NODE_LIST, what, error));
    for (size_t i = 0; options && i < list->count; i++)
        TXF_RETURN_ON_ERROR(load_keys(loader, list->items[i], "an item", options, &json, error));
    return txf_node_as_json(list, loader->arena, &json, error);
}

static txf_status check_expectation(txf_loader *loader, const char *key, const txf_node *node, txf_error *error) {
    static const struct {
        const char *key;
        bool by_name;
        txf_option items[9];
    } kinds[] = {
        {"rows", false, {NEEDED("sql", "It is a query."), NEEDED("are", "It lists the rows."), KEY("resource")}},
        {"sends", true, {KEY("key"), KEY("headers"), KEY("body"), KEY("raw"), KEY("partition"), KEY("resource")}},
        {"files", true, {KEY("body"), KEY("raw")}},
        {"replies", false, {KEY("status"), KEY("headers"), KEY("body"), KEY("raw")}},
        {"calls", false, {KEY("http"), KEY("headers"), KEY("body"), KEY("raw")}},
        {"dead_letters",
         false,
         {KEY("flow"), KEY("error"), KEY("code"), KEY("key"), KEY("headers"), KEY("body"), KEY("raw")}},
        {"paused"},
    };
    size_t kind = 0;
    while (strcmp(kinds[kind].key, key) != 0 && kind + 1 < TXF_COUNT(kinds))
        kind++;
    const txf_option *items = kinds[kind].items->key ? kinds[kind].items : nullptr;
    if (kinds[kind].by_name)
        TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_MAP, key, error));
    for (size_t i = 0; i < (kinds[kind].by_name ? node->count : 1); i++)
        TXF_RETURN_ON_ERROR(check_items(loader, kinds[kind].by_name ? node->items[i] : node, key, items, error));
    for (size_t i = 0; kind == 0 && i < node->count; i++) {
        TXF_RETURN_ON_ERROR(txf_node_expect(txf_node_get(node->items[i], "sql"), TXF_NODE_SCALAR, "sql", error));
        TXF_RETURN_ON_ERROR(txf_node_expect(txf_node_get(node->items[i], "are"), TXF_NODE_LIST, "are", error));
    }
    return TXF_OK;
}

static txf_status load_expectations(txf_loader *loader, const txf_node *map, txf_error *error) {
    static const txf_option options[] = {KEY("rows"),  KEY("sends"),        KEY("files"),  KEY("replies"),
                                         KEY("calls"), KEY("dead_letters"), KEY("paused"), {}};
    TXF_RETURN_ON_ERROR(load_keys(loader, map, "expect", options, loader, error));
    if (map->count == 0)
        return txf_refuse(error, map, "Add rows, sends, replies or dead_letters.", "the case expects nothing");
    for (size_t i = 0; i < map->count; i++)
        TXF_RETURN_ON_ERROR(check_expectation(loader, map->keys[i]->text, map->items[i], error));
    return TXF_OK;
}

static txf_status load_case(txf_loader *loader, const txf_node *node, txf_case *out, txf_error *error) {
    static const txf_option options[] = {
        {.key = "name", .offset = offsetof(txf_case, name), .required = true, .doc = "It says what the case shows."},
        FIELD(txf_case, flows, NODE),
        NEEDED("inputs", "It lists what the flows are given."),
        KEY("answers"),
        NEEDED("expect", "It says what must have happened."),
        {},
    };
    TXF_RETURN_ON_ERROR(load_keys(loader, node, "the case", options, out, error));
    out->place = node->place;
    out->expect = txf_node_get(node, "expect");
    const txf_node *list;
    TXF_RETURN_ON_ERROR(get_list(node, "flows", &list, error));
    for (size_t i = 0; i < list->count; i++)
        TXF_RETURN_ON_ERROR(txf_node_expect(list->items[i], TXF_NODE_SCALAR, "a flow's name", error));
    TXF_RETURN_ON_ERROR(get_list(node, "inputs", &list, error));
    out->inputs = txf_arena_zeroed(loader->arena, list->count * sizeof *out->inputs);
    for (; out->input_count < list->count; out->input_count++)
        TXF_RETURN_ON_ERROR(load_input(loader, list->items[out->input_count], &out->inputs[out->input_count], error));
    TXF_RETURN_ON_ERROR(get_list(node, "answers", &list, error));
    out->answers = txf_arena_zeroed(loader->arena, list->count * sizeof *out->answers);
    for (size_t i = 0; i < list->count; i++)
        TXF_RETURN_ON_ERROR(load_answer(loader, list->items[i], &out->answers[out->answer_count++], error));
    return load_expectations(loader, out->expect, error);
}

txf_status txf_cases_load(txf_cases *cases, const char *path, txf_error *error) {
    static const txf_option options[] = {FIELD(txf_cases, postgres, TEXT),
                                         FIELD(txf_cases, env, PAIRS),
                                         FIELD(txf_cases, databases, NODE),
                                         NEEDED("cases", "It lists the cases."),
                                         {}};
    static const txf_option database_options[] = {KEY("type"), KEY("schema"), {}};
    *cases = (txf_cases){};
    txf_host_init(&cases->holder.host);
    txf_loader loader = {.file = &cases->holder, .arena = &cases->holder.arena};
    const txf_node *root;
    const txf_node *list;
    TXF_RETURN_ON_ERROR(txf_read_yaml(&root, path, loader.arena, error));
    TXF_RETURN_ON_ERROR(load_keys(&loader, root, "the file of cases", options, cases, error));
    if (cases->databases)
        TXF_RETURN_ON_ERROR(txf_node_expect(cases->databases, TXF_NODE_MAP, "databases", error));
    for (size_t i = 0; cases->databases && i < cases->databases->count; i++)
        TXF_RETURN_ON_ERROR(
            load_keys(&loader, cases->databases->items[i], "a database", database_options, cases, error));
    TXF_RETURN_ON_ERROR(get_list(root, "cases", &list, error));
    cases->items = txf_arena_zeroed(loader.arena, list->count * sizeof *cases->items);
    for (; cases->count < list->count; cases->count++)
        TXF_RETURN_ON_ERROR(load_case(&loader, list->items[cases->count], &cases->items[cases->count], error));
    return TXF_OK;
}
