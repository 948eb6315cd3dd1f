#include "flow/step.h"

typedef struct assignment {
    txf_path target;
    txf_expression *value;
} assignment;

typedef struct set_step {
    const txf_node *map;
    assignment *assignments;
} set_step;

static const txf_option options[] = {
    {.key = "set",
     .type = TXF_OPTION_NODE,
     .offset = offsetof(set_step, map),
     .doc = "Expressions by the path that each is assigned to, in written order. nil removes a field."},
    {0},
};

static bool is_settable(const txf_path *path) {
    bool has_name = path->depth && path->selectors[0].name.data;
    return path->root == TXF_ROOT_BODY || (path->root <= TXF_ROOT_KEY && path->depth == 0) ||
           (path->root == TXF_ROOT_HEADERS && has_name && path->depth == 1) ||
           (path->root == TXF_ROOT_VARS && has_name);
}

static txf_status finish(void *step, txf_loader *loader, const txf_node *node, txf_error *error) {
    (void)node;
    set_step *self = step;
    TXF_RETURN_ON_ERROR(txf_node_expect(self->map, TXF_NODE_MAP, "set", error));
    self->assignments = txf_arena_take(loader->arena, self->map->count * sizeof *self->assignments);
    for (size_t i = 0; i < self->map->count; i++) {
        const txf_node *key = self->map->keys[i];
        assignment *each = &self->assignments[i];
        const char *end = key->text;
        if (!txf_path_parse(&each->target, &end, loader->arena) || *end || !is_settable(&each->target))
            return txf_refuse(error, key,
                              "Set body, body.NAME, raw, key, headers.NAME or vars.NAME. Write an unusual "
                              "name as in headers[\"x-id\"].",
                              "cannot set \"%s\"", key->text);
        TXF_RETURN_ON_ERROR(txf_load_expression(loader, self->map->items[i], key->text, &each->value, error));
    }
    return TXF_OK;
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const set_step *self = step;
    for (const assignment *each = self->assignments; each < self->assignments + self->map->count; each++) {
        txf_value value;
        TXF_RETURN_ON_ERROR(txf_evaluate(each->value, frame, &value, error));
        if (txf_frame_set(frame, &each->target, value, error))
            return txf_error_prefix(error, "cannot set %s", each->target.text);
    }
    return TXF_OK;
}

const txf_step_type txf_set_step = {options, sizeof(set_step), finish, run};
