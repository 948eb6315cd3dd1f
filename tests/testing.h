/* cmocka, and what the C tests add to it. */
#ifndef TESTS_TESTING_H
#define TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/bytes.h"
#include "base/error.h"

/* Fails the test. Unlike cmocka's own, the analyser can see that it does not return. */
#define require(condition, ...)                                                                                        \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fail_msg(__VA_ARGS__);                                                                                     \
            __builtin_trap();                                                                                          \
        }                                                                                                              \
    } while (0)

/* For a call that fills in the variable `error`. */
#define assert_ok(call) require((call) == TXF_OK, "%s: %s", #call, error.message)

#define assert_bytes(actual, expected)                                                                                 \
    do {                                                                                                               \
        txf_bytes actual_ = (actual);                                                                                  \
        txf_bytes expected_ = (expected);                                                                              \
        require(txf_bytes_equal(actual_, expected_) && !actual_.data == !expected_.data, "got <%.*s>, not <%.*s>",     \
                TXF_SHOW(actual_), TXF_SHOW(expected_));                                                               \
    } while (0)

#define assert_text(actual, expected) assert_bytes(actual, txf_bytes_of(expected))
#define assert_contains(text, part) require(strstr(text, part), "<%s> lacks <%s>", text, part)

#endif
