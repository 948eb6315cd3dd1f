/* Paths, literals, comparisons and simple arithmetic, evaluated without Lua.
 * At anything unusual, and at every error, it gives up and leaves the answer to Lua. */
#ifndef TXF_FLOW_SHORTCUT_H
#define TXF_FLOW_SHORTCUT_H

#include "flow/frame.h"

typedef struct txf_shortcut txf_shortcut;

/* The source must be valid Lua. NULL if it is not that simple. */
const txf_shortcut *txf_shortcut_compile(const char *source, txf_arena *arena);
bool txf_shortcut_evaluate(const txf_shortcut *shortcut, txf_frame *frame, txf_value *out);

#endif
