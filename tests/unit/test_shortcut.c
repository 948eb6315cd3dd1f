/* Whenever the shortcut gives a value, Lua gives the same one. */
#include "flow/sandbox.h"
#include "flow/shortcut.h"
#include "random.h"
#include "testing.h"

enum { EXPRESSIONS = 30000 };

static const char *generate(uint64_t *random, int depth, txf_arena *arena) {
    static const char *const leaves[] = {"body.a", "body.b", "body.a", "body.b", "body.a.x", "body.b[1]", "body.none",
                                         "key",    "0",      "3",      "2.5",    "'3'",      "nil",       "true"};
    static const char *const operators[] = {"or", "and", "==", "~=", "<", "<=", ">",
                                            ">=", "..",  "+",  "-",  "*", "/",  "%"};
    static const char *const prefixes[] = {"", "not ", "- "};
    size_t choice = depth ? random_below(random, 5) : 0;
    if (choice == 0)
        return RANDOM_ITEM(random, leaves);
    const char *left = generate(random, depth - 1, arena);
    if (choice == 1)
        return txf_arena_printf(arena, "%s(%s)", RANDOM_ITEM(random, prefixes), left);
    const char *right = generate(random, depth - 1, arena);
    return txf_arena_printf(arena, "%s %s %s", left, RANDOM_ITEM(random, operators), right);
}

static void agrees_with_lua(void **) {
    /* Lua writes each of these numbers as it stands here, so `..` is the same with both. */
    static const char *const values[] = {"0",    "7",     "-3",    "2.5",      "-0.125",    "9223372036854775807",
                                         "null", "false", "\"3\"", "\"a\\n\"", "{\"x\":1}", "9007199254740993",
                                         "[2.5]"};
    uint64_t random = 1;
    txf_arena sources = {0};
    txf_txn txn = {0};
    txf_worker *worker = txf_worker_new(&(txf_flow){0}, &(txf_source){0});
    size_t compared = 0;
    for (int i = 0; i < EXPRESSIONS; i++) {
        txf_arena_reset(&txn.arena);
        txf_arena_reset(&worker->scratch);
        const char *source = generate(&random, 1 + i % 3, &sources);
        const char *a = RANDOM_ITEM(&random, values);
        const char *body = txf_arena_printf(&txn.arena, "{\"a\":%s,\"b\":%s}", a, RANDOM_ITEM(&random, values));
        txf_frame frame = {
            .worker = worker, .txn = &txn, .arena = &txn.arena, .raw = txf_bytes_of(body), .key = TXF_LITERAL("3")};
        const txf_shortcut *shortcut = txf_shortcut_compile(source, &txn.arena);
        txf_value quick;
        txf_value slow;
        txf_error error;
        require(shortcut, "%s has no shortcut", source);
        if (!txf_shortcut_evaluate(shortcut, &frame, &quick))
            continue;
        require(txf_lua_evaluate(source, &frame, &slow, &error) == TXF_OK, "%s on %s", error.message, body);
        require(quick.kind == slow.kind && txf_bytes_equal(quick.text, slow.text), "%s on %s: %.*s, but %.*s in Lua",
                source, body, TXF_SHOW(quick.text), TXF_SHOW(slow.text));
        compared++;
    }
    assert_true(compared > EXPRESSIONS / 4);
    txf_worker_free(worker);
    txf_arena_free(&txn.arena);
    txf_arena_free(&sources);
}

static void joining_keeps_the_digits_of_a_json_number(void **) {
    txf_txn txn = {0};
    txf_worker *worker = txf_worker_new(&(txf_flow){0}, &(txf_source){0});
    txf_frame frame = {.worker = worker, .txn = &txn, .arena = &txn.arena, .raw = TXF_LITERAL("{\"a\":1.50}")};
    txf_value value;
    assert_true(txf_shortcut_evaluate(txf_shortcut_compile("'$' .. body.a", &txn.arena), &frame, &value));
    assert_text(value.text, "$1.50");
    txf_worker_free(worker);
    txf_arena_free(&txn.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_lua),
                                       cmocka_unit_test(joining_keeps_the_digits_of_a_json_number)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
