#include "resources/postgres/pgoutput.h"
#include "testing.h"

static void a_relation_is_read_whole_or_not_at_all(void **) {
    txf_bytes message = TXF_LITERAL("R\0\0\0\7public\0outbox\0d\0\1\1id\0\0\0\0\x14\xff\xff\xff\xff");
    txf_arena arena = {0};
    txf_relation relation;
    assert_true(txf_pgoutput_relation(&relation, message, &arena));
    assert_true(relation.id == 7 && relation.column_count == 1 && relation.columns[0].type == 20);
    assert_text(relation.name, "outbox");
    assert_text(relation.columns[0].name, "id");
    while (message.size--)
        assert_false(txf_pgoutput_relation(&relation, message, &arena));
    txf_arena_free(&arena);
}

static void changes_give_their_positions_and_values(void **) {
    txf_change change;
    assert_true(txf_pgoutput_change(&change, TXF_LITERAL("B\0\0\0\1\0\0\0\2........xxxx")));
    assert_true(change.kind == TXF_CHANGE_BEGIN && change.lsn == 0x100000002);
    assert_true(txf_pgoutput_change(&change, TXF_LITERAL("C\0\0\0\0\1\0\0\0\2\0\0\0\1\0\0\0\3........")));
    assert_true(change.kind == TXF_CHANGE_COMMIT && change.lsn == 0x100000003);
    assert_true(txf_pgoutput_change(&change, TXF_LITERAL("I\0\0\0\7N\0\2nt\0\0\0\2hi")));
    txf_bytes values[2];
    assert_true(txf_pgoutput_tuple(values, 2, change.data));
    assert_null(values[0].data);
    assert_text(values[1], "hi");
    assert_false(txf_pgoutput_tuple(values, 1, change.data));
    while (change.data.size--)
        assert_false(txf_pgoutput_tuple(values, 2, change.data));
}

static void columns_keep_their_kind(void **) {
    static const struct {
        uint32_t type;
        txf_kind kind;
        const char *text, *value;
    } cases[] = {
        {16, TXF_BOOLEAN, "t", "true"},   {17, TXF_STRING, "\\x68ff", "h\xff"}, {1700, TXF_NUMBER, "1.50", "1.50"},
        {1700, TXF_STRING, "NaN", "NaN"}, {3802, TXF_OBJECT, "{}", "{}"},       {25, TXF_STRING, "12", "12"},
        {20, TXF_NULL, NULL, NULL},
    };
    txf_arena arena = {0};
    for (size_t i = 0; i < TXF_COUNT(cases); i++) {
        txf_value value = txf_column_value(&(txf_column){.type = cases[i].type}, txf_bytes_of(cases[i].text), &arena);
        assert_int_equal(value.kind, cases[i].kind);
        assert_text(value.text, cases[i].value);
    }
    txf_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_relation_is_read_whole_or_not_at_all),
                                       cmocka_unit_test(changes_give_their_positions_and_values),
                                       cmocka_unit_test(columns_keep_their_kind)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
