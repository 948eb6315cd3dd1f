#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

void txf_buffer_grow(txf_buffer *buffer, size_t extra) {
    buffer->capacity = TXF_MAX(buffer->capacity * 2, buffer->size + extra + 128);
    buffer->data = txf_resize(buffer->data, buffer->capacity);
}

void txf_buffer_printf(txf_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = txf_buffer_reserve(buffer, size + 1);
    va_start(arguments, format);
    vsnprintf(room, size + 1, format, arguments);
    va_end(arguments);
    buffer->size += size;
}

const char *txf_buffer_text(txf_buffer *buffer) {
    *txf_buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}

void txf_buffer_free(txf_buffer *buffer) {
    free(buffer->data);
    *buffer = (txf_buffer){0};
}

txf_bytes txf_buffer_finish(txf_buffer *buffer, txf_arena *arena) {
    txf_bytes text = {txf_arena_text(arena, txf_buffer_bytes(buffer)), buffer->size};
    txf_buffer_free(buffer);
    return text;
}

txf_status txf_read_file(txf_buffer *out, const char *path, size_t limit, txf_error *error) {
    FILE *file = fopen(path, "rbe");
    if (file)
        out->size += fread(txf_buffer_reserve(out, limit + 1), 1, limit + 1, file);
    txf_status status = !file || ferror(file) ? txf_fail(error, TXF_INVALID, "cannot read \"%s\": %m", path) : TXF_OK;
    if (file)
        fclose(file);
    return status;
}
