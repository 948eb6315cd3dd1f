#include "inputs/csv.h"

#include <iconv.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"

char txf_csv_delimiter(const txf_csv_config *config) {
    return (char)(txf_is_one_of(txf_bytes_of(config->delimiter), "tab \\t") ? '\t' : config->delimiter[0]);
}

#ifdef TXFLOW_HAS_CSV
#include <csv.h>

typedef struct field {
    uint32_t start, size;
    bool is_null; /* Empty, and without quotes. */
} field;

struct txf_csv {
    struct csv_parser parser;
    char delimiter;
    txf_buffer text; /* The row's fields, one after another. */
    TXF_LIST(field) fields;
    bool whole, stray_quote, unclosed;
    int lines;
    TXF_LIST(txf_bytes) names; /* As JSON strings. Null for a column that has none. */
    size_t named;              /* Up to the last that has one. */
    txf_arena name_memory;
    txf_buffer json;
};

txf_status txf_csv_validate(const txf_csv_config *config, txf_error *error) {
    char delimiter = txf_csv_delimiter(config);
    if ((config->delimiter[1] && delimiter != '\t') || strchr("\"\r\n", delimiter) || (unsigned char)delimiter > 127) {
        txf_error_set(error, TXF_INVALID, "", "\"%s\" cannot be a delimiter", config->delimiter);
        return txf_error_hint(error, "Give one character in quotes, such as \";\", or the word tab.");
    }
    iconv_t converter = iconv_open("UTF-8", config->encoding ? config->encoding : "UTF-8");
    if ((intptr_t)converter == -1) {
        txf_error_set(error, TXF_INVALID, "", "unknown encoding \"%s\"", config->encoding);
        return txf_error_hint(error, "Use a name that iconv -l lists, such as windows-1252 or UTF-16.");
    }
    iconv_close(converter);
    return TXF_OK;
}

static void start_parser(txf_csv *csv) {
    csv_init(&csv->parser, CSV_STRICT | CSV_STRICT_FINI | CSV_EMPTY_IS_NULL | CSV_REPALL_NL);
    csv_set_delim(&csv->parser, (unsigned char)csv->delimiter);
    csv_set_blk_size(&csv->parser, 64 * 1024);
}

txf_csv *txf_csv_new(const txf_csv_config *config) {
    txf_csv *csv = txf_alloc(sizeof *csv);
    csv->delimiter = txf_csv_delimiter(config);
    csv->whole = true;
    start_parser(csv);
    return csv;
}

void txf_csv_free(txf_csv *csv) {
    if (!csv)
        return;
    csv_free(&csv->parser);
    txf_buffer_free(&csv->text);
    txf_buffer_free(&csv->json);
    txf_arena_free(&csv->name_memory);
    free(csv->fields.items);
    free(csv->names.items);
    free(csv);
}

static void on_field(void *data, size_t size, void *context) {
    txf_csv *csv = context;
    *TXF_APPEND(csv->fields) = (field){(uint32_t)csv->text.size, (uint32_t)size, !data};
    txf_buffer_add(&csv->text, (txf_bytes){data, data ? size : 0});
}

static void on_row(int, void *context) {
    ((txf_csv *)context)->whole = true;
}

bool txf_csv_feed(txf_csv *csv, txf_bytes line, bool is_last) {
    if (csv->whole) {
        csv->text.size = csv->fields.count = 0;
        csv->whole = csv->stray_quote = csv->unclosed = false;
        csv->lines = 0;
    }
    csv->lines++;
    csv->stray_quote = csv_parse(&csv->parser, line.data, line.size, on_field, on_row, csv) != line.size;
    /* A quote that goes wrong on a later line was most likely left open, and has swallowed other rows. */
    csv->unclosed =
        csv->stray_quote ? csv->lines > 1 : is_last && !csv->whole && csv_fini(&csv->parser, on_field, on_row, csv);
    if (csv->stray_quote || csv->unclosed) {
        csv_free(&csv->parser);
        start_parser(csv);
    }
    csv->whole |= csv->stray_quote || is_last;
    return csv->whole;
}

bool txf_csv_is_empty(const txf_csv *csv) {
    return csv->text.size == 0 && !csv->stray_quote;
}

bool txf_csv_is_unclosed(const txf_csv *csv) {
    return csv->unclosed;
}

static txf_bytes text_of(const txf_csv *csv, size_t index) {
    return (txf_bytes){txf_buffer_bytes(&csv->text).data + csv->fields.items[index].start,
                       csv->fields.items[index].size};
}

static const char *find_problem(const txf_csv *csv, txf_bytes text) {
    if (csv->stray_quote)
        return "a quote is in the middle of a field, which must then be quoted and have it doubled";
    return txf_utf8_valid(text)
               ? NULL
               : "it is not UTF-8: save the file so, or name its encoding, as in csv: {encoding: windows-1252}";
}

