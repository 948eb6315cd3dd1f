/* Seeded randomness (SplitMix64), so that every failure can be run again. */
#ifndef TESTS_RANDOM_H
#define TESTS_RANDOM_H

#include <stddef.h>
#include <stdint.h>

#include "base/check.h"

static inline uint64_t random_next(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

static inline size_t random_below(uint64_t *state, size_t limit) {
    TXF_CHECK(limit > 0);
    return random_next(state) % limit;
}

#define RANDOM_ITEM(state, array) ((array)[random_below(state, TXF_COUNT(array))])

#endif
