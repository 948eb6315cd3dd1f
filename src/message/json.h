/* JSON as spans of the original text. Nothing is converted, so an edit leaves every other byte as it was. */
#ifndef TXF_MESSAGE_JSON_H
#define TXF_MESSAGE_JSON_H

#include "base/buffer.h"
#include "base/error.h"
#include "message/value.h"

enum { TXF_JSON_MAX_DEPTH = 128 };

/* Offsets in the parent's text. */
typedef struct txf_json_member {
    uint32_t name, name_size; /* Between the quotes. Unused in an array. */
    uint32_t value, value_size;
    bool name_escaped, value_escaped;
} txf_json_member;

/* A valid JSON value, with the places of its direct members. */
typedef struct txf_json {
    txf_bytes text;
    txf_json_member whole; /* Without the space around it. */
    txf_json_member *members;
    size_t count;
} txf_json;

/* Checks all of `text` against RFC 8259, in one pass. A leading byte order mark is skipped. */
txf_status txf_json_parse(txf_json *out, txf_bytes text, txf_arena *arena, txf_error *error);

/* Indexes an object or array that is known to be valid. */
txf_json txf_json_open(txf_value container, txf_arena *arena);

/* The arena holds a string that had escapes. */
txf_value txf_json_value(const txf_json *json, const txf_json_member *member, txf_arena *arena);
txf_bytes txf_json_name(const txf_json *json, const txf_json_member *member, txf_arena *arena);

static inline bool txf_json_is_object(const txf_json *json) {
    return json->text.data[json->whole.value] == '{';
}

static inline bool txf_json_is_array(const txf_json *json) {
    return json->text.data[json->whole.value] == '[';
}

/* One step of a path: a member's name or, if that is null, an element's place counted from 1. */
typedef struct txf_selector {
    txf_bytes name;
    int64_t index;
} txf_selector;

/* NULL if there is none. Of members with equal names the last counts, as in jsonb. */
const txf_json_member *txf_json_find(const txf_json *json, txf_selector selector, txf_arena *arena);

/* Follows a path. What is not there is TXF_MISSING. */
txf_value txf_json_get(const txf_json *json, const txf_selector *path, size_t depth, txf_arena *arena);

/* Gives the text with `value` at the path, making objects on the way. TXF_MISSING removes the member. */
txf_status txf_json_set(txf_bytes *out, const txf_json *json, const txf_selector *path, size_t depth, txf_value value,
                        txf_arena *arena, txf_error *error);

void txf_json_add_utf8(txf_buffer *out, txf_bytes text); /* A string that is known to be UTF-8. */

/* These fail on a string that is not UTF-8. */
txf_status txf_json_add_string(txf_buffer *out, txf_bytes text, txf_error *error);
txf_status txf_json_add_value(txf_buffer *out, txf_value value, txf_error *error);
/* `out` must end with an opening brace or a member. */
txf_status txf_json_add_member(txf_buffer *out, txf_bytes name, txf_value value, txf_error *error);

/* Parses text that was put together from values, since it may be nested deeper than any of them. */
txf_status txf_json_as_value(txf_bytes text, txf_arena *arena, txf_value *out, txf_error *error);

#endif
