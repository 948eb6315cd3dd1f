#include "flow/catalog.h"

typedef struct choice {
    txf_bytes value;
    txf_steps *steps;
} choice;

typedef struct switch_step {
    txf_expression *subject;
    const txf_node *cases;
    choice *choices;
    txf_steps *otherwise;
} switch_step;

static const txf_option options[] = {
    {.key = "switch",
     .type = TXF_OPTION_EXPRESSION,
     .offset = offsetof(switch_step, subject),
     .doc = "The value that picks a case. It is compared as text."},
    {.key = "cases",
     .type = TXF_OPTION_NODE,
     .required = true,
     .offset = offsetof(switch_step, cases),
     .shape = TXF_MAP_OF(TXF_LIST_OF(TXF_REF("step"))),
     .doc = "Steps by value."},
    {.key = "default",
     .type = TXF_OPTION_STEPS,
     .offset = offsetof(switch_step, otherwise),
     .doc = "For any other value. Without it the flow goes on, and `check` notes that."},
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *node, txf_error *error) {
    switch_step *self = step;
    TXF_RETURN_ON_ERROR(txf_node_expect(self->cases, TXF_NODE_MAP, "cases", error));
    self->choices = txf_arena_take(loader->arena, self->cases->count * sizeof *self->choices);
    for (size_t i = 0; i < self->cases->count; i++) {
        self->choices[i].value = txf_bytes_of(self->cases->keys[i]->text);
        TXF_RETURN_ON_ERROR(txf_load_steps(loader, self->cases->items[i], "a case", &self->choices[i].steps, error));
    }
    if (self->otherwise)
        return TXF_OK;
    if (txf_node_get(self->cases, "default"))
        return txf_refuse(error, self->cases->keys[txf_node_index(self->cases, "default")],
                          "Indent default as far as cases. If the value \"default\" is meant, add a default too.",
                          "default is among the cases");
    txf_error *warning = TXF_APPEND(loader->flow->warnings);
    txf_error_set(warning, TXF_OK, "",
                  "this switch has no default, so a message that matches no case passes it untouched");
    txf_error_place(warning, node->place);
    return TXF_OK;
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const switch_step *self = step;
    txf_value value;
    TXF_RETURN_ON_ERROR(txf_evaluate(self->subject, frame, &value, error));
    for (size_t i = 0; i < self->cases->count && value.text.data; i++)
        if (txf_bytes_equal(value.text, self->choices[i].value))
            return txf_run_steps(self->choices[i].steps, frame, error);
    return txf_run_steps(self->otherwise, frame, error);
}

const txf_step_type txf_switch_step = {options, sizeof(switch_step), finish, run};
