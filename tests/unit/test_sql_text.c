#include "flow/sql_text.h"
#include "resources/postgres/driver.h"
#include "testing.h"

static void statements_and_parameters_are_found(void **) {
    static const char *const cases[][2] = {
        {" ; -- nothing", ""},
        {"SELECT :body.a, :key; SELECT :body.l[1]?::int;", "SELECT $1, $2<body.a><key>|SELECT $1::int<body.l[1]?>|"},
        {"SELECT ':key;''', \":key;\", E'\\';:key'", "SELECT ':key;''', \":key;\", E'\\';:key'|"},
        {"SELECT '\\'; SELECT $a$;$$:key$a$", "SELECT '\\'|SELECT $a$;$$:key$a$|"},
        {"SELECT/* ; /* :key */ ' */1 -- :key;", "SELECT 1|"},
        {"SELECT a[1:n], a$1 LIMIT:headers[\"x-n\"]", "SELECT a[1:n], a$1 LIMIT $1<headers[\"x-n\"]>|"},
    };
    txf_arena arena = {0};
    for (size_t i = 0; i < TXF_COUNT(cases); i++) {
        txf_parsed_sql *sql;
        txf_error error;
        txf_buffer shown = {0};
        assert_ok(txf_sql_parse(&sql, cases[i][0], "place", &arena, &error));
        for (; sql; sql = sql->next) {
            txf_buffer_add_text(&shown, sql->statement.text);
            for (size_t j = 0; j < sql->parameter_count; j++)
                txf_buffer_printf(&shown, "<%s%s>", sql->parameters[j].path.text,
                                  sql->parameters[j].optional ? "?" : "");
            txf_buffer_add_char(&shown, '|');
        }
        assert_text(txf_buffer_finish(&shown, &arena), cases[i][1]);
    }
    txf_arena_free(&arena);
}

static void mistakes_are_refused(void **) {
    static const char *const cases[][2] = {
        {"SELECT 'a", "not closed"},         {"SELECT /* /* */", "not closed"}, {"SELECT $a$ $b$", "not closed"},
        {"SELECT :id", "unknown parameter"}, {"SELECT $1", "numbered"},         {"SELECT :headers.x-id", "hyphen"},
        {"SELECT 1; /**/ Commit", "Commit"},
    };
    txf_arena arena = {0};
    for (size_t i = 0; i < TXF_COUNT(cases); i++) {
        txf_parsed_sql *sql;
        txf_error error;
        assert_int_equal(txf_sql_parse(&sql, cases[i][0], "place", &arena, &error), TXF_INVALID);
        assert_contains(error.message, cases[i][1]);
    }
    txf_arena_free(&arena);
}

static void only_a_plain_insert_may_become_copy(void **) {
    static const char *const others[] = {
        "INSERT INTO t VALUES ($1)",
        "INSERT INTO t (a, b) VALUES ($2, $1)",
        "INSERT INTO t (a) VALUES ($10)",
        "INSERT INTO t (a) VALUES ($1::int)",
        "INSERT INTO t (a) VALUES ($1), ($2)",
        "INSERT INTO t (a[1]) VALUES ($1)",
        "INSERT INTO t (a, b) VALUES ($1, now())",
        "INSERT INTO t (a) VALUES ($1) ON CONFLICT DO NOTHING",
    };
    txf_bytes table;
    txf_bytes columns;
    assert_true(txf_pg_is_plain_insert(" insert into s.\"T\" (a, \"b c\")values($1 ,\n$2)", &table, &columns));
    assert_text(table, "s.\"T\"");
    assert_text(columns, "(a, \"b c\")");
    for (size_t i = 0; i < TXF_COUNT(others); i++)
        require(!txf_pg_is_plain_insert(others[i], &table, &columns), "%s", others[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(statements_and_parameters_are_found),
                                       cmocka_unit_test(mistakes_are_refused),
                                       cmocka_unit_test(only_a_plain_insert_may_become_copy)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
