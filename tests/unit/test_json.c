#include "message/json.h"
#include "random.h"
#include "testing.h"

enum { DOCUMENTS = 3000, MOST_MEMBERS = 4, DEEPEST = 3 };

/* As written, and as read. Two of the names are the same. */
typedef struct spelling {
    const char *written, *read;
    txf_kind kind;
} spelling;

static const spelling names[] = {
    {"\"a\"", "a"}, {"\"\\u0061\"", "a"}, {"\"b\"", "b"}, {"\"\"", ""}, {"\"\\\"\"", "\""}};
static const spelling scalars[] = {
    {"null", NULL, TXF_NULL},
    {"false", "false", TXF_BOOLEAN},
    {"-0.10E+2", "-0.10E+2", TXF_NUMBER},
    {"123456789012345678901234567890", "123456789012345678901234567890", TXF_NUMBER},
    {"\"\"", "", TXF_STRING},
    {"\"longer than one vector },] \\\\\\n\"", "longer than one vector },] \\\n", TXF_STRING},
    {"\"\\ud83d\\ude00\xc3\xa9\"", "\xf0\x9f\x98\x80\xc3\xa9", TXF_STRING},
};

/* The model: what the generator wrote, and where. */
typedef struct node {
    txf_kind kind;
    const char *read;
    txf_selector selector; /* In its parent. */
    size_t from, to, count;
    struct node *members;
} node;

typedef struct generator {
    uint64_t random;
    txf_buffer text;
    txf_arena arena;
} generator;

static void add_spaced(generator *g, const char *token) {
    static const char *const spaces[] = {"", "", " ", "\r\n\t"};
    txf_buffer_printf(&g->text, "%s%s", token, RANDOM_ITEM(&g->random, spaces));
}

static void generate(generator *g, node *out, int depth) {
    out->from = g->text.size;
    if (depth == DEEPEST || (depth && random_below(&g->random, 2))) {
        spelling scalar = RANDOM_ITEM(&g->random, scalars);
        out->kind = scalar.kind;
        out->read = scalar.read;
        txf_buffer_add_text(&g->text, scalar.written);
    } else {
        bool object = random_below(&g->random, 3);
        out->kind = object ? TXF_OBJECT : TXF_ARRAY;
        out->count = random_below(&g->random, MOST_MEMBERS + 1);
        out->members = txf_arena_zeroed(&g->arena, out->count * sizeof(node));
        add_spaced(g, object ? "{" : "[");
        for (size_t i = 0; i < out->count; i++) {
            spelling name = RANDOM_ITEM(&g->random, names);
            add_spaced(g, i ? "," : "");
            if (object) {
                add_spaced(g, name.written);
                add_spaced(g, ":");
            }
            out->members[i].selector = (txf_selector){txf_bytes_of(object ? name.read : NULL), (int64_t)i + 1};
            generate(g, &out->members[i], depth + 1);
            add_spaced(g, "");
        }
        txf_buffer_add_text(&g->text, object ? "}" : "]");
    }
    out->to = g->text.size;
}

static bool has_same_name(const node *a, const node *b) {
    return a->selector.name.data && txf_bytes_equal(a->selector.name, b->selector.name);
}

static txf_json parse(txf_bytes text, txf_arena *arena) {
    txf_json json;
    txf_error error;
    require(txf_json_parse(&json, text, arena, &error) == TXF_OK, "%s in %.*s", error.message, TXF_SHOW(text));
    return json;
}

static txf_bytes set(const txf_json *json, const txf_selector *path, size_t depth, txf_value value, txf_arena *arena) {
    txf_bytes text;
    txf_error error;
    assert_ok(txf_json_set(&text, json, path, depth, value, arena, &error));
    return text;
}

static void assert_same_outside(txf_bytes edited, txf_bytes text, const node *part) {
    size_t tail = text.size - part->to;
    assert_true(edited.size >= part->from + tail);
    assert_memory_equal(edited.data, text.data, part->from);
    assert_memory_equal(edited.data + edited.size - tail, text.data + part->to, tail);
}

