#include "base/memory.h"

#include <malloc.h>

void *txf_alloc(size_t size) {
    void *memory = calloc(1, size ? size : 1);
    TXF_CHECK(memory != NULL);
    return memory;
}

void *txf_resize(void *memory, size_t size) {
    void *resized = realloc(memory, size ? size : 1);
    TXF_CHECK(resized != NULL);
    return resized;
}

char *txf_copy_text(txf_bytes text) {
    char *copy = txf_resize(NULL, text.size + 1);
    if (text.size)
        memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return copy;
}

void txf_return_free_memory(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void *txf_list_grow(void *items, size_t *capacity, size_t item_size) {
    *capacity = *capacity ? *capacity * 2 : 8;
    return txf_resize(items, *capacity * item_size);
}
