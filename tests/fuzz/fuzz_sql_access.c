/* Whatever the SQL, each access has a name and a privilege. */
#include "flow/sql_access.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    txf_arena arena = {0};
    char *text = txf_copy_text(fuzz_bytes(data, size));
    txf_statement statement = {text, ""};
    txf_accesses accesses = {0};
    txf_sql_find_accesses(&accesses, &statement, &arena);
    for (size_t i = 0; i < accesses.count; i++)
        TXF_CHECK(accesses.items[i].table[0] && accesses.items[i].privileges);
    free(accesses.items);
    free(text);
    txf_arena_free(&arena);
    return 0;
}
