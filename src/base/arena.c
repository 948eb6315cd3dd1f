#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

enum { BLOCK_SIZE = 64 * 1024 - 64 };

struct txf_block {
    struct txf_block *next;
    size_t size;
    char data[];
};

void txf_arena_grow(txf_arena *arena, size_t size) {
    struct txf_block *block = arena->spare;
    if (block && size <= BLOCK_SIZE) {
        arena->spare = block->next;
    } else {
        size = TXF_MAX(size, (size_t)BLOCK_SIZE);
        block = txf_resize(NULL, sizeof *block + size);
        block->size = size;
    }
    block->next = arena->used;
    arena->used = block;
    arena->next = block->data;
    arena->left = block->size;
    arena->size += block->size;
}

void *txf_arena_zeroed(txf_arena *arena, size_t size) {
    return memset(txf_arena_take(arena, size), 0, size);
}

void *txf_arena_clone(txf_arena *arena, const void *data, size_t size) {
    void *copy = txf_arena_take(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

txf_bytes txf_arena_copy(txf_arena *arena, txf_bytes bytes) {
    return bytes.data ? (txf_bytes){txf_arena_clone(arena, bytes.data, bytes.size), bytes.size} : bytes;
}

char *txf_arena_text(txf_arena *arena, txf_bytes text) {
    char *copy = txf_arena_take(arena, text.size + 1);
    if (text.size)
        memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return copy;
}

char *txf_arena_printf(txf_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = txf_arena_take(arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

/* printf would cost more than the rest of a typical `set`. */
txf_bytes txf_arena_integer(txf_arena *arena, int64_t value) {
    enum { ROOM = 24 };
    char *end = (char *)txf_arena_take(arena, ROOM) + ROOM - 1;
    char *start = end;
    *end = '\0';
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do {
        *--start = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        *--start = '-';
    return txf_bytes_between(start, end);
}

void txf_arena_reset(txf_arena *arena) {
    struct txf_block *spare = arena->spare;
    for (struct txf_block *block = arena->used, *next; block; block = next) {
        next = block->next;
        if (block->size == BLOCK_SIZE) {
            block->next = spare;
            spare = block;
        } else {
            free(block);
        }
    }
    *arena = (txf_arena){.spare = spare};
}

void txf_arena_free(txf_arena *arena) {
    txf_arena_reset(arena);
    for (struct txf_block *block = arena->spare, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    arena->spare = NULL;
}
