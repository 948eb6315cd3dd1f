/* Results and errors. */
#ifndef TXFLOW_ERROR_H
#define TXFLOW_ERROR_H

#include <stdint.h>

#define TXF_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define TXF_BEGIN_DECLARATIONS extern "C" {
#define TXF_END_DECLARATIONS }
#else
#define TXF_BEGIN_DECLARATIONS
#define TXF_END_DECLARATIONS
#endif

/** A result, classed by what the caller must do next. */
typedef enum txf_status {
    TXF_OK,
    TXF_FAILED,  /**< The message's fault. It costs an attempt. */
    TXF_INVALID, /**< Input that can never pass, so it is not retried. */
    TXF_BLOCKED, /**< It would hit every message, as a missing table does. Wait; no attempt is spent. */
    TXF_RERUN,   /**< Nobody's fault, as a deadlock is. Roll back and run again. */
    TXF_OUTAGE,  /**< A server or a claim is lost. Nothing committed. */
    TXF_UNKNOWN, /**< A commit may have happened. */
    TXF_STOP,    /**< Going on would break a guarantee. */
    TXF_PARTIAL  /**< An ordered commit failed after its first resource had committed. */
} txf_status;

enum { TXF_NO_CULPRIT = -1 };

/** The code of a call that breaks the rules in these headers. Its status is TXF_INVALID. */
#define TXF_MISUSE "misuse"

/** Owned by the caller, and filled in by a call that does not return TXF_OK. */
typedef struct txf_error {
    txf_status status;
    int32_t culprit; /**< txflow's own: the message at fault within its transaction, or TXF_NO_CULPRIT. */
    int http_status; /**< The status that a `throw` asked for, or 0. */
    char code[24];   /**< An SQLSTATE, or a word such as "malformed". May be empty. */
    char place[256]; /**< FILE:LINE:COLUMN in the flow file, or the start of a program's SQL. May be empty. */
    char message[768];
    char hint[384]; /**< The remedy. May be empty. */
} txf_error;

#endif
