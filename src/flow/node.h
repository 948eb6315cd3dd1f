/* A flow file as a tree, with the place of everything in it. */
#ifndef TXF_FLOW_NODE_H
#define TXF_FLOW_NODE_H

#include "base/arena.h"
#include "base/error.h"

enum { TXF_MAX_FILE_SIZE = 1024 * 1024, TXF_MAX_FILE_DEPTH = 64 };

typedef enum txf_node_kind { TXF_NODE_SCALAR, TXF_NODE_LIST, TXF_NODE_MAP } txf_node_kind;

typedef struct txf_node {
    txf_node_kind kind;
    const char *place; /* FILE:LINE:COLUMN */
    const char *text;  /* A scalar's. */
    bool quoted;
    bool cut_by_comment;                   /* A # ended it, and what follows does not look like a comment. */
    bool folds_dashes;                     /* YAML joined its lines, so a -- comment swallows those after it. */
    const struct txf_node **keys, **items; /* A list has no keys. */
    size_t count;
} txf_node;

txf_status txf_yaml_parse(const txf_node **out, const char *path, txf_bytes text, txf_arena *arena, txf_error *error);

/* The place of a key in a map, or `map->count`. */
size_t txf_node_index(const txf_node *map, const char *key);
const txf_node *txf_node_get(const txf_node *map, const char *key);

/* Sets a TXF_INVALID error at the node, with its remedy. */
#define txf_refuse(error, node, hint, ...)                                                                             \
    (txf_error_set(error, TXF_INVALID, "", __VA_ARGS__), txf_error_hint(error, "%s", hint),                            \
     txf_error_place(error, (node)->place), TXF_INVALID)

txf_status txf_node_expect(const txf_node *node, txf_node_kind kind, const char *what, txf_error *error);

/* Gives the text of SQL, Lua or a template, unless YAML has silently changed its meaning. */
txf_status txf_node_code(const txf_node *node, const char *what, bool has_dash_comments, const char **out,
                         txf_error *error);

#endif
