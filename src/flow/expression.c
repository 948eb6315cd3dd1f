#include "flow/expression.h"

#include "base/map.h"
#include "base/text.h"
#include "flow/lexer.h"
#include "flow/sandbox.h"
#include "flow/shortcut.h"
#include "message/number.h"

#define TEXT_HINT "For text, put Lua's quotes inside YAML's, as in '\"PAID\"'."

static const char keywords[] = "and break do else elseif end false for function goto if in local nil not or repeat "
                               "return then true until while";

/* A literal that Lua would round, so that it equals its neighbours. */
static bool is_too_long(txf_token token) {
    int64_t integer;
    return token.kind == TXF_TOKEN_NUMBER && !txf_parse_integer(token.text, &integer) &&
           strspn(token.text.data, "0123456789.") == token.text.size && txf_number_is_inexact(token.text);
}

static txf_status check_comparison(const txf_node *node, txf_token operand, txf_error *error) {
    if (txf_bytes_is(operand.text, "null"))
        return txf_refuse(error, node, "Compare with nil.", "JSON null reads as nil, so it never equals null");
    if (is_too_long(operand))
        return txf_refuse(error, node, "Compare its digits as text, as in json.encode(body.id) == \"123\".",
                          "Lua cannot hold the number %.*s exactly", TXF_SHOW(operand.text));
    return TXF_OK;
}

/* `source` follows the name decimal. Lua asks no method when it compares values of different types. */
static bool equates_decimal_with_number(const char *source, txf_token second_last, txf_token last) {
    int depth = 0;
    txf_token token;
    do {
        token = txf_lex(&source);
        depth += txf_bytes_is(token.text, "(") - txf_bytes_is(token.text, ")");
    } while (depth > 0 && token.kind != TXF_TOKEN_END);
    return (second_last.kind == TXF_TOKEN_NUMBER && txf_is_one_of(last.text, "== ~=")) ||
           (txf_is_one_of(txf_lex(&source).text, "== ~=") && txf_lex(&source).kind == TXF_TOKEN_NUMBER);
}

static txf_status check_habits(const txf_node *node, const char *source, txf_error *error) {
    static const char *const habits[][2] = {{"!=", "In Lua, write ~=."},
                                            {"!", "In Lua, write not."},
                                            {"&&", "In Lua, write and."},
                                            {"||", "In Lua, write or."}};
    txf_token last = {0};
    txf_token second_last = {0};
    for (txf_token token; (token = txf_lex(&source)).kind != TXF_TOKEN_END; last = token) {
        for (size_t i = 0; i < TXF_COUNT(habits); i++)
            if (txf_bytes_is(token.text, habits[i][0]))
                return txf_refuse(error, node, habits[i][1], "Lua has no operator %s", habits[i][0]);
        if (txf_is_one_of(last.text, "== ~="))
            TXF_RETURN_ON_ERROR(check_comparison(node, token, error));
        if (txf_bytes_is(token.text, "decimal") && !txf_bytes_is(last.text, ".") &&
            equates_decimal_with_number(source, second_last, last))
            return txf_refuse(error, node, "Make both decimals, as in decimal(body.x) == decimal(0).",
                              "a decimal never equals a plain number");
        if (txf_is_one_of(token.text, "== ~=") && !txf_bytes_is(second_last.text, "."))
            TXF_RETURN_ON_ERROR(check_comparison(node, last, error));
        second_last = last;
    }
    return TXF_OK;
}

static const char *syntax_hint(const char *source, const txf_error *error) {
    if (strstr(source, "${"))
        return "${...} is not expanded in Lua. Write env.NAME.";
    return strstr(error->message, "near '='") ? "To compare, write ==." : "This value is a Lua expression. " TEXT_HINT;
}

