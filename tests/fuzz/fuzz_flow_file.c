/* A flow file loads, or is refused with a reason. */
#include "flow/loader.h"
#include "fuzz.h"

/* By ${file:...}, or as a plugin of librdkafka. YAML's escapes could spell either, so this looks at the parsed text.
 * Aliases can make the walk very long, hence the budget. */
static bool may_read_a_file(const txf_node *node, size_t *budget) {
    if (*budget == 0 || (node->text && (strstr(node->text, "file:") || strstr(node->text, "plugin"))))
        return true;
    --*budget;
    for (size_t i = 0; i < node->count; i++)
        if ((node->keys && may_read_a_file(node->keys[i], budget)) || may_read_a_file(node->items[i], budget))
            return true;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    txf_arena arena = {0};
    const txf_node *root;
    txf_error error;
    size_t budget = 10000;
    bool skipped = txf_yaml_parse(&root, "fuzz.yaml", fuzz_bytes(data, size), &arena, &error) == TXF_OK &&
                   may_read_a_file(root, &budget);
    txf_arena_free(&arena);
    if (skipped)
        return 0;
    txf_file file;
    txf_status status = txf_file_parse(&file, "fuzz.yaml", fuzz_bytes(data, size), &error);
    TXF_CHECK(status == TXF_OK || (status == TXF_INVALID && error.message[0]));
    txf_file_free(&file);
    return 0;
}
