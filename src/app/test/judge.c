/* Compares what a case expects with what has happened. Both are JSON, and only the members that are expected count. */
#include "app/test/trial.h"

#include "base/map.h"
#include "base/text.h"

#define ERROR_HEADER "kafka_dlt-exception-message"

typedef struct judge {
    txf_stage *stage;
    txf_arena *arena;
    txf_buffer report;
} judge;

typedef TXF_LIST(txf_value) values;

typedef enum strictness {
    BY_TYPE,
    OF_MESSAGE, /* An object whose members are compared as their names call for. */
    AS_TEXT,
    AS_HEADERS, /* Text, under names in any case. */
    AS_PART,
} strictness;

static txf_bytes without_trailing_zeros(txf_bytes number) {
    if (!memchr(number.data, '.', number.size))
        return number;
    while (number.data[number.size - 1] == '0')
        number.size--;
    number.size -= number.data[number.size - 1] == '.';
    return number;
}

/* Digit for digit where that can be done, since amounts may be longer than a double. */
static bool is_same_number(txf_bytes a, txf_bytes b, txf_arena *arena) {
    const char *first = txf_arena_text(arena, a);
    const char *second = txf_arena_text(arena, b);
    if (strpbrk(first, "eE") || strpbrk(second, "eE"))
        return strtold(first, nullptr) == strtold(second, nullptr);
    return txf_bytes_equal(without_trailing_zeros(a), without_trailing_zeros(b));
}

static strictness strictness_of(txf_bytes name) {
    return txf_bytes_is(name, "error")                ? AS_PART
           : txf_bytes_is(name, "headers")            ? AS_HEADERS
           : txf_is_one_of(name, "key raw code flow") ? AS_TEXT
                                                      : BY_TYPE;
}

static txf_value member_of(const txf_json *object, txf_bytes name, strictness how, txf_arena *arena) {
    for (size_t i = object->count; how == AS_HEADERS && i-- > 0;)
        if (txf_equal_ignoring_case(txf_json_name(object, &object->members[i], arena), name))
            return txf_json_value(object, &object->members[i], arena);
    return txf_json_get(object, &(txf_selector){name}, 1, arena);
}

static bool matches(txf_value wanted, txf_value got, strictness how, txf_arena *arena) {
    if (txf_value_is_nil(wanted) || txf_value_is_nil(got))
        return txf_value_is_nil(wanted) && txf_value_is_nil(got);
    if (how == AS_PART)
        return memmem(got.text.data, got.text.size, wanted.text.data, wanted.text.size) != nullptr;
    if (wanted.kind != got.kind && how != AS_TEXT)
        return false;
    if (how == AS_TEXT || !txf_value_is_container(wanted))
        return wanted.kind == TXF_NUMBER && how != AS_TEXT ? is_same_number(wanted.text, got.text, arena)
                                                           : txf_bytes_equal(wanted.text, got.text);
    txf_json parts = txf_json_open(wanted, arena);
    txf_json others = txf_json_open(got, arena);
    bool is_array = wanted.kind == TXF_ARRAY;
    bool same = !is_array || parts.count == others.count;
    for (size_t i = 0; i < parts.count && same; i++) {
        txf_bytes name = is_array ? TXF_NULL_BYTES : txf_json_name(&parts, &parts.members[i], arena);
        txf_value other =
            is_array ? txf_json_value(&others, &others.members[i], arena) : member_of(&others, name, how, arena);
        strictness inner = how == OF_MESSAGE ? strictness_of(name) : how == AS_HEADERS ? AS_TEXT : BY_TYPE;
        same = matches(txf_json_value(&parts, &parts.members[i], arena), other, inner, arena);
    }
    return same;
}

static txf_value value_of(const txf_node *node, txf_arena *arena) {
    txf_bytes text;
    txf_value value = TXF_MISSING_VALUE;
    txf_error unreachable; /* The case has been loaded. */
    txf_node_as_json(node, arena, &text, &unreachable);
    txf_json_as_value(text, arena, &value, &unreachable);
    return value;
}

