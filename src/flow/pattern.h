/* Lua's pattern matcher cannot be interrupted, and some patterns take years. This walks the same search first,
 * counting its steps. */
#ifndef TXF_FLOW_PATTERN_H
#define TXF_FLOW_PATTERN_H

#include "base/bytes.h"

/* The steps that a search takes, or a number above `most`. With `all` it goes on after a match, as gsub does. */
uint64_t txf_pattern_cost(txf_bytes subject, txf_bytes pattern, bool all, uint64_t most);

#endif
