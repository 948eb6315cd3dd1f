#include "message/trace.h"

#include "base/text.h"

enum { LONGEST = 512 };

static bool is_printable(txf_bytes text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < ' ' || text.data[i] > '~')
            return false;
    return text.size > 0 && text.size <= LONGEST;
}

/* A later version may add fields. */
static bool is_parent(txf_bytes text) {
    static const char shape[] = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
    enum { SIZE = sizeof shape - 1, TRACE_AT = 3, TRACE_SIZE = 32, SPAN_AT = 36, SPAN_SIZE = 16 };
    if (text.size < SIZE || !is_printable(text))
        return false;
    for (size_t i = 0; i < SIZE; i++)
        if (shape[i] == '-' ? text.data[i] != '-' : !strchr("0123456789abcdef", text.data[i]))
            return false;
    bool is_whole = text.size == SIZE || (text.data[SIZE] == '-' && memcmp(text.data, "00", 2) != 0);
    return is_whole && memcmp(text.data, "ff", 2) != 0 && strspn(text.data + TRACE_AT, "0") < TRACE_SIZE &&
           strspn(text.data + SPAN_AT, "0") < SPAN_SIZE;
}

txf_headers txf_trace_add(txf_headers headers, txf_bytes parent, txf_bytes state, txf_arena *arena) {
    if (!is_parent(parent))
        return headers;
    for (size_t i = 0; i < headers.count; i++)
        if (txf_equal_ignoring_case(headers.items[i].name, TXF_TRACEPARENT))
            return headers;
    headers = txf_headers_append(headers, (txf_header){TXF_TRACEPARENT, parent}, arena);
    return is_printable(state) ? txf_headers_append(headers, (txf_header){TXF_TRACESTATE, state}, arena) : headers;
}

txf_headers txf_trace_carry(txf_headers headers, txf_headers from, txf_arena *arena) {
    const txf_header *parent = txf_headers_find(from, TXF_TRACEPARENT);
    const txf_header *state = parent ? txf_headers_find(from, TXF_TRACESTATE) : NULL;
    return parent ? txf_trace_add(headers, parent->value, state ? state->value : TXF_NULL_BYTES, arena) : headers;
}
