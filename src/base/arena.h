/* Memory that is released all at once. Zero is an empty arena. */
#ifndef TXF_BASE_ARENA_H
#define TXF_BASE_ARENA_H

#include "base/bytes.h"
#include "base/check.h"

typedef struct txf_arena {
    char *next;
    size_t left;
    size_t size; /* Of the blocks in use. */
    struct txf_block *used, *spare;
} txf_arena;

void txf_arena_grow(txf_arena *arena, size_t size);

/* Uninitialised, and aligned for any integer or pointer. */
static inline void *txf_arena_take(txf_arena *arena, size_t size) {
    size = (size + 7) & ~(size_t)7;
    if (size >= arena->left)
        txf_arena_grow(arena, size);
    char *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    return memory;
}

void *txf_arena_zeroed(txf_arena *arena, size_t size);
void *txf_arena_clone(txf_arena *arena, const void *data, size_t size);
txf_bytes txf_arena_copy(txf_arena *arena, txf_bytes bytes); /* Null stays null. */
char *txf_arena_text(txf_arena *arena, txf_bytes text);      /* Adds a zero byte. */
char *txf_arena_printf(txf_arena *arena, const char *format, ...) TXF_PRINTF(2, 3);
txf_bytes txf_arena_integer(txf_arena *arena, int64_t value); /* In decimal. */

void txf_arena_reset(txf_arena *arena); /* Keeps the blocks for reuse. */
void txf_arena_free(txf_arena *arena);  /* Leaves it empty and usable. */

#endif
