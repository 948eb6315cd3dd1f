/* W3C Trace Context, which follows a message wherever its other headers do not. */
#ifndef TXF_MESSAGE_TRACE_H
#define TXF_MESSAGE_TRACE_H

#include "message/record.h"

#define TXF_TRACEPARENT TXF_LITERAL("traceparent")
#define TXF_TRACESTATE TXF_LITERAL("tracestate")

/* Gives `headers` with the context added, unless they have one already or `parent` is malformed. Either may be null. */
txf_headers txf_trace_add(txf_headers headers, txf_bytes parent, txf_bytes state, txf_arena *arena);

/* The same with the context that `from` has. */
txf_headers txf_trace_carry(txf_headers headers, txf_headers from, txf_arena *arena);

#endif
