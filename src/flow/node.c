#include "flow/node.h"

size_t txf_node_index(const txf_node *map, const char *key) {
    size_t i = 0;
    while (i < map->count && strcmp(map->keys[i]->text, key) != 0)
        i++;
    return i;
}

const txf_node *txf_node_get(const txf_node *map, const char *key) {
    size_t i = txf_node_index(map, key);
    return i < map->count ? map->items[i] : NULL;
}

txf_status txf_node_expect(const txf_node *node, txf_node_kind kind, const char *what, txf_error *error) {
    static const char *const names[] = {"a single value", "a list", "a map"};
    static const char *const hints[] = {
        "If the value starts with { or [, or has a colon and a space in it, put it in quotes.",
        "Start each item on a line of its own, with a dash.",
        "Write each entry as KEY: VALUE, indented on a line of its own.",
    };
    if (node->kind == kind)
        return TXF_OK;
    bool empty = node->kind == TXF_NODE_SCALAR && !node->text[0];
    return txf_refuse(error, node, hints[kind], "%s must be %s, and is %s", what, names[kind],
                      empty ? "empty" : names[node->kind]);
}

txf_status txf_node_code(const txf_node *node, const char *what, bool has_dash_comments, const char **out,
                         txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_SCALAR, what, error));
    if (node->cut_by_comment)
        return txf_refuse(error, node,
                          "Put the whole value in quotes, or on the next line after a |. If it is a "
                          "comment, put a space after the #.",
                          "a # cuts %s short: YAML takes the rest of the line for a comment", what);
    if (node->folds_dashes && has_dash_comments)
        return txf_refuse(error, node, "Start the value with a | to keep its lines apart.",
                          "YAML folds the lines of %s into one, so the -- comment would swallow the rest", what);
    if (!node->text[strspn(node->text, " \t\n")])
        return txf_refuse(error, node, "Give it a value, or remove it.", "%s is empty", what);
    *out = node->text;
    return TXF_OK;
}
