/* Keys, values and headers. These types own nothing. */
#ifndef TXFLOW_BYTES_H
#define TXFLOW_BYTES_H

#include <stddef.h>
#include <string.h>

/** NULL data is null, which differs from empty. There need be no zero byte at the end. */
typedef struct txf_bytes {
    const char *data;
    size_t size;
} txf_bytes;

typedef struct txf_header {
    txf_bytes name, value;
} txf_header;

/** NULL gives null. */
static inline txf_bytes txf_bytes_of(const char *text) {
    txf_bytes bytes = {text, text ? strlen(text) : 0};
    return bytes;
}

#endif
