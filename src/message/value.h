#ifndef TXF_MESSAGE_VALUE_H
#define TXF_MESSAGE_VALUE_H

#include "base/bytes.h"

typedef enum txf_kind { TXF_MISSING, TXF_NULL, TXF_BOOLEAN, TXF_NUMBER, TXF_STRING, TXF_OBJECT, TXF_ARRAY } txf_kind;

/* A value is kept as text, so that a number passes through digit for digit. */
typedef struct txf_value {
    txf_kind kind;
    txf_bytes text; /* A string's own bytes, null for TXF_MISSING and TXF_NULL, and otherwise JSON. */
} txf_value;

#define TXF_MISSING_VALUE ((txf_value){TXF_MISSING, {NULL, 0}})
#define TXF_NULL_VALUE ((txf_value){TXF_NULL, {NULL, 0}})

static inline txf_value txf_string_value(txf_bytes text) {
    return (txf_value){text.data ? TXF_STRING : TXF_NULL, text};
}

static inline txf_value txf_boolean_value(bool truth) {
    return (txf_value){TXF_BOOLEAN, truth ? TXF_LITERAL("true") : TXF_LITERAL("false")};
}

static inline bool txf_value_is_nil(txf_value value) {
    return value.kind == TXF_MISSING || value.kind == TXF_NULL;
}

static inline bool txf_value_is_container(txf_value value) {
    return value.kind == TXF_OBJECT || value.kind == TXF_ARRAY;
}

/* Lua's rule: only nil and false are false. */
static inline bool txf_value_is_true(txf_value value) {
    return value.kind == TXF_BOOLEAN ? value.text.data[0] == 't' : !txf_value_is_nil(value);
}

#endif
