/* Whatever parses can be read, and an edit of it parses and reads back. */
#include "fuzz.h"
#include "message/json.h"

static void edit(const txf_json *json, const txf_selector *path, size_t depth, txf_value value, txf_arena *arena) {
    txf_bytes text;
    txf_json edited;
    txf_error error;
    txf_json_get(json, path, depth, arena);
    if (txf_json_set(&text, json, path, depth, value, arena, &error))
        return;
    txf_status status = txf_json_parse(&edited, text, arena, &error);
    TXF_CHECK(status == TXF_OK);
    txf_value read = txf_json_get(&edited, path, depth, arena);
    bool next_element_moves_up = value.kind == TXF_MISSING && !path[depth - 1].name.data;
    TXF_CHECK(next_element_moves_up ||
              (read.kind == value.kind && (!value.text.data || txf_bytes_equal(read.text, value.text))));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const txf_selector steps[] = {{TXF_LITERAL("a")}, {TXF_LITERAL("\n")}, {.index = 1}, {.index = 2}};
    txf_arena arena = {0};
    txf_json json;
    txf_error error;
    bool valid = txf_json_parse(&json, fuzz_bytes(data, size), &arena, &error) == TXF_OK;
    for (size_t i = 0; valid && i < 2 * TXF_COUNT(steps) * TXF_COUNT(steps); i++) {
        txf_selector path[] = {steps[i / 2 % TXF_COUNT(steps)], steps[i / 2 / TXF_COUNT(steps)]};
        edit(&json, path, 1 + i % 2, txf_string_value(fuzz_bytes(data, size)), &arena);
        edit(&json, path, 1 + i % 2, TXF_MISSING_VALUE, &arena);
    }
    txf_arena_free(&arena);
    return 0;
}
