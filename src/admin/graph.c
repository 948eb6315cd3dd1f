/* It is drawn from the file's own text, in which ${NAME} has not been replaced. */
#include "admin/graph.h"

#include "base/text.h"
#include "flow/catalog.h"

enum { LONGEST_DETAIL = 72, MOST_BOXES = 500 };

typedef TXF_LIST(txf_arrow) loose_ends; /* Arrows that wait for the next box. */

typedef struct drawing {
    txf_graph *graph;
    const txf_log *log;
    size_t rows; /* In use. */
} drawing;

static const char *summarize(drawing *self, const char *text) {
    txf_buffer line = {};
    for (const char *at = text + strspn(text, " \t\r\n"); *at; at += strspn(at, " \t\r\n")) {
        size_t size = strcspn(at, " \t\r\n");
        txf_buffer_printf(&line, "%s%.*s", line.size ? " " : "", (int)size, at);
        at += size;
    }
    txf_buffer clean = {};
    txf_log_redact(self->log, &clean, txf_buffer_bytes(&line));
    txf_buffer_free(&line);
    if (clean.size > LONGEST_DETAIL) {
        for (clean.size = LONGEST_DETAIL; (clean.data[clean.size] & 0xc0) == 0x80;)
            clean.size--;
        txf_buffer_add_text(&clean, "…");
    }
    return txf_buffer_finish(&clean, &self->graph->arena).data;
}

/* A URL's user and query may hold a key. */
static const char *without_credentials(drawing *self, const char *url) {
    const char *host = strstr(url, "://") ? strstr(url, "://") + 3 : url;
    const char *at_sign = memrchr(host, '@', strcspn(host, "/"));
    const char *rest = at_sign ? at_sign + 1 : host;
    return txf_arena_printf(&self->graph->arena, "%.*s%.*s", (int)(host - url), url, (int)strcspn(rest, "?"), rest);
}

static size_t add_box(drawing *self, txf_box box, loose_ends *ends) {
    txf_graph *graph = self->graph;
    for (size_t i = 0; i < ends->count; i++) {
        box.column = TXF_MAX(box.column, graph->boxes.items[ends->items[i].from].column + 1);
        *TXF_APPEND(graph->arrows) = (txf_arrow){ends->items[i].from, graph->boxes.count, ends->items[i].label};
    }
    ends->count = 0;
    self->rows = TXF_MAX(self->rows, box.row + 1);
    *TXF_APPEND(graph->boxes) = box;
    return graph->boxes.count - 1;
}

static void add_steps(drawing *self, const txf_node *steps, size_t row, loose_ends *ends);

static void add_branch(drawing *self, const txf_node *steps, size_t from, const char *label, size_t row,
                       loose_ends *ends) {
    loose_ends own = {};
    *TXF_APPEND(own) = (txf_arrow){from, .label = summarize(self, label)};
    add_steps(self, steps, row, &own);
    for (size_t i = 0; i < own.count; i++)
        *TXF_APPEND(*ends) = own.items[i];
    free(own.items);
}

/* Whether the flow can go on past the step without entering any of its lists. */
static bool can_be_passed(const txf_node *step, const char *kind) {
    return !txf_is_one_of(txf_bytes_of(kind), "stop throw rethrow try do each") && !txf_node_get(step, "else") &&
           !txf_node_get(step, "default");
}

static void add_lists(drawing *self, const txf_node *step, const char *kind, size_t box, loose_ends *ends) {
    size_t row = self->graph->boxes.items[box].row;
    bool row_is_free = !can_be_passed(step, kind);
    loose_ends dropped = {};
    for (size_t i = 0; i < step->count; i++) {
        const char *key = step->keys[i]->text;
        const txf_node *value = step->items[i];
        bool is_cases = strcmp(key, "cases") == 0;
        bool ends_flow = txf_is_one_of(txf_bytes_of(key), "on_repeat on_late on_timeout");
        if (!is_cases && !ends_flow && !txf_is_one_of(txf_bytes_of(key), "then else do try catch default"))
            continue;
        for (size_t j = 0; j < (is_cases ? value->count : 1); j++, row_is_free = false)
            add_branch(self, is_cases ? value->items[j] : value, box,
                       is_cases                 ? value->keys[j]->text
                       : strcmp(key, kind) == 0 ? ""
                                                : key,
                       row_is_free ? row : self->rows, ends_flow ? &dropped : ends);
    }
    free(dropped.items);
}

static void add_step(drawing *self, const txf_node *step, size_t row, loose_ends *ends) {
    const txf_step_type *const *type = txf_step_types;
    while (step->kind == TXF_NODE_MAP && !txf_node_get(step, (*type)->options->key))
        type++;
    const char *kind = step->kind == TXF_NODE_MAP ? (*type)->options->key : step->text;
    const txf_node *value = txf_node_get(step, kind);
    const char *detail = value && value->kind == TXF_NODE_SCALAR ? value->text : "";
    for (size_t i = 0; value && value->kind == TXF_NODE_MAP && i < value->count; i++)
        detail = txf_arena_printf(&self->graph->arena, "%.*s%s%s", 2 * LONGEST_DETAIL, detail, i ? ", " : "",
                                  value->keys[i]->text);
    detail = summarize(self, strcmp(kind, "http") == 0 ? without_credentials(self, detail) : detail);
    size_t box = add_box(self, (txf_box){kind, detail, .row = row}, ends);
    add_lists(self, step, kind, box, ends);
    if (can_be_passed(step, kind))
        *TXF_APPEND(*ends) = (txf_arrow){box, .label = ""};
}

static void add_steps(drawing *self, const txf_node *steps, size_t row, loose_ends *ends) {
    for (size_t i = 0; i < steps->count && self->graph->boxes.count < MOST_BOXES; i++)
        add_step(self, steps->items[i], row, ends);
}

void txf_graph_make(txf_graph *out, const txf_flow *flow, const txf_log *log) {
    *out = (txf_graph){};
    drawing self = {out, log};
    loose_ends ends = {};
    for (size_t i = 0; i < flow->sources.count; i++) {
        if (flow->sources.items[i]->timeout_steps) /* They are drawn at their aggregate step. */
            continue;
        const txf_input_spec *input = &flow->sources.items[i]->input;
        txf_box box = {input->type->key, summarize(&self, input->name), .row = i, .is_input = true};
        size_t added = add_box(&self, box, &(loose_ends){});
        *TXF_APPEND(ends) = (txf_arrow){added, .label = ""};
    }
    add_steps(&self, txf_node_get(flow->node, "steps"), 0, &ends);
    static const char *const aftermaths[] = {"catch", "failure"};
    for (size_t i = 0; i < TXF_COUNT(aftermaths); i++) {
        const txf_node *steps = txf_node_get(flow->node, aftermaths[i]);
        if (steps && steps->kind == TXF_NODE_LIST)
            add_branch(&self, steps, 0, aftermaths[i], self.rows, &ends);
    }
    free(ends.items);
}

void txf_graph_free(txf_graph *graph) {
    free(graph->boxes.items);
    free(graph->arrows.items);
    txf_arena_free(&graph->arena);
}
