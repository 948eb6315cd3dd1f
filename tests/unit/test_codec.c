#include "random.h"
#include "store/codec.h"
#include "testing.h"

/* Journals in use hold such rows, so these bytes must always decode. */
static const char version_1[] = "\1\0\0\0\x32\0\0\0\2"
                                "\0\0\0\x32\0\0\0\x34\xf0\x23"
                                "\x39\0\0\0\1t\0\0\0\3\0\0\0\0\0\0\0\5\0\0\0\1\0\0\0\1h\0\0\0\1v\0\0\0\1k\0\0\0\2{}"
                                "\x40\0\7\xff\xff\xff\xff";

typedef struct expectation {
    const txf_record *records;
    size_t count, seen;
} expectation;

static txf_status compare(void *context, const txf_record *record, txf_error *) {
    expectation *self = context;
    require(self->seen < self->count, "too many records");
    const txf_record *expected = &self->records[self->seen++];
    assert_bytes(record->topic, expected->topic);
    assert_bytes(record->key, expected->key);
    assert_bytes(record->value, expected->value);
    assert_true(record->timestamp == expected->timestamp && record->partition == expected->partition);
    assert_true(record->topic_is_literal == expected->topic_is_literal && record->dead_letter == expected->dead_letter);
    assert_true(record->key.data || record->spread == expected->spread);
    assert_int_equal(record->headers.count, expected->headers.count);
    for (size_t i = 0; i < expected->headers.count; i++) {
        assert_bytes(record->headers.items[i].name, expected->headers.items[i].name);
        assert_bytes(record->headers.items[i].value, expected->headers.items[i].value);
    }
    return TXF_OK;
}

static txf_status decode(txf_bytes encoded, const txf_record *records, size_t count) {
    expectation expected = {records, count};
    txf_arena arena = {0};
    txf_error error;
    txf_status status = txf_records_decode(encoded, &arena, compare, &expected, &error);
    txf_arena_free(&arena);
    assert_true(status != TXF_OK || expected.seen == count);
    return status;
}

static void version_1_decodes_and_damage_stops(void **) {
    txf_header header = {TXF_LITERAL("h"), TXF_LITERAL("v")};
    txf_record records[] = {
        {TXF_LITERAL("t"), TXF_LITERAL("k"), TXF_LITERAL("{}"), {&header, 1}, .timestamp = 5, .partition = 3},
        {TXF_LITERAL("t"), .partition = TXF_ANY_PARTITION, .spread = 7},
    };
    size_t size = sizeof version_1 - 1;
    assert_int_equal(decode((txf_bytes){version_1, size}, records, 2), TXF_OK);
    for (size_t cut = 0; cut < size; cut++)
        assert_int_equal(decode((txf_bytes){version_1, cut}, records, 2), TXF_STOP);
    for (size_t at = 0; at < 17; at++) { /* The version, the count and the three lengths. */
        char damaged[sizeof version_1];
        memcpy(damaged, version_1, sizeof damaged);
        damaged[at]++;
        assert_int_equal(decode((txf_bytes){damaged, size}, records, 2), TXF_STOP);
    }
}

static void random_records_come_back(void **) {
    static const char larger_than_a_block[200000];
    const txf_bytes topics[] = {TXF_LITERAL("a"), TXF_LITERAL("b")};
    const txf_bytes fields[] = {TXF_NULL_BYTES, TXF_LITERAL(""), TXF_LITERAL("\0\xff"), {larger_than_a_block, 200000}};
    const txf_header headers[] = {{topics[0], fields[0]}, {fields[1], fields[2]}};
    uint64_t random = 1;
    for (int round = 0; round < 200; round++) {
        txf_record records[12];
        size_t count = random_below(&random, TXF_COUNT(records) + 1);
        for (size_t i = 0; i < count; i++) {
            uint64_t bits = random_next(&random);
            records[i] = (txf_record){.topic = topics[bits & 1],
                                      .key = fields[bits >> 1 & 3],
                                      .value = fields[bits >> 3 & 3],
                                      .headers = {headers, bits % 3},
                                      .timestamp = bits & 32 ? (int64_t)(bits >> 1) : 0,
                                      .partition = (int32_t)(bits % 5) - 1,
                                      .spread = (uint16_t)(bits >> 16),
                                      .topic_is_literal = bits & 64,
                                      .dead_letter = bits & 128};
        }
        txf_buffer encoded = {0};
        txf_error error;
        assert_ok(txf_records_encode(&encoded, records, count, &error));
        assert_int_equal(decode(txf_buffer_bytes(&encoded), records, count), TXF_OK);
        txf_buffer_free(&encoded);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(version_1_decodes_and_damage_stops),
                                       cmocka_unit_test(random_records_come_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
