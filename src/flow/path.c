#include "flow/frame.h"

#include "base/text.h"

enum { DEEPEST_PATH = 32 };

txf_root txf_root_named(txf_bytes name) {
    static const char *const names[] = {"body", "raw", "key", "headers", "meta", "vars", "error"};
    txf_root root = TXF_ROOT_BODY;
    while (root < TXF_ROOT_NONE && !txf_bytes_is(name, names[root]))
        root++;
    return root;
}

static txf_bytes name_at(const char *at) {
    txf_bytes name = {at, 0};
    while (name.size ? txf_is_name_part(at[name.size]) : txf_is_name_start(*at))
        name.size++;
    return name;
}

/* Gives the end of the selector that starts here, or NULL. */
static const char *parse_selector(txf_selector *out, const char *at) {
    *out = (txf_selector){0};
    if (*at == '.') {
        out->name = name_at(at + 1);
        return out->name.size ? at + 1 + out->name.size : NULL;
    }
    if (*at++ != '[')
        return NULL;
    if (*at == '"' || *at == '\'') {
        out->name = (txf_bytes){at + 1, strcspn(at + 1, *at == '"' ? "\"\\\n" : "'\\\n")};
        const char *end = at + 1 + out->name.size;
        return end[0] == *at && end[1] == ']' ? end + 2 : NULL;
    }
    txf_bytes digits = {at, strspn(at, "0123456789")};
    return txf_parse_integer(digits, &out->index) && at[digits.size] == ']' ? at + digits.size + 1 : NULL;
}

bool txf_path_parse(txf_path *out, const char **at, txf_arena *arena) {
    txf_bytes root = name_at(*at);
    *out = (txf_path){.root = txf_root_named(root)};
    if (out->root == TXF_ROOT_NONE)
        return false;
    txf_selector selectors[DEEPEST_PATH + 1];
    const char *end = *at + root.size;
    for (const char *next; (next = parse_selector(&selectors[out->depth], end)); end = next)
        if (++out->depth > DEEPEST_PATH)
            return false;
    for (size_t i = 0; i < out->depth; i++)
        selectors[i].name = txf_arena_copy(arena, selectors[i].name);
    out->selectors = txf_arena_clone(arena, selectors, out->depth * sizeof *selectors);
    out->text = txf_arena_text(arena, txf_bytes_between(*at, end));
    *at = end;
    return true;
}

bool txf_path_is_settable(const txf_path *path) {
    bool has_name = path->depth && path->selectors[0].name.data;
    return path->root == TXF_ROOT_BODY || (path->root <= TXF_ROOT_KEY && path->depth == 0) ||
           (path->root == TXF_ROOT_HEADERS && has_name && path->depth == 1) ||
           (path->root == TXF_ROOT_VARS && has_name);
}
