#include "flow/catalog.h"
#include "flow/sandbox.h"

typedef struct lua_step {
    const txf_node *node;
    const char *code;
} lua_step;

static const txf_option options[] = {
    {.key = "lua",
     .type = TXF_OPTION_NODE,
     .offset = offsetof(lua_step, node),
     .shape = TXF_SCALAR,
     .doc = "Statements, which may change `body`, `raw`, `key`, `headers` and `vars`."},
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *, txf_error *error) {
    lua_step *self = step;
    return txf_load_lua(loader, self->node, &self->code, error);
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    return txf_lua_evaluate(((const lua_step *)step)->code, frame, NULL, error);
}

const txf_step_type txf_lua_step = {options, sizeof(lua_step), finish, run};
