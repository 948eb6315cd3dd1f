#include "resources/postgres/pgoutput.h"

#include "base/text.h"
#include "message/json.h"

bool txf_pgoutput_change(txf_change *out, txf_bytes message) {
    txf_reader reader = {.rest = message};
    *out = (txf_change){0};
    switch (txf_read_integer(&reader, 1)) {
    case 'B':
        out->kind = TXF_CHANGE_BEGIN;
        out->lsn = txf_read_integer(&reader, 8);
        out->time = txf_read_integer(&reader, 8);
        break;
    case 'C':
        out->kind = TXF_CHANGE_COMMIT;
        txf_read_bytes(&reader, 1 + 8);
        out->lsn = txf_read_integer(&reader, 8);
        break;
    case 'R':
        out->kind = TXF_CHANGE_RELATION;
        out->relation = (uint32_t)txf_read_integer(&reader, 4);
        break;
    case 'I':
        out->kind = TXF_CHANGE_INSERT;
        out->relation = (uint32_t)txf_read_integer(&reader, 4);
        if (txf_read_integer(&reader, 1) != 'N')
            return false;
        out->data = reader.rest;
        break;
    case 'M':
        out->kind = txf_read_integer(&reader, 1) ? TXF_CHANGE_MESSAGE : TXF_CHANGE_LOOSE_MESSAGE;
        out->lsn = txf_read_integer(&reader, 8);
        out->prefix = txf_read_string(&reader);
        out->data = txf_read_bytes(&reader, txf_read_integer(&reader, 4));
        break;
    default:
        break;
    }
    return !reader.overrun;
}

bool txf_pgoutput_relation(txf_relation *out, txf_bytes message, txf_arena *arena) {
    txf_reader reader = {.rest = message};
    txf_read_bytes(&reader, 1);
    out->id = (uint32_t)txf_read_integer(&reader, 4);
    out->schema = txf_read_string(&reader);
    out->name = txf_read_string(&reader);
    txf_read_bytes(&reader, 1);
    out->column_count = txf_read_integer(&reader, 2);
    txf_column *columns = txf_arena_take(arena, out->column_count * sizeof *columns);
    for (size_t i = 0; i < out->column_count; i++) {
        txf_read_bytes(&reader, 1);
        columns[i].name = txf_read_string(&reader);
        columns[i].type = (uint32_t)txf_read_integer(&reader, 4);
        columns[i].modifier = (int32_t)txf_read_integer(&reader, 4);
    }
    out->columns = columns;
    return !reader.overrun;
}

bool txf_pgoutput_tuple(txf_bytes *values, size_t count, txf_bytes tuple) {
    txf_reader reader = {.rest = tuple};
    if (txf_read_integer(&reader, 2) != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t kind = txf_read_integer(&reader, 1);
        if (kind != 't' && kind != 'n')
            return false;
        values[i] = kind == 't' ? txf_read_bytes(&reader, txf_read_integer(&reader, 4)) : TXF_NULL_BYTES;
    }
    return !reader.overrun;
}

size_t txf_relation_find(const txf_relation *relation, txf_bytes name) {
    size_t place = 0;
    while (place < relation->column_count && !txf_bytes_equal(relation->columns[place].name, name))
        place++;
    return place;
}

txf_bytes txf_column_bytes(const txf_column *column, txf_bytes text, txf_arena *arena) {
    if (column->type != TXF_PG_BYTEA || !txf_bytes_start_with(text, TXF_LITERAL("\\x")))
        return text;
    size_t size = text.size / 2 - 1;
    char *bytes = txf_arena_take(arena, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(txf_hex_digit(text.data[2 * i + 2]) * 16 + txf_hex_digit(text.data[2 * i + 3]));
    return (txf_bytes){bytes, size};
}

txf_value txf_column_value(const txf_column *column, txf_bytes text, txf_arena *arena) {
    uint32_t type = column->type;
    if (text.data && type == TXF_PG_BOOL)
        return txf_boolean_value(txf_bytes_is(text, "t"));
    bool like_json = type == TXF_PG_INT2 || type == TXF_PG_INT4 || type == TXF_PG_INT8 || type == TXF_PG_FLOAT4 ||
                     type == TXF_PG_FLOAT8 || type == TXF_PG_NUMERIC || type == TXF_PG_JSON || type == TXF_PG_JSONB;
    txf_json json;
    txf_error error; /* NaN, for one, stays a string. */
    if (text.data && like_json && txf_json_parse(&json, text, arena, &error) == TXF_OK)
        return txf_json_get(&json, NULL, 0, arena);
    return txf_string_value(txf_column_bytes(column, text, arena));
}