/* What env.NAME or env["NAME"] gives is not printed either. */
static void keep_secrets(txf_loader *loader, const char *source) {
    for (txf_token token; (token = txf_lex(&source)).kind != TXF_TOKEN_END;) {
        const char *ahead = source;
        if (!txf_bytes_is(token.text, "env") || !txf_is_one_of(txf_lex(&ahead).text, ". ["))
            continue;
        token = txf_lex(&ahead);
        bool quoted = token.kind == TXF_TOKEN_STRING;
        const char *name =
            txf_arena_text(loader->arena, (txf_bytes){token.text.data + quoted, token.text.size - 2U * quoted});
        txf_log_keep_secret(&loader->file->host.log, txf_arena_copy(loader->arena, txf_bytes_of(getenv(name))),
                            txf_bytes_of(txf_arena_printf(loader->arena, "${%s}", name)));
    }
}

/* 007 is 7 to Lua, and 2027-01-02 is 2024. */
static bool is_text_that_looks_like_numbers(const char *source) {
    size_t size = strlen(source);
    if (strspn(source, "0123456789-") != size)
        return false;
    return (source[0] == '0' && size > 1) || (size > 1 && strchr(source + 1, '-'));
}

static void collect_locals(const char *source, txf_map *locals) {
    bool declaring = false;
    for (txf_token token; (token = txf_lex(&source)).kind != TXF_TOKEN_END;) {
        if (txf_is_one_of(token.text, "local for function goto ::"))
            declaring = true;
        else if (declaring && token.kind == TXF_TOKEN_NAME && !txf_is_one_of(token.text, keywords))
            txf_map_put(locals, token.text, locals);
        else
            declaring &= txf_is_one_of(token.text, ", ( < >");
    }
}

static txf_status check_globals(const txf_loader *loader, const txf_node *node, const char *source,
                                const txf_map *locals, txf_error *error) {
    txf_token last = {0};
    int braces = 0;
    for (txf_token token; (token = txf_lex(&source)).kind != TXF_TOKEN_END; last = token) {
        const char *ahead = source;
        bool is_field = txf_is_one_of(last.text, ". :") ||
                        (braces > 0 && txf_is_one_of(last.text, "{ , ;") && txf_bytes_is(txf_lex(&ahead).text, "="));
        braces += txf_bytes_is(token.text, "{") - txf_bytes_is(token.text, "}");
        if (token.kind != TXF_TOKEN_NAME || is_field || txf_is_one_of(token.text, keywords) ||
            txf_map_get(locals, token.text))
            continue;
        if (txf_bytes_is(token.text, "error") && !loader->has_error)
            return txf_refuse(error, node, "Use it in a catch or in failure steps. To fail, use the step throw.",
                              "there is no error here");
        if (txf_is_one_of(token.text, TXF_ROOT_NAMES " " TXF_LUA_GLOBALS))
            continue;
        txf_nearest nearest = {.wanted = token.text};
        txf_nearest_offer_words(&nearest, TXF_ROOT_NAMES " " TXF_LUA_GLOBALS);
        const char *hint =
            nearest.distance <= 2 && nearest.distance < token.text.size / 2 + 1
                ? txf_arena_printf(loader->arena, "Did you mean \"%.*s\"? " TEXT_HINT, TXF_SHOW(nearest.best))
                : "A field of the message is body.NAME. " TEXT_HINT;
        ahead = source;
        if (txf_bytes_is(txf_lex(&ahead).text, "="))
            hint = "Declare it with local, or keep it in vars.NAME.";
        return txf_refuse(error, node, hint, "unknown global \"%.*s\"", TXF_SHOW(token.text));
    }
    return TXF_OK;
}

static txf_status check_code(txf_loader *loader, const txf_node *node, const char *source, bool statements,
                             txf_error *error) {
    TXF_RETURN_ON_ERROR(check_habits(node, source, error));
    if (txf_lua_check_syntax(source, statements, error)) {
        txf_error_hint(error, "%s",
                       statements && !strstr(source, "${") ? "This value is Lua statements."
                                                           : syntax_hint(source, error));
        return txf_error_place(error, node->place);
    }
    keep_secrets(loader, source);
    txf_map locals = {0};
    collect_locals(source, &locals);
    txf_status status = check_globals(loader, node, source, &locals, error);
    txf_map_free(&locals);
    return status;
}

