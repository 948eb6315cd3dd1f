#include "flow/sql_text.h"
#include "flow/step.h"

typedef struct sql_step {
    const txf_node *text, *resource_name;
    txf_sql *sql;
} sql_step;

static const txf_option options[] = {
    {.key = "sql",
     .type = TXF_OPTION_NODE,
     .offset = offsetof(sql_step, text),
     .doc = "One or more statements, with parameters such as :body.id."},
    TXF_RESOURCE_OPTION(sql_step),
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *node, txf_error *error) {
    sql_step *self = step;
    txf_resource *database;
    TXF_RETURN_ON_ERROR(txf_load_written_resource(loader, node, TXF_DATABASE, &database, error));
    return txf_load_sql(loader, self->text, &self->sql, error);
}

static txf_status bind(const txf_parameter *parameter, txf_frame *frame, txf_bytes *out, txf_error *error) {
    txf_value value;
    TXF_RETURN_ON_ERROR(txf_frame_get(frame, &parameter->path, &frame->txn->arena, &value, error));
    if (value.kind == TXF_MISSING && !parameter->optional) {
        txf_error_set(error, TXF_INVALID, "missing-field", "the message has no %s", parameter->path.text);
        return txf_error_hint(error, "If it may be missing, write :%s? to bind NULL.", parameter->path.text);
    }
    *out = value.text;
    return TXF_OK;
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    for (const txf_sql *sql = ((const sql_step *)step)->sql; sql; sql = sql->next) {
        txf_bytes *arguments = txf_arena_take(&frame->txn->arena, sql->parameter_count * sizeof *arguments);
        for (size_t i = 0; i < sql->parameter_count; i++)
            TXF_RETURN_ON_ERROR(bind(&sql->parameters[i], frame, &arguments[i], error));
        TXF_RETURN_ON_ERROR(txf_txn_sql(frame->txn, &sql->statement, arguments, error));
    }
    return TXF_OK;
}

const txf_step_type txf_sql_step = {options, sizeof(sql_step), finish, run};
