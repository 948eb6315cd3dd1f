/* Whatever a payload is, the JSON converter writes valid JSON for its expansion. */
#include "base/text.h"
#include "fuzz.h"
#include "message/connect.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    txf_arena arena = {0};
    txf_connect_schema string = {.type = TXF_CONNECT_STRING};
    for (int keep = 0; keep < 2; keep++) {
        txf_connect_datum datum = {&string, {fuzz_bytes(data, size)}};
        txf_connect_expand(&datum, TXF_LITERAL("payload"), (txf_expansion){true, keep, keep}, &arena);
        txf_connect_convert(datum, TXF_CONVERT_STRING, &arena);
        txf_connect_convert(datum, TXF_CONVERT_JSON_SCHEMA, &arena);
        txf_value value;
        txf_error error;
        txf_bytes json = txf_connect_convert(datum, TXF_CONVERT_JSON, &arena);
        TXF_CHECK(!txf_utf8_valid(fuzz_bytes(data, size)) || txf_json_as_value(json, &arena, &value, &error) == TXF_OK);
    }
    txf_arena_free(&arena);
    return 0;
}
