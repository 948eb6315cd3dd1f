/* PostgreSQL's types as Debezium maps them, with its default modes for times, decimals and bytes. */
#include "resources/postgres/debezium.h"

#include <inttypes.h>
#include <time.h>

#include "base/text.h"
#include "resources/postgres/slot.h"

#define MICROSECONDS_A_DAY (86400 * TXF_SECOND)
enum { MODIFIER_HEADER = 4 };
enum { TYPE_NAME, CATEGORY, NOT_NULL, DEFAULT, LABELS };

static const struct known_type {
    uint32_t id;
    txf_connect_type type;
    const char *name;
    const char *zero; /* It stands for a default that is computed. */
} known_types[] = {
    {TXF_PG_BOOL, TXF_CONNECT_BOOLEAN},
    {TXF_PG_INT2, TXF_CONNECT_INT16, NULL, "0"},
    {TXF_PG_INT4, TXF_CONNECT_INT32, NULL, "0"},
    {TXF_PG_INT8, TXF_CONNECT_INT64, NULL, "0"},
    {TXF_PG_FLOAT4, TXF_CONNECT_FLOAT, NULL, "0"},
    {TXF_PG_FLOAT8, TXF_CONNECT_DOUBLE, NULL, "0"},
    {TXF_PG_BYTEA, TXF_CONNECT_BYTES},
    {TXF_PG_NUMERIC, TXF_CONNECT_DECIMAL, "org.apache.kafka.connect.data.Decimal", "0"},
    {TXF_PG_UUID, TXF_CONNECT_STRING, "io.debezium.data.Uuid", "00000000-0000-0000-0000-000000000000"},
    {TXF_PG_JSON, TXF_CONNECT_STRING, "io.debezium.data.Json", "{}"},
    {TXF_PG_JSONB, TXF_CONNECT_STRING, "io.debezium.data.Json", "{}"},
    {TXF_PG_XML, TXF_CONNECT_STRING, "io.debezium.data.Xml"},
    {TXF_PG_DATE, TXF_CONNECT_INT32, "io.debezium.time.Date", "1970-01-01"},
    {TXF_PG_TIMESTAMP, TXF_CONNECT_INT64, "io.debezium.time.MicroTimestamp", "1970-01-01 00:00:00"},
    {TXF_PG_TIMESTAMPTZ, TXF_CONNECT_STRING, "io.debezium.time.ZonedTimestamp", "1970-01-01 00:00:00+00"},
};
static const struct known_type text_type = {0, TXF_CONNECT_STRING, NULL, ""};
static const struct known_type enum_type = {0, TXF_CONNECT_STRING, "io.debezium.data.Enum"};

/* Reads a date or a timestamp in ISO style, of the years 1 to 9999. */
static bool parse_time(txf_bytes text, struct tm *calendar, int *microseconds, txf_arena *arena) {
    *calendar = (struct tm){0};
    *microseconds = 0;
    const char *at = strptime(txf_arena_text(arena, text), "%Y-%m-%d", calendar);
    if (at && *at)
        at = strptime(at, " %H:%M:%S", calendar);
    if (at && *at == '.')
        for (int unit = 100000; txf_is_digit(*++at); unit /= 10)
            *microseconds += (*at - '0') * unit;
    return at && !strstr(at, "BC");
}

static bool count_time(txf_bytes *out, txf_bytes text, txf_time unit, txf_arena *arena) {
    struct tm calendar;
    int microseconds = 0;
    if (!parse_time(text, &calendar, &microseconds, arena))
        return false;
    int64_t whole = timegm(&calendar) * TXF_SECOND + microseconds;
    *out = txf_arena_integer(arena, whole / unit - (whole % unit < 0));
    return true;
}

static bool print_zoned_time(txf_bytes *out, txf_bytes text, int32_t precision, txf_arena *arena) {
    struct tm calendar;
    int microseconds = 0;
    if (!parse_time(text, &calendar, &microseconds, arena))
        return txf_is_one_of(text, "infinity -infinity");
    char printed[TXF_TIMESTAMP_SIZE];
    size_t size = strftime(printed, sizeof printed, "%04Y-%m-%dT%H:%M:%S", &calendar);
    snprintf(printed + size, sizeof printed - size, ".%06d", microseconds);
    int shown = (int)size + (precision < 0 ? 7 : precision ? precision + 1 : 0);
    *out = txf_bytes_of(txf_arena_printf(arena, "%.*sZ", shown, printed));
    return true;
}

static bool counts_milliseconds(const txf_column *column) {
    return column->type == TXF_PG_TIMESTAMP && column->modifier >= 0 && column->modifier <= 3;
}

static int scale_of(const txf_column *column) {
    return (column->modifier - MODIFIER_HEADER) & 0xffff;
}

/* Only a default can lack digits of its scale. */
static bool print_decimal(txf_bytes *out, txf_bytes text, int scale, txf_arena *arena) {
    const char *point = memchr(text.data, '.', text.size);
    int lacking = scale - (point ? (int)(text.data + text.size - point - 1) : 0);
    if (lacking > 0)
        *out = txf_bytes_of(
            txf_arena_printf(arena, "%.*s%s%0*d", (int)text.size, text.data, point ? "" : ".", lacking, 0));
    return text.size && txf_is_digit(text.data[text.size - 1]) && lacking >= 0;
}