txf_status txf_compile_expression(txf_loader *loader, const txf_node *node, const char *source, txf_expression **out,
                                  txf_error *error) {
    if (is_text_that_looks_like_numbers(source))
        return txf_refuse(error, node, TEXT_HINT, "Lua would read %s as arithmetic on numbers", source);
    TXF_RETURN_ON_ERROR(check_code(loader, node, source, false, error));
    *out = txf_arena_take(loader->arena, sizeof **out);
    **out = (txf_expression){source, txf_shortcut_compile(source, loader->arena)};
    return TXF_OK;
}

txf_status txf_load_lua(txf_loader *loader, const txf_node *node, const char **out, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_code(node, "the Lua", true, out, error));
    *out = txf_arena_text(loader->arena, txf_bytes_of(*out)); /* An alias may be an expression elsewhere. */
    return check_code(loader, node, *out, true, error);
}

txf_status txf_load_expression(txf_loader *loader, const txf_node *node, const char *what, txf_expression **out,
                               txf_error *error) {
    const char *source;
    if (node->kind != TXF_NODE_SCALAR)
        return txf_refuse(error, node, "To build a table, put Lua's braces in quotes, as in \"{id = body.id}\".",
                          "%s must be a Lua expression, and is a YAML %s", what,
                          node->kind == TXF_NODE_MAP ? "map" : "list");
    TXF_RETURN_ON_ERROR(txf_node_code(node, what, true, &source, error));
    return txf_compile_expression(loader, node, source, out, error);
}

txf_status txf_evaluate(const txf_expression *expression, txf_frame *frame, txf_value *out, txf_error *error) {
    if (expression->shortcut && txf_shortcut_evaluate(expression->shortcut, frame, out))
        return TXF_OK;
    return txf_lua_evaluate(expression->source, frame, out, error);
}

txf_status txf_load_expressions(txf_loader *loader, const txf_node *map, const char *what, txf_expressions *out,
                                txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_expect(map, TXF_NODE_MAP, what, error));
    *out = (txf_expressions){map->count, txf_arena_take(loader->arena, map->count * sizeof *out->items)};
    for (size_t i = 0; i < map->count; i++) {
        out->items[i].name = map->keys[i];
        TXF_RETURN_ON_ERROR(
            txf_load_expression(loader, map->items[i], map->keys[i]->text, &out->items[i].expression, error));
    }
    return TXF_OK;
}

txf_status txf_merge_headers(const txf_expressions *edits, txf_frame *frame, txf_headers *headers, txf_error *error) {
    for (size_t i = 0; i < edits->count; i++) {
        txf_value value;
        TXF_RETURN_ON_ERROR(txf_evaluate(edits->items[i].expression, frame, &value, error));
        *headers = txf_headers_with(*headers, txf_bytes_of(edits->items[i].name->text), value, frame->arena);
    }
    return TXF_OK;
}

txf_status txf_override(const txf_expression *expression, txf_frame *frame, txf_bytes *out, txf_error *error) {
    txf_value value = txf_string_value(*out);
    if (expression)
        TXF_RETURN_ON_ERROR(txf_evaluate(expression, frame, &value, error));
    *out = value.text;
    return TXF_OK;
}

txf_status txf_load_target(txf_loader *loader, const txf_node *node, txf_path **out, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_SCALAR, "a path", error));
    *out = txf_arena_take(loader->arena, sizeof **out);
    const char *end = node->text;
    if (!txf_path_parse(*out, &end, loader->arena) || *end || !txf_path_is_settable(*out))
        return txf_refuse(
            error, node,
            "Set body, body.NAME, raw, key, headers.NAME or vars.NAME. Write an unusual name as in headers[\"x-id\"].",
            "cannot set \"%s\"", node->text);
    return TXF_OK;
}
