#ifndef TXF_BASE_BYTES_H
#define TXF_BASE_BYTES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <txflow/bytes.h>

#define TXF_NULL_BYTES ((txf_bytes){NULL, 0})
#define TXF_LITERAL(text) ((txf_bytes){"" text, sizeof(text) - 1})
/* The arguments for "%.*s", cut to a length that suits a message. */
#define TXF_SHOW(bytes) (int)((bytes).size < 300 ? (bytes).size : 300), (bytes).data ? (bytes).data : ""

static inline txf_bytes txf_bytes_between(const char *start, const char *end) {
    return (txf_bytes){start, (size_t)(end - start)};
}

static inline bool txf_bytes_equal(txf_bytes a, txf_bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool txf_bytes_is(txf_bytes bytes, const char *text) {
    return txf_bytes_equal(bytes, txf_bytes_of(text));
}

static inline bool txf_bytes_start_with(txf_bytes bytes, txf_bytes prefix) {
    return bytes.size >= prefix.size && txf_bytes_equal((txf_bytes){bytes.data, prefix.size}, prefix);
}

static inline int txf_bytes_compare(txf_bytes a, txf_bytes b) {
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Reads from untrusted bytes. Reading past the end sets `overrun` and gives zeros, so one check at the end will do. */
typedef struct txf_reader {
    txf_bytes rest;
    bool overrun;
} txf_reader;

static inline txf_bytes txf_read_bytes(txf_reader *reader, size_t size) {
    if (reader->overrun || size > reader->rest.size) {
        reader->overrun = true;
        return TXF_LITERAL("");
    }
    txf_bytes taken = {reader->rest.data, size};
    reader->rest = (txf_bytes){taken.data + size, reader->rest.size - size};
    return taken;
}

/* Reads a big-endian integer of `size` bytes. */
static inline uint64_t txf_read_integer(txf_reader *reader, size_t size) {
    txf_bytes taken = txf_read_bytes(reader, size);
    uint64_t value = 0;
    for (size_t i = 0; i < taken.size; i++)
        value = value << 8 | (unsigned char)taken.data[i];
    return value;
}

/* Reads up to a zero byte, and steps over it. */
static inline txf_bytes txf_read_string(txf_reader *reader) {
    txf_bytes text = txf_read_bytes(reader, strnlen(reader->rest.data, reader->rest.size));
    txf_read_bytes(reader, 1);
    return text;
}

static inline void txf_write_integer(char *out, uint64_t value, size_t size) {
    for (size_t i = size; i-- > 0; value >>= 8)
        out[i] = (char)value;
}

#endif