static void show(judge *self, const char *label, txf_value value) {
    enum { MOST_SHOWN = 2000 };
    txf_buffer_printf(&self->report, "      %-9s ", label);
    txf_bytes text = value.kind == TXF_MISSING ? TXF_LITERAL("nothing")
                     : value.text.data         ? value.text
                                               : TXF_LITERAL("null");
    txf_buffer whole = {};
    txf_log_redact(&self->stage->file.host.log, &whole, text);
    txf_add_printable(&self->report, (txf_bytes){txf_buffer_text(&whole), TXF_MIN(whole.size, (size_t)MOST_SHOWN)});
    txf_buffer_add_text(&self->report, whole.size > MOST_SHOWN ? "...\n" : "\n");
    txf_buffer_free(&whole);
}

/* Of `raw` and `body`, which say the same, and of the headers, only what helps is shown. */
static txf_value abridge(txf_value got, const txf_node *wanted, txf_arena *arena) {
    txf_json json = txf_json_open(got, arena);
    txf_value body = member_of(&json, TXF_LITERAL("body"), BY_TYPE, arena);
    bool wants_raw = body.kind == TXF_MISSING || (wanted && txf_node_get(wanted, "raw"));
    const char *left_out[] = {wants_raw ? "body" : "raw", wanted && txf_node_get(wanted, "headers") ? "" : "headers",
                              wanted && txf_node_get(wanted, "resource") ? "" : "resource"};
    for (size_t i = 0; i < TXF_COUNT(left_out); i++) {
        txf_error ignored;
        txf_json_set(&got.text, &json, &(txf_selector){txf_bytes_of(left_out[i])}, 1, TXF_MISSING_VALUE, arena,
                     &ignored);
        json = txf_json_open(got, arena);
    }
    return got;
}

/* Frees `got`. A missing `wanted` is an empty list, and a missing item of `got` is not compared. */
static void compare(judge *self, const char *what, const txf_node *wanted, values *got, strictness how) {
    enum { MOST_DIFFERENCES = 5 };
    size_t count = wanted ? wanted->count : 0;
    const char *place = wanted ? wanted->place : self->stage->trial->test->expect->place;
    for (size_t i = 0, shown = 0; i < TXF_MAX(count, got->count) && shown < MOST_DIFFERENCES; i++) {
        const txf_node *item = i < count ? wanted->items[i] : nullptr;
        txf_value expected = item ? value_of(item, self->arena) : TXF_MISSING_VALUE;
        txf_value actual = i < got->count ? got->items[i] : TXF_MISSING_VALUE;
        if (item && i < got->count && (actual.kind == TXF_MISSING || matches(expected, actual, how, self->arena)))
            continue;
        txf_buffer_printf(&self->report, "    %s: ", item ? item->place : place);
        txf_log_redact(&self->stage->file.host.log, &self->report, txf_bytes_of(what));
        txf_buffer_printf(&self->report, ", number %zu (%zu expected, %zu happened)\n", i + 1, count, got->count);
        show(self, "expected:", expected);
        show(self,
             "happened:", how == OF_MESSAGE && actual.kind == TXF_OBJECT ? abridge(actual, item, self->arena) : actual);
        shown++;
    }
    free(got->items);
    *got = (values){};
}

/* Bytes that are not UTF-8 become escapes. */
static void add_text(txf_buffer *object, txf_bytes name, txf_bytes text) {
    txf_buffer printable = {};
    txf_error unreachable;
    if (!txf_utf8_valid(text)) {
        txf_add_printable(&printable, text);
        text = txf_buffer_bytes(&printable);
    }
    if (text.data && txf_utf8_valid(name))
        txf_json_add_member(object, name, txf_string_value(text), &unreachable);
    txf_buffer_free(&printable);
}

