/* Whatever is decoded lies within the message. */
#include "fuzz.h"
#include "resources/postgres/pgoutput.h"

static void read_columns(txf_bytes tuple, txf_arena *arena) {
    static const txf_column types[] = {{.type = 16}, {.type = 17}, {.type = 3802}}; /* bool, bytea, jsonb */
    txf_bytes values[3];
    if (!txf_pgoutput_tuple(values, TXF_COUNT(values), tuple))
        return;
    for (size_t i = 0; i < TXF_COUNT(values); i++) {
        TXF_CHECK(!values[i].data || values[i].data + values[i].size <= tuple.data + tuple.size);
        txf_column_value(&types[i], values[i], arena);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    txf_arena arena = {0};
    txf_change change;
    txf_relation relation;
    bool valid = txf_pgoutput_change(&change, fuzz_bytes(data, size));
    if (valid && change.kind == TXF_CHANGE_INSERT)
        read_columns(change.data, &arena);
    if (valid && change.kind == TXF_CHANGE_RELATION && txf_pgoutput_relation(&relation, fuzz_bytes(data, size), &arena))
        TXF_CHECK(relation.id == change.relation && relation.column_count < size);
    txf_arena_free(&arena);
    return 0;
}
