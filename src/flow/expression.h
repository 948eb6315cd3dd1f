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

/* Statements, for the step `lua`. */
txf_status txf_load_lua(txf_loader *loader, const txf_node *node, const char **out, txf_error *error);

typedef struct txf_expressions {
    size_t count;
    struct txf_named_expression {
        const txf_node *name;
        txf_expression *expression;
    } *items;
} txf_expressions;

txf_status txf_load_expressions(txf_loader *loader, const txf_node *map, const char *what, txf_expressions *out,
                                txf_error *error);

/* Gives *headers with each expression's value under its name. nil removes a header. */
txf_status txf_merge_headers(const txf_expressions *edits, txf_frame *frame, txf_headers *headers, txf_error *error);

/* Gives the expression's value as bytes, or leaves *out alone if the expression is NULL. */
txf_status txf_override(const txf_expression *expression, txf_frame *frame, txf_bytes *out, txf_error *error);

/* A path that can be set. */
txf_status txf_load_target(txf_loader *loader, const txf_node *node, txf_path **out, txf_error *error);

/* Text with {{ expressions }} in it. */
typedef struct txf_template {
    txf_bytes literal;          /* What comes before the expression. */
    txf_expression *expression; /* NULL in the last piece. */
    struct txf_template *next;
} txf_template;

txf_status txf_load_template(txf_loader *loader, const txf_node *node, const char *what, txf_template **out,
                             txf_error *error);

typedef enum txf_rendering {
    TXF_AS_NAME, /* A nil is an error, as it is in a URL or a path. */
    TXF_AS_TEXT, /* A nil is written as "nil". */
    TXF_AS_URL,  /* Values are percent-encoded. */
    TXF_AS_PATH, /* A value cannot lead out of its directory. */
} txf_rendering;

txf_status txf_render(const txf_template *template, txf_frame *frame, txf_rendering rendering, txf_bytes *out,
                      txf_error *error);

#endif
