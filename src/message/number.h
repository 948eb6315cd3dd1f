/* Between JSON's numbers and Lua's. */
#ifndef TXF_MESSAGE_NUMBER_H
#define TXF_MESSAGE_NUMBER_H

#include "base/arena.h"

typedef struct txf_number {
    bool is_integer;
    int64_t integer;
    double real; /* Set for an integer too. */
} txf_number;

txf_number txf_number_parse(txf_bytes text, txf_arena *arena);

/* The fewest digits that read back as the same number. Null for infinity and NaN, which JSON cannot hold. */
txf_bytes txf_number_format(double real, txf_arena *arena);

/* Whether the text has more significant digits than a double is sure to keep. */
bool txf_number_is_inexact(txf_bytes text);

/* Whether `real`, which was read from the text, stands for the same number once it is written again. */
bool txf_number_fits_double(txf_bytes text, double real);

/* Whether Lua has a number for it. One that it would round, and any integer beyond 64 bits, is a decimal there. */
bool txf_number_is_native(txf_bytes text, txf_number number);

#endif
