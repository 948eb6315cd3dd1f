/* What a flow receives. A message never changes, so a rerun starts from the original bytes. */
#ifndef TXF_MESSAGE_MESSAGE_H
#define TXF_MESSAGE_MESSAGE_H

#include "message/record.h"
#include "message/value.h"

/* A place in an input. Each input says what the two numbers mean; later places compare greater. */
typedef struct txf_position {
    uint64_t major, minor;
} txf_position;

static inline int txf_position_compare(txf_position a, txf_position b) {
    if (a.major != b.major)
        return a.major < b.major ? -1 : 1;
    return (a.minor > b.minor) - (a.minor < b.minor);
}

typedef enum txf_format { TXF_FORMAT_JSON, TXF_FORMAT_TEXT, TXF_FORMAT_CSV, TXF_FORMAT_XML } txf_format;

typedef struct txf_message {
    txf_bytes key, raw;
    txf_position after; /* Where reading resumes once this message has committed. */
    struct txf_lane *lane;
    void *native; /* The input's own. */
} txf_message;

#endif
