#include "flow/expression.h"

#include "base/text.h"
#include "flow/lexer.h"

/* The closing braces of a table or a string inside the expression do not count. */
static const char *find_closing_braces(const char *at) {
    int depth = 0;
    for (txf_token token; (token = txf_lex(&at)).kind != TXF_TOKEN_END;) {
        if (depth == 0 && txf_bytes_is(token.text, "}") && *at == '}')
            return at - 1;
        depth += txf_bytes_is(token.text, "{") - txf_bytes_is(token.text, "}");
    }
    return NULL;
}

txf_status txf_load_template(txf_loader *loader, const txf_node *node, const char *what, txf_template **out,
                             txf_error *error) {
    const char *at;
    TXF_RETURN_ON_ERROR(txf_node_code(node, what, false, &at, error));
    const char *end = at + txf_trim(txf_bytes_of(at)).size + strspn(at, " \t\r\n");
    for (;; out = &(*out)->next) {
        *out = txf_arena_zeroed(loader->arena, sizeof **out);
        const char *open = strstr(at, "{{");
        txf_buffer literal = {0};
        txf_status status = txf_expand(loader, node, txf_bytes_between(at, open ? open : end), &literal, error);
        (*out)->literal = txf_buffer_finish(&literal, loader->arena);
        if (!open || status != TXF_OK)
            return status;
        const char *close = find_closing_braces(open + 2);
        txf_bytes source = txf_trim(txf_bytes_between(open + 2, close ? close : open + 2));
        if (source.size == 0)
            return txf_refuse(error, node, "Write {{ EXPRESSION }}.",
                              close ? "a {{ }} is empty" : "a {{ is not closed");
        TXF_RETURN_ON_ERROR(
            txf_compile_expression(loader, node, txf_arena_text(loader->arena, source), &(*out)->expression, error));
        at = close + 2;
    }
}

txf_status txf_render(const txf_template *template, txf_frame *frame, bool lenient, txf_bytes *out, txf_error *error) {
    *out = template->literal;
    if (!template->expression)
        return TXF_OK;
    txf_buffer text = {0};
    txf_status status = TXF_OK;
    for (; template && status == TXF_OK; template = template->next) {
        txf_value value = txf_string_value(TXF_LITERAL(""));
        if (template->expression)
            status = txf_evaluate(template->expression, frame, &value, error);
        if (status == TXF_OK && txf_value_is_nil(value) && !lenient)
            status =
                txf_fail_coded(error, TXF_INVALID, "missing-field", "{{ %s }} is nil", template->expression->source);
        txf_buffer_add(&text, template->literal);
        if (status == TXF_OK)
            txf_buffer_add(&text, txf_value_is_nil(value) ? TXF_LITERAL("nil") : value.text);
    }
    *out = txf_buffer_finish(&text, &frame->txn->arena);
    return status;
}
