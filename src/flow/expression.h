/* Expressions are Lua. The simple ones have a shortcut that gives the same value without calling it. */
#ifndef TXF_FLOW_EXPRESSION_H
#define TXF_FLOW_EXPRESSION_H

#include "flow/frame.h"
#include "flow/loader.h"

typedef struct txf_expression {
    const char *source;
    const struct txf_shortcut *shortcut; /* May be NULL. */
} txf_expression;

txf_status txf_load_expression(txf_loader *loader, const txf_node *node, const char *what, txf_expression **out,
                               txf_error *error);
txf_status txf_compile_expression(txf_loader *loader, const txf_node *node, const char *source, txf_expression **out,
                                  txf_error *error);

/* Lua's nil is TXF_MISSING, and the helper `null` TXF_NULL. The value lives as long as the transaction. */
txf_status txf_evaluate(const txf_expression *expression, txf_frame *frame, txf_value *out, txf_error *error);

/* Text with {{ expressions }} in it. */
typedef struct txf_template {
    txf_bytes literal;          /* What comes before the expression. */
    txf_expression *expression; /* NULL in the last piece. */
    struct txf_template *next;
} txf_template;

txf_status txf_load_template(txf_loader *loader, const txf_node *node, const char *what, txf_template **out,
                             txf_error *error);

/* A nil is written as "nil" if `lenient`, and is otherwise an error. */
txf_status txf_render(const txf_template *template, txf_frame *frame, bool lenient, txf_bytes *out, txf_error *error);

#endif
