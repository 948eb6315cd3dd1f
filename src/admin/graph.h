/* A flow as boxes and arrows. */
#ifndef TXF_ADMIN_GRAPH_H
#define TXF_ADMIN_GRAPH_H

#include "flow/flow.h"

typedef struct txf_box {
    const char *kind;   /* A step's key, or an input's. */
    const char *detail; /* One line, as the file has it. May be empty. */
    size_t column, row;
    bool is_input;
} txf_box;

typedef struct txf_arrow {
    size_t from, to;
    const char *label; /* May be empty. */
} txf_arrow;

typedef struct txf_graph {
    TXF_LIST(txf_box) boxes;
    TXF_LIST(txf_arrow) arrows;
    txf_arena arena;
} txf_graph;

void txf_graph_make(txf_graph *out, const txf_flow *flow, const txf_log *log);
void txf_graph_free(txf_graph *graph);

#endif
