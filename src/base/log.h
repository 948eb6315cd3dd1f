#ifndef TXF_BASE_LOG_H
#define TXF_BASE_LOG_H

#include <txflow/error.h>

#include "base/buffer.h"
#include "base/memory.h"

typedef enum { TXF_LOG_DEBUG, TXF_LOG_INFO, TXF_LOG_WARN, TXF_LOG_ERROR, TXF_LOG_ALWAYS, TXF_LOG_OFF } txf_log_level;

/* A value that the flow file took from outside, and the `${NAME}` that is printed in its place. */
typedef struct txf_secret {
    txf_bytes value, shown;
} txf_secret;

/* Set up before any thread starts, and only read afterwards. */
typedef struct txf_log {
    txf_log_level level;
    bool json;
    TXF_LIST(txf_secret) secrets;
    struct txf_recent *recent; /* May be NULL. */
} txf_log;

/* Writes one line to standard error. `who` is a flow or a resource, or NULL. */
void txf_log_write(const txf_log *log, txf_log_level level, const char *who, const char *format, ...) TXF_PRINTF(4, 5);

/* Writes "WHAT: PLACE: MESSAGE. HINT". */
void txf_log_error(const txf_log *log, txf_log_level level, const char *who, const txf_error *error, const char *format,
                   ...) TXF_PRINTF(5, 6);

void txf_log_keep_secret(txf_log *log, txf_bytes value, txf_bytes shown); /* Borrows both. */

/* Appends text as one printable line without its secrets. */
void txf_log_redact(const txf_log *log, txf_buffer *out, txf_bytes text);
void txf_log_redact_error(const txf_log *log, txf_error *error);

#endif
