/* A target aborts if a property does not hold. The sanitizers judge the rest. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "base/arena.h"
#include "base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline txf_bytes fuzz_bytes(const uint8_t *data, size_t size) {
    return (txf_bytes){(const char *)data, size};
}

#endif