bool txf_debezium_value(txf_bytes *out, const txf_connect_schema *schema, const txf_column *column, txf_bytes text,
                        txf_arena *arena) {
    *out = text.data ? txf_column_bytes(column, text, arena) : schema->fallback;
    switch (text.data ? column->type : 0) {
    case TXF_PG_BOOL:
        *out = txf_boolean_value(txf_bytes_start_with(text, TXF_LITERAL("t"))).text;
        return true;
    case TXF_PG_FLOAT4:
    case TXF_PG_FLOAT8:
        *out = txf_connect_real(text, schema->type, arena);
        return true;
    case TXF_PG_NUMERIC:
        return print_decimal(out, text, scale_of(column), arena);
    case TXF_PG_DATE:
        return count_time(out, text, MICROSECONDS_A_DAY, arena);
    case TXF_PG_TIMESTAMP:
        return count_time(out, text, counts_milliseconds(column) ? TXF_MILLISECOND : 1, arena);
    case TXF_PG_TIMESTAMPTZ:
        return print_zoned_time(out, text, column->modifier, arena);
    default:
        return true;
    }
}

txf_value txf_debezium_milliseconds(txf_bytes timestamp, txf_arena *arena) {
    txf_value value = {TXF_NUMBER};
    return timestamp.data && count_time(&value.text, timestamp, TXF_MILLISECOND, arena) ? value : TXF_NULL_VALUE;
}

static const struct known_type *find_type(const txf_column *column, txf_bytes category) {
    if (column->type == TXF_PG_NUMERIC && (column->modifier < 0 || scale_of(column) > 1000))
        return NULL;
    for (size_t i = 0; i < TXF_COUNT(known_types); i++)
        if (known_types[i].id == column->type)
            return &known_types[i];
    return txf_bytes_is(category, "S") ? &text_type : txf_bytes_is(category, "E") ? &enum_type : NULL;
}

txf_status txf_debezium_schema(txf_connect_schema *out, txf_slot *slot, const txf_column *column, txf_arena *arena,
                               txf_error *error) {
    /* A default is given as = and a constant, or as () if it is computed. */
    static const txf_statement describe = {
        "SELECT format_type(t.oid, $4::integer), typcategory, attnotnull::integer, "
        "  CASE WHEN expression ~ '^''([^'']|'''')*''::[^'']*$' "
        "    THEN '=' || replace(substring(expression FROM '^''(.*)''::'), '''''', '''') "
        "  WHEN expression ~ '^([0-9.]+|true|false)$' THEN '=' || expression "
        "  WHEN expression ~ '[(]|^CURRENT_|^LOCALTIME' THEN '()' END, "
        "  (SELECT to_json(string_agg(enumlabel, ',' ORDER BY enumsortorder)) FROM pg_enum WHERE enumtypid = t.oid) "
        "FROM pg_type t LEFT JOIN pg_attribute ON attrelid = $1::oid AND attname = $2 "
        "LEFT JOIN (SELECT adrelid, adnum, pg_get_expr(adbin, adrelid) AS expression FROM pg_attrdef "
        "  WHERE adrelid = $1::oid) defaults ON adnum = attnum WHERE t.oid = $3::oid",
        "tttt"};
    txf_arena *scratch = &slot->leased->scratch;
    txf_bytes arguments[] = {txf_arena_integer(scratch, slot->table.id),
                             txf_bytes_of(txf_arena_text(scratch, column->name)),
                             txf_arena_integer(scratch, column->type), txf_arena_integer(scratch, column->modifier)};
    txf_rows rows;
    TXF_RETURN_ON_ERROR(txf_lease_query(slot->leased, &describe, arguments, &rows, error));
    const struct known_type *known = rows.count ? find_type(column, txf_cell(&rows, 0, CATEGORY)) : NULL;
    if (!known) {
        txf_error_set(error, TXF_STOP, "", "cannot write column \"%.*s\", of type %s, as Debezium does",
                      TXF_SHOW(column->name), rows.count ? txf_cell(&rows, 0, TYPE_NAME).data : "unknown");
        return txf_error_hint(error, "Take it out of `debezium`, and place it with the headers of the send step.");
    }
    *out = (txf_connect_schema){
        .type = known->type,
        .required = txf_cell_integer(&rows, 0, NOT_NULL) != 0,
        .versioned = known->name != NULL,
        .name = txf_bytes_of(counts_milliseconds(column) ? "io.debezium.time.Timestamp" : known->name),
    };
    if (known == &enum_type)
        out->parameters = txf_bytes_of(txf_arena_printf(arena, "{\"allowed\":%s}", txf_cell(&rows, 0, LABELS).data));
    if (known->type == TXF_CONNECT_DECIMAL)
        out->parameters =
            txf_bytes_of(txf_arena_printf(arena, "{\"scale\":\"%d\",\"connect.decimal.precision\":\"%d\"}",
                                          scale_of(column), (column->modifier - MODIFIER_HEADER) >> 16));
    const char *given = txf_cell(&rows, 0, DEFAULT).data;
    txf_bytes text = txf_arena_copy(arena, txf_bytes_of(!given ? NULL : given[0] == '=' ? given + 1 : known->zero));
    txf_bytes fallback;
    if (known->type != TXF_CONNECT_BYTES && txf_debezium_value(&fallback, out, column, text, arena))
        out->fallback = fallback;
    return TXF_OK;
}
