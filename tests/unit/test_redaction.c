#include "base/log.h"
#include "testing.h"

static void secrets_and_control_characters_are_hidden(void **) {
    static const char *const cases[][2] = {
        {"xhunter2hunter2y", "x${SHORT}${SHORT}y"},
        {"hunter2@host", "${LONG}"},
        {"hunter 42", "hunter 42"},
        {"a\nb\x1b\xff\xc3\xa9", "a\\nb\\x1b\\xff\xc3\xa9"},
    };
    txf_log log = {0};
    txf_log_keep_secret(&log, TXF_LITERAL("hunter2"), TXF_LITERAL("${SHORT}"));
    txf_log_keep_secret(&log, TXF_LITERAL("hunter2@host"), TXF_LITERAL("${LONG}"));
    txf_log_keep_secret(&log, TXF_LITERAL("42"), TXF_LITERAL("${TOO_SHORT}"));
    for (size_t i = 0; i < TXF_COUNT(cases); i++) {
        txf_error error;
        txf_error_set(&error, TXF_FAILED, "", "%s", cases[i][0]);
        txf_error_hint(&error, "%s", cases[i][0]);
        txf_log_redact_error(&log, &error);
        assert_string_equal(error.message, cases[i][1]);
        assert_string_equal(error.hint, cases[i][1]);
    }
    free(log.secrets.items);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(secrets_and_control_characters_are_hidden)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
