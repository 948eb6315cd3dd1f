#include "flow/step.h"

typedef struct set_step {
    txf_expressions values;
    txf_path **targets;
} set_step;

static const txf_option options[] = {
    {.key = "set",
     .type = TXF_OPTION_EXPRESSIONS,
     .offset = offsetof(set_step, values),
     .doc = "Assigns each to the path that names it, in written order. nil removes a field."},
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *, txf_error *error) {
    set_step *self = step;
    self->targets = txf_arena_take(loader->arena, self->values.count * sizeof(txf_path *));
    for (size_t i = 0; i < self->values.count; i++)
        TXF_RETURN_ON_ERROR(txf_load_target(loader, self->values.items[i].name, &self->targets[i], error));
    return TXF_OK;
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const set_step *self = step;
    for (size_t i = 0; i < self->values.count; i++) {
        txf_value value;
        TXF_RETURN_ON_ERROR(txf_evaluate(self->values.items[i].expression, frame, &value, error));
        if (txf_frame_set(frame, self->targets[i], value, error))
            return txf_error_prefix(error, "cannot set %s", self->targets[i]->text);
    }
    return TXF_OK;
}

const txf_step_type txf_set_step = {options, sizeof(set_step), finish, run};
