#include <inttypes.h>

#include "flow/catalog.h"
#include "flow/sql_text.h"

typedef struct sql_step {
    const txf_node *text;
    txf_path *into, *rows_into;
    int64_t expected_rows;
    bool expects;
    txf_parsed_sql *sql;
    txf_resource *database;
} sql_step;

static const txf_option options[] = {
    {.key = "sql",
     .type = TXF_OPTION_NODE,
     .offset = offsetof(sql_step, text),
     .shape = TXF_SCALAR,
     .doc = "One or more statements, with parameters such as `:body.id`."},
    {.key = "into",
     .type = TXF_OPTION_TARGET,
     .offset = offsetof(sql_step, into),
     .doc = "Gets the last statement's first row, or nil. It costs a round trip for each message."},
    {.key = "rows_into",
     .type = TXF_OPTION_TARGET,
     .offset = offsetof(sql_step, rows_into),
     .doc = "Gets all its rows, as an array."},
    {.key = "expect_rows",
     .type = TXF_OPTION_INTEGER,
     .offset = offsetof(sql_step, expected_rows),
     .doc = "Fails the message, with the code `rows`, unless it changes or returns this many."},
    TXF_RESOURCE_OPTION,
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *node, txf_error *error) {
    sql_step *self = step;
    self->expects = txf_node_get(node, "expect_rows");
    TXF_RETURN_ON_ERROR(txf_load_resource(loader, node, TXF_NEED_DATABASE, &self->database, error));
    TXF_RETURN_ON_ERROR(txf_note_write(loader, node, self->database, error));
    return txf_load_sql(loader, self->text, self->database, &self->sql, error);
}

static txf_status bind(const txf_parsed_sql *sql, txf_frame *frame, txf_call *out, txf_error *error) {
    size_t count = sql->parameter_count;
    txf_bytes *arguments = txf_arena_take(frame->arena, count * (sizeof(txf_bytes) + sizeof(txf_kind)));
    txf_kind *kinds = (txf_kind *)(arguments + count);
    *out = (txf_call){.statement = &sql->statement, .arguments = arguments, .kinds = kinds};
    for (size_t i = 0; i < count; i++) {
        const txf_parameter *parameter = &sql->parameters[i];
        txf_value value;
        TXF_RETURN_ON_ERROR(txf_frame_get(frame, &parameter->path, frame->arena, &value, error));
        if (value.kind == TXF_MISSING && !parameter->optional) {
            txf_error_set(error, TXF_INVALID, "missing-field", "the message has no %s", parameter->path.text);
            return txf_error_hint(error, "If it may be missing, write :%s? to bind NULL.", parameter->path.text);
        }
        arguments[i] = value.text;
        kinds[i] = value.kind;
    }
    return TXF_OK;
}

static txf_status add_rows(txf_buffer *out, const txf_rows *rows, size_t count, txf_error *error) {
    for (size_t cell = 0, row = 0; row < count; row++) {
        txf_buffer_add_text(out, row ? ",{" : "{");
        for (size_t column = 0; column < rows->columns; column++, cell++)
            TXF_RETURN_ON_ERROR(txf_json_add_member(out, rows->names[column],
                                                    (txf_value){rows->kinds[cell], rows->cells[cell]}, error));
        txf_buffer_add_char(out, '}');
    }
    return TXF_OK;
}

static txf_status keep_rows(const txf_path *target, const txf_rows *rows, bool all, txf_frame *frame,
                            txf_error *error) {
    txf_buffer json = {0};
    txf_buffer_add_text(&json, all ? "[" : "");
    txf_status status = add_rows(&json, rows, all ? rows->count : rows->count > 0, error);
    txf_buffer_add_text(&json, all ? "]" : "");
    txf_bytes text = txf_buffer_finish(&json, frame->arena);
    TXF_RETURN_ON_ERROR(status);
    txf_value value = TXF_MISSING_VALUE;
    if (text.size)
        TXF_RETURN_ON_ERROR(txf_json_as_value(text, &frame->worker->scratch, &value, error));
    return txf_frame_set(frame, target, value, error);
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const sql_step *self = step;
    txf_rows rows;
    bool wants_rows = self->into || self->rows_into || self->expects;
    for (const txf_parsed_sql *sql = self->sql; sql; sql = sql->next) {
        txf_call call;
        TXF_RETURN_ON_ERROR(bind(sql, frame, &call, error));
        call.rows = wants_rows && !sql->next ? &rows : NULL;
        TXF_RETURN_ON_ERROR(txf_txn_call(txf_txn_on(frame->txn, self->database), call, error));
        if (!call.rows)
            continue;
        if (self->expects && rows.affected != self->expected_rows)
            return txf_fail_coded(error, TXF_FAILED, "rows",
                                  "expected %" PRId64 " rows, and the statement had %" PRId64, self->expected_rows,
                                  rows.affected);
        if (self->into)
            TXF_RETURN_ON_ERROR(keep_rows(self->into, &rows, false, frame, error));
        if (self->rows_into)
            TXF_RETURN_ON_ERROR(keep_rows(self->rows_into, &rows, true, frame, error));
    }
    return TXF_OK;
}

const txf_step_type txf_sql_step = {options, sizeof(sql_step), finish, run, .takes_transaction = true};