static txf_status check_delimiter(const txf_csv *csv, txf_bytes text, txf_error *error) {
    if (txf_bytes_start_with(text, TXF_LITERAL("sep=")) || txf_bytes_start_with(text, TXF_LITERAL("\"sep="))) {
        txf_error_set(error, TXF_INVALID, "malformed", "its sep= line does not name the flow's delimiter");
        return txf_error_hint(error, "Set that one with csv: {delimiter: ...}.");
    }
    for (const char *other = ",;\t|"; *other && (csv->fields.count <= 1 || csv->stray_quote); other++) {
        if (*other == csv->delimiter || !memchr(text.data, *other, text.size))
            continue;
        const char *name = *other == '\t' ? "tab" : (char[]){'"', *other, '"', 0};
        txf_error_set(error, TXF_INVALID, "malformed", "the header is one column, and seems to have the delimiter %s",
                      name);
        return txf_error_hint(error, "Set csv: {delimiter: %s}.", name);
    }
    return TXF_OK;
}

txf_status txf_csv_take_header(txf_csv *csv, txf_bytes text, txf_error *error) {
    TXF_RETURN_ON_ERROR(check_delimiter(csv, text, error));
    if (find_problem(csv, text))
        return txf_fail_coded(error, TXF_INVALID, "malformed", "%s", find_problem(csv, text));
    txf_map seen = {0};
    txf_status status = TXF_OK;
    for (size_t i = 0; i < csv->fields.count && status == TXF_OK; i++) {
        txf_bytes name = txf_trim(text_of(csv, i));
        txf_buffer quoted = {0};
        txf_json_add_string(&quoted, name, error);
        *TXF_APPEND(csv->names) = txf_buffer_finish(&quoted, &csv->name_memory);
        if (name.size == 0)
            csv->names.items[i] = TXF_NULL_BYTES;
        else if (txf_map_put(&seen, name, csv))
            csv->named = i + 1;
        else
            status = txf_fail_coded(error, TXF_INVALID, "malformed", "the header has \"%.*s\" twice", TXF_SHOW(name));
    }
    txf_map_free(&seen);
    return status;
}

static const char *check_width(const txf_csv *csv, txf_arena *arena) {
    bool fits = csv->fields.count >= csv->named;
    for (size_t i = 0; i < csv->fields.count && fits && csv->names.count; i++)
        fits = csv->fields.items[i].size == 0 || (i < csv->named && csv->names.items[i].data);
    if (fits)
        return NULL;
    size_t named = 0;
    for (size_t i = 0; i < csv->named; i++)
        named += csv->names.items[i].data != NULL;
    return txf_arena_printf(arena, "the row has %zu fields, and the header, which is the file's first line, names %zu",
                            csv->fields.count, named);
}

/* The members' places are known as the text is written, so it is never parsed. */
const char *txf_csv_body(txf_csv *csv, txf_bytes text, txf_json *out, txf_arena *arena) {
    const char *problem = find_problem(csv, text);
    problem = problem ? problem : check_width(csv, arena);
    if (problem)
        return problem;
    bool object = csv->names.count > 0;
    size_t count = object ? csv->named : csv->fields.count;
    *out = (txf_json){.members = txf_arena_take(arena, count * sizeof *out->members)};
    txf_buffer *json = &csv->json;
    json->size = 0;
    txf_buffer_add_char(json, object ? '{' : '[');
    for (size_t i = 0; i < count; i++) {
        txf_bytes name = object ? csv->names.items[i] : TXF_LITERAL("");
        if (!name.data)
            continue;
        if (out->count)
            txf_buffer_add_char(json, ',');
        txf_json_member *member = &out->members[out->count++];
        *member =
            (txf_json_member){.name = (uint32_t)json->size + 1, .name_size = object ? (uint32_t)name.size - 2 : 0};
        member->name_escaped = memchr(name.data, '\\', name.size) != NULL;
        txf_buffer_add(json, name);
        txf_buffer_add(json, (txf_bytes){":", object});
        member->value = (uint32_t)json->size;
        if (csv->fields.items[i].is_null)
            txf_buffer_add_text(json, "null");
        else
            txf_json_add_utf8(json, text_of(csv, i));
        member->value_size = (uint32_t)json->size - member->value;
        member->value_escaped = member->value_size != csv->fields.items[i].size + 2;
    }
    txf_buffer_add_char(json, object ? '}' : ']');
    out->text = txf_arena_copy(arena, txf_buffer_bytes(json));
    out->whole.value_size = (uint32_t)json->size;
    return NULL;
}

#else

txf_status txf_csv_validate(const txf_csv_config *, txf_error *error) {
    txf_error_set(error, TXF_INVALID, "", "this txflow was built without libcsv, so it cannot read CSV");
    return txf_error_hint(error, "Install libcsv (on Debian, libcsv-dev), and build it again.");
}

/* No flow that would call the rest can be loaded. */
txf_csv *txf_csv_new(const txf_csv_config *) {
    return NULL;
}

void txf_csv_free(txf_csv *) {
}

bool txf_csv_feed(txf_csv *csv, txf_bytes, bool is_last) {
    return csv || is_last;
}

bool txf_csv_is_empty(const txf_csv *csv) {
    return !csv;
}

bool txf_csv_is_unclosed(const txf_csv *csv) {
    return !csv;
}

txf_status txf_csv_take_header(txf_csv *, txf_bytes, txf_error *error) {
    return txf_csv_validate(NULL, error);
}

const char *txf_csv_body(txf_csv *, txf_bytes, txf_json *, txf_arena *) {
    return "there is no libcsv";
}

#endif