static void check_member(const txf_json *json, const node *parent, const node *member, const txf_selector *path,
                         size_t depth, txf_arena *arena) {
    txf_value found = txf_json_get(json, path, depth, arena);
    TXF_CHECK(json->text.data);
    txf_bytes written = {json->text.data + member->from, member->to - member->from};
    assert_int_equal(found.kind, member->kind);
    assert_bytes(found.text, member->kind >= TXF_OBJECT ? written : txf_bytes_of(member->read));

    txf_bytes replaced = set(json, path, depth, txf_string_value(TXF_LITERAL("\"")), arena);
    assert_text(replaced, txf_arena_printf(arena, "%.*s\"\\\"\"%s", (int)member->from, json->text.data,
                                           json->text.data + member->to));

    txf_json removed = parse(set(json, path, depth, TXF_MISSING_VALUE, arena), arena);
    size_t left = 0;
    for (size_t i = 0; i < parent->count; i++)
        left += &parent->members[i] != member && !has_same_name(&parent->members[i], member);
    assert_same_outside(removed.text, json->text, parent);
    assert_int_equal(txf_json_open(txf_json_get(&removed, path, depth - 1, arena), arena).count, left);
    assert_true(parent->kind == TXF_ARRAY || txf_json_get(&removed, path, depth, arena).kind == TXF_MISSING);
}

static void check_container(const txf_json *json, const node *parent, txf_selector *path, size_t depth,
                            txf_arena *arena) {
    path[depth] = (txf_selector){txf_bytes_of(parent->kind == TXF_OBJECT ? "new" : NULL), (int64_t)parent->count + 1};
    path[depth + 1] = (txf_selector){TXF_LITERAL("inner")};
    assert_int_equal(txf_json_get(json, path, depth + 1, arena).kind, TXF_MISSING);
    txf_json grown = parse(set(json, path, depth + 2, txf_boolean_value(true), arena), arena);
    assert_text(txf_json_get(&grown, path, depth + 1, arena).text, "{\"inner\":true}");
    assert_same_outside(grown.text, json->text, parent);

    for (size_t i = 0; i < parent->count; i++) {
        const node *member = &parent->members[i];
        bool hidden = false;
        for (size_t later = i + 1; later < parent->count; later++)
            hidden |= has_same_name(member, &parent->members[later]);
        path[depth] = member->selector;
        if (!hidden)
            check_member(json, parent, member, path, depth + 1, arena);
        if (!hidden && member->kind >= TXF_OBJECT)
            check_container(json, member, path, depth + 1, arena);
    }
}

static void generated_documents_match_the_model(void **) {
    generator g = {0};
    for (int i = 0; i < DOCUMENTS; i++) {
        node root = {0};
        txf_selector path[DEEPEST + 2];
        txf_error error;
        g.text.size = 0;
        txf_arena_reset(&g.arena);
        generate(&g, &root, 0);
        txf_json json = parse(txf_bytes_of(txf_buffer_text(&g.text)), &g.arena);
        check_container(&json, &root, path, 0, &g.arena);
        txf_bytes cut = {g.text.data, random_below(&g.random, g.text.size)};
        assert_int_equal(txf_json_parse(&json, cut, &g.arena, &error), TXF_INVALID);
    }
    txf_buffer_free(&g.text);
    txf_arena_free(&g.arena);
}

static void malformed_text_is_refused(void **) {
    static const char *const texts[] = {
        "",       " ",   "01",      "1.",    ".5",        "-",     "+1",       "1e",           "NaN",
        "tru",    "1 2", "[1,]",    "[,1]",  "[1}",       "{a:1}", "{\"a\"}",  "{\"a\":1,}",   "'a'",
        "\"\t\"", "\v1", "\"\\x\"", "[1 2]", "\"\\u12\"", "nulll", "\"\xff\"", "\"\xc0\x80\"", "\"\xed\xa0\x80\"",
    };
    txf_arena arena = {0};
    for (size_t i = 0; i < TXF_COUNT(texts); i++) {
        txf_json json;
        txf_error error;
        require(txf_json_parse(&json, txf_bytes_of(texts[i]), &arena, &error) == TXF_INVALID, "%s", texts[i]);
        assert_string_equal(error.code, "malformed");
    }
    txf_arena_free(&arena);
}

static void depth_is_limited(void **) {
    char text[2 * (TXF_JSON_MAX_DEPTH + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    txf_arena arena = {0};
    txf_json json;
    txf_error error;
    assert_ok(txf_json_parse(&json, (txf_bytes){text + 1, sizeof text - 2}, &arena, &error));
    assert_int_equal(txf_json_parse(&json, (txf_bytes){text, sizeof text}, &arena, &error), TXF_INVALID);
    txf_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(generated_documents_match_the_model),
                                       cmocka_unit_test(malformed_text_is_refused), cmocka_unit_test(depth_is_limited)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