static txf_bytes header_of(const txf_happening *event, const char *name) {
    const txf_header *header = txf_headers_find(event->record.headers, txf_bytes_of(name));
    return header ? header->value : TXF_NULL_BYTES;
}

bool txf_is_dead_letter(const txf_record *record) {
    txf_bytes topic = record->topic;
    txf_bytes suffix = TXF_LITERAL(TXF_DEAD_LETTER_SUFFIX);
    return txf_headers_find(record->headers, TXF_LITERAL(ERROR_HEADER)) && topic.size > suffix.size &&
           txf_bytes_equal((txf_bytes){topic.data + topic.size - suffix.size, suffix.size}, suffix);
}

typedef enum kind { SEND, LINE, DEAD_LETTER, REPLY, CALL } kind;

static txf_value describe(const txf_happening *event, kind what, txf_arena *arena) {
    const txf_record *record = &event->record;
    txf_buffer object = {};
    txf_buffer_add_char(&object, '{');
    if (what == REPLY)
        txf_buffer_printf(&object, "\"status\":%d", event->status);
    if (what == SEND && record->partition != TXF_ANY_PARTITION)
        txf_buffer_printf(&object, "\"partition\":%d", record->partition);
    if (what == SEND || what == CALL)
        add_text(&object, txf_bytes_of(what == SEND ? "resource" : "http"),
                 what == SEND ? txf_bytes_of(event->resource) : record->topic);
    if (what == DEAD_LETTER) {
        add_text(&object, TXF_LITERAL("flow"), header_of(event, "txflow-flow"));
        add_text(&object, TXF_LITERAL("code"), header_of(event, "kafka_dlt-exception-cause-fqcn"));
        add_text(&object, TXF_LITERAL("error"), header_of(event, ERROR_HEADER));
    }
    add_text(&object, TXF_LITERAL("key"), record->key);
    add_text(&object, TXF_LITERAL("raw"), record->value);
    txf_value body;
    txf_error ignored;
    if (record->value.data && txf_json_as_value(record->value, arena, &body, &ignored) == TXF_OK)
        txf_json_add_member(&object, TXF_LITERAL("body"), body, &ignored);
    txf_buffer_add_text(&object, object.size > 1 ? ",\"headers\":{" : "\"headers\":{");
    for (size_t i = 0; i < record->headers.count; i++)
        add_text(&object, record->headers.items[i].name, record->headers.items[i].value);
    txf_buffer_add_text(&object, "}}");
    txf_value value = {TXF_STRING, txf_buffer_finish(&object, arena)}; /* So it stays if it is nested too deeply. */
    txf_json_as_value(value.text, arena, &value, &ignored);
    return value;
}

static bool is_of_kind(const judge *self, const txf_happening *event, kind what) {
    bool is_line = strcmp(event->resource, self->stage->file.file_sink.name) == 0;
    return what >= REPLY || (!event->given && what == (is_line                              ? LINE
                                                       : txf_is_dead_letter(&event->record) ? DEAD_LETTER
                                                                                            : SEND));
}

/* `topic` may be null, for all of them. */
static void compare_events(judge *self, const char *title, const txf_node *wanted, const txf_happenings *events,
                           kind what, txf_bytes topic) {
    values got = {};
    for (const txf_happening *event = events->first; event; event = event->next)
        if (is_of_kind(self, event, what) && (!topic.data || txf_bytes_equal(topic, event->record.topic)))
            *TXF_APPEND(got) = what == REPLY && !event->status ? TXF_MISSING_VALUE : describe(event, what, self->arena);
    if (topic.data)
        title = txf_arena_printf(self->arena, "%s %.*s", title, TXF_SHOW(topic));
    compare(self, title, wanted, &got, OF_MESSAGE);
}

