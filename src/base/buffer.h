/* Growing bytes. Zero is an empty buffer. */
#ifndef TXF_BASE_BUFFER_H
#define TXF_BASE_BUFFER_H

#include "base/arena.h"
#include "base/error.h"

typedef struct txf_buffer {
    char *data;
    size_t size, capacity;
} txf_buffer;

void txf_buffer_grow(txf_buffer *buffer, size_t extra);

/* Gives room for `size` more bytes, without counting them yet. */
static inline char *txf_buffer_reserve(txf_buffer *buffer, size_t size) {
    if (buffer->capacity - buffer->size <= size)
        txf_buffer_grow(buffer, size);
    return buffer->data + buffer->size;
}

static inline void txf_buffer_add(txf_buffer *buffer, txf_bytes bytes) {
    if (bytes.size)
        memcpy(txf_buffer_reserve(buffer, bytes.size), bytes.data, bytes.size);
    buffer->size += bytes.size;
}

static inline void txf_buffer_add_char(txf_buffer *buffer, char c) {
    *txf_buffer_reserve(buffer, 1) = c;
    buffer->size++;
}

static inline void txf_buffer_add_text(txf_buffer *buffer, const char *text) {
    txf_buffer_add(buffer, txf_bytes_of(text));
}

/* Appends a big-endian integer of `size` bytes. */
static inline void txf_buffer_add_integer(txf_buffer *buffer, uint64_t value, size_t size) {
    txf_write_integer(txf_buffer_reserve(buffer, size), value, size);
    buffer->size += size;
}

static inline txf_bytes txf_buffer_bytes(const txf_buffer *buffer) {
    return (txf_bytes){buffer->data ? buffer->data : "", buffer->size};
}

void txf_buffer_printf(txf_buffer *buffer, const char *format, ...) TXF_PRINTF(2, 3);
const char *txf_buffer_text(txf_buffer *buffer); /* With a zero byte after it. */
void txf_buffer_free(txf_buffer *buffer);        /* Leaves it empty and usable. */

/* Moves the contents to the arena, with a zero byte after them, and frees the buffer. */
txf_bytes txf_buffer_finish(txf_buffer *buffer, txf_arena *arena);

/* Appends a file, or `limit` + 1 bytes of it. */
txf_status txf_read_file(txf_buffer *out, const char *path, size_t limit, txf_error *error);

#endif
