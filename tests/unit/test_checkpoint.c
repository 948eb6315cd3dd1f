#include "testing.h"
#include "txn/checkpoint.h"

/* Consumer groups and state topics hold such text, so it must always parse. */
#define VERSION_1 "txflow/1 decider=group origin=o major=1 minor=2 attempts=3 crashes=4 deaths=5 clean=1"

static void version_1_parses(void **) {
    txf_bookmark bookmark = {0};
    const txf_checkpoint *at = &bookmark.checkpoint;
    txf_error error;
    assert_ok(txf_bookmark_parse(&bookmark, TXF_LITERAL("another program's"), &error));
    assert_false(at->known);
    assert_ok(txf_bookmark_parse(&bookmark, TXF_LITERAL(VERSION_1), &error));
    assert_true(at->known && at->position.major == 1 && at->position.minor == 2 && bookmark.clean);
    assert_true(at->attempts == 3 && at->crashes == 4 && at->deaths == 5);
    char text[TXF_BOOKMARK_SIZE];
    txf_bookmark_format(&bookmark, text);
    assert_string_equal(text, VERSION_1);
}

static void damaged_or_newer_text_stops(void **) {
    txf_bookmark bookmark;
    txf_error error;
    char text[] = VERSION_1;
    for (size_t size = strlen("txflow/"); size < strlen(text); size++)
        assert_int_equal(txf_bookmark_parse(&bookmark, (txf_bytes){text, size}, &error), TXF_STOP);
    assert_int_equal(txf_bookmark_parse(&bookmark, TXF_LITERAL(VERSION_1 " more=1"), &error), TXF_STOP);
    text[strlen("txflow/")] = '2';
    assert_int_equal(txf_bookmark_parse(&bookmark, txf_bytes_of(text), &error), TXF_STOP);
}

static void a_lane_resumes_only_where_it_is_certain(void **) {
    enum { NONE = 0, BOOKMARKED = 5, STOP = 99 };
    static const struct {
        txf_bookmark bookmark;
        uint64_t stored, expected;
    } cases[] = {
        {{.decider = ""}, NONE, BOOKMARKED},
        {{.decider = ""}, 3, 3},
        {{.decider = "ours"}, 5, 5},
        {{.decider = "ours"}, 8, 8},
        {{.decider = "ours"}, 3, STOP},
        {{.decider = "ours", .clean = true}, NONE, STOP},
        {{.decider = "other"}, 8, STOP},
        {{.decider = "other", .clean = true}, 3, BOOKMARKED},
        {{.decider = TXF_GROUP_DECIDER}, 3, BOOKMARKED},
    };
    for (size_t i = 0; i < TXF_COUNT(cases); i++) {
        txf_bookmark bookmark = cases[i].bookmark;
        bookmark.checkpoint = (txf_checkpoint){.known = true, .position = {BOOKMARKED}};
        txf_checkpoint stored = {.known = cases[i].stored != NONE, .position = {cases[i].stored}};
        txf_checkpoint chosen;
        txf_error error;
        txf_status status = txf_checkpoint_choose(&chosen, &stored, &bookmark, "ours", &error);
        require((status == TXF_STOP ? STOP : chosen.position.major) == cases[i].expected, "case %zu", i);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(version_1_parses),
                                       cmocka_unit_test(damaged_or_newer_text_stops),
                                       cmocka_unit_test(a_lane_resumes_only_where_it_is_certain)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