/* A name that the case leaves out must have got nothing. */
static void compare_by_name(judge *self, const char *title, const txf_node *wanted, kind what) {
    if (!wanted)
        return;
    const txf_happenings *events = &self->stage->trial->messages;
    for (size_t i = 0; i < wanted->count; i++)
        compare_events(self, title, wanted->items[i], events, what, txf_bytes_of(wanted->keys[i]->text));
    txf_map seen = {};
    for (txf_happening *event = events->first; event; event = event->next) {
        txf_bytes topic = event->record.topic;
        if (is_of_kind(self, event, what) && !txf_node_get(wanted, txf_arena_text(self->arena, topic)) &&
            txf_map_put(&seen, topic, event))
            compare_events(self, title, nullptr, events, what, topic);
    }
    txf_map_free(&seen);
}

static txf_status compare_rows(judge *self, const txf_node *wanted, txf_error *error) {
    const txf_node *sql = txf_node_get(wanted, "sql");
    txf_statement query = {.parameters = "", .place = sql->place};
    txf_db *db;
    txf_rows rows;
    TXF_RETURN_ON_ERROR(txf_node_code(sql, "sql", true, &query.text, error));
    TXF_RETURN_ON_ERROR(txf_stage_connect(self->stage, wanted, &db, error));
    txf_status status = txf_db_query(db, &query, nullptr, &rows, self->arena, error);
    txf_db_close(&db);
    TXF_RETURN_ON_ERROR(status);
    values got = {};
    for (size_t i = 0; i < rows.count && status == TXF_OK; i++) {
        txf_buffer object = {};
        txf_buffer_add_char(&object, '{');
        for (size_t j = 0, at = i * rows.columns; j < rows.columns && status == TXF_OK; j++, at++)
            status = txf_json_add_member(&object, rows.names[j], (txf_value){rows.kinds[at], rows.cells[at]}, error);
        txf_buffer_add_char(&object, '}');
        txf_bytes text = txf_buffer_finish(&object, self->arena);
        status = status ? status : txf_json_as_value(text, self->arena, TXF_APPEND(got), error);
    }
    if (status == TXF_OK)
        compare(self, "rows", txf_node_get(wanted, "are"), &got, BY_TYPE);
    free(got.items);
    return status;
}

txf_status txf_stage_judge(txf_stage *stage, txf_error *error) {
    txf_trial *trial = stage->trial;
    const txf_node *expect = trial->test->expect;
    judge self = {stage, &stage->file.arena};
    for (size_t i = 0; i < stage->file.resources.count; i++)
        if (stage->file.resources.items[i]->type->role == TXF_DATABASE)
            TXF_RETURN_ON_ERROR(txf_collect_from_tables(trial, stage->file.resources.items[i], error));
    const txf_node *rows = txf_node_get(expect, "rows");
    const txf_node *replies = txf_node_get(expect, "replies");
    const txf_node *calls = txf_node_get(expect, "calls");
    for (size_t i = 0; rows && i < rows->count; i++)
        TXF_RETURN_ON_ERROR(compare_rows(&self, rows->items[i], error));
    compare_by_name(&self, "sends to", txf_node_get(expect, "sends"), SEND);
    compare_by_name(&self, "lines of", txf_node_get(expect, "files"), LINE);
    if (replies)
        compare_events(&self, "replies", replies, &trial->replies, REPLY, TXF_NULL_BYTES);
    if (calls && !trial->crash[0]) /* A crash repeats calls, as `check` says. */
        compare_events(&self, "calls", calls, &trial->calls, CALL, TXF_NULL_BYTES);
    compare_events(&self, "dead letters", txf_node_get(expect, "dead_letters"), &trial->messages, DEAD_LETTER,
                   TXF_NULL_BYTES);
    values paused = {};
    for (size_t i = 0; i < stage->paused.count; i++)
        *TXF_APPEND(paused) = txf_string_value(txf_bytes_of(stage->paused.items[i]));
    compare(&self, "paused flows", txf_node_get(expect, "paused"), &paused, AS_TEXT);
    trial->differences = txf_buffer_finish(&self.report, &trial->arena);
    return TXF_OK;
}
