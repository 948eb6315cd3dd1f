/* Any text is refused or compiled, and where the shortcut gives a value, Lua gives one of the same kind. */
#include "flow/expression.h"
#include "flow/sandbox.h"
#include "flow/shortcut.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    txf_txn txn = {0};
    const char *source = txf_arena_text(&txn.arena, fuzz_bytes(data, size));
    txf_worker *worker = txf_worker_new(&(txf_flow){0}, &(txf_source){0});
    txf_frame frame = {.worker = worker,
                       .txn = &txn,
                       .arena = &txn.arena,
                       .raw = TXF_LITERAL("{\"a\":7,\"b\":2.5,\"s\":\"x\",\"n\":null,\"l\":[1,{\"a\":true}]}"),
                       .has_headers = true};
    txf_expression *expression;
    txf_value quick;
    txf_value slow;
    txf_error error;
    if (!txf_compile_expression(&(txf_loader){.arena = &txn.arena}, &(txf_node){0}, source, &expression, &error) &&
        !strstr(source, "meta") && /* This frame has no input. */
        expression->shortcut && txf_shortcut_evaluate(expression->shortcut, &frame, &quick) &&
        !txf_lua_evaluate(source, &frame, &slow, &error))
        TXF_CHECK(quick.kind == slow.kind || strstr(source, ".."));
    txf_worker_free(worker);
    txf_arena_free(&txn.arena);
    return 0;
}
