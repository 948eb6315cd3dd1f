/* Allocation that cannot fail: with no memory left the process aborts, and recovery takes over. */
#ifndef TXF_BASE_MEMORY_H
#define TXF_BASE_MEMORY_H

#include <stdlib.h>

#include "base/bytes.h"
#include "base/check.h"

void *txf_alloc(size_t size); /* Zeroed. */
void *txf_resize(void *memory, size_t size);
char *txf_copy_text(txf_bytes text);
void txf_return_free_memory(void);

/* A growing array. Zero is empty; free(list.items) releases it. */
#define TXF_LIST(type)                                                                                                 \
    struct {                                                                                                           \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                                          \
        size_t count, capacity;                                                                                        \
    }
/* Gives a pointer to a new, uninitialised last item. */
#define TXF_APPEND(list)                                                                                               \
    ((list).count == (list).capacity                                                                                   \
         ? (void)((list).items = txf_list_grow((list).items, &(list).capacity, sizeof(typeof(*(list).items))))         \
         : (void)0,                                                                                                    \
     &(list).items[(list).count++])

[[gnu::returns_nonnull]] void *txf_list_grow(void *items, size_t *capacity, size_t item_size);

#endif
