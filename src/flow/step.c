#include "flow/step.h"

#include "flow/sandbox.h"

static const txf_step_type *const step_types[] = {&txf_sql_step, &txf_send_step,  &txf_dedupe_step, &txf_set_step,
                                                  &txf_if_step,  &txf_throw_step, &txf_log_step};

static txf_status find_type(txf_loader *loader, const txf_node *node, const txf_step_type **out, txf_error *error) {
    *out = NULL;
    for (size_t i = 0; i < node->count; i++) {
        for (size_t j = 0; j < TXF_COUNT(step_types); j++) {
            if (strcmp(node->keys[i]->text, step_types[j]->options->key) != 0)
                continue;
            if (*out)
                return txf_refuse(error, node->keys[i], "Start each step with a dash.", "%s and %s are in one step",
                                  (*out)->options->key, node->keys[i]->text);
            *out = step_types[j];
        }
    }
    if (*out)
        return TXF_OK;
    const char *names = "";
    for (size_t j = 0; j < TXF_COUNT(step_types); j++)
        names = txf_arena_printf(loader->arena, "%s%s ", names, step_types[j]->options->key);
    return txf_refuse_keys(node, "step", names, error);
}

static txf_status load_step(txf_loader *loader, const txf_node *node, txf_step *out, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_MAP, "a step", error));
    TXF_RETURN_ON_ERROR(find_type(loader, node, &out->type, error));
    void *config = txf_arena_zeroed(loader->arena, out->type->size);
    out->config = config;
    out->place = node->place;
    TXF_RETURN_ON_ERROR(
        txf_load_options(loader, node, "the step", &(txf_section){out->type->options, config}, 1, error));
    return out->type->finish && out->type->finish(config, loader, node, error) ? txf_error_place(error, node->place)
                                                                               : TXF_OK;
}

txf_status txf_load_steps(txf_loader *loader, const txf_node *node, const char *what, txf_steps **out,
                          txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_LIST, what, error));
    if (loader->depth >= TXF_MAX_FILE_DEPTH) /* Aliases can nest deeper than the text does. */
        return txf_refuse(error, node, "Flatten them.", "steps are nested more than %d deep", TXF_MAX_FILE_DEPTH);
    *out = txf_arena_take(loader->arena, sizeof **out + node->count * sizeof(txf_step));
    (*out)->count = node->count;
    loader->depth++;
    for (size_t i = 0; i < node->count; i++)
        TXF_RETURN_ON_ERROR(load_step(loader, node->items[i], &(*out)->items[i], error));
    loader->depth--;
    return TXF_OK;
}

txf_status txf_run_steps(const txf_steps *steps, txf_frame *frame, txf_error *error) {
    for (size_t i = 0; steps && i < steps->count && !frame->ended; i++) {
        const txf_step *step = &steps->items[i];
        if (step->type->run(step->config, frame, error))
            return txf_error_place(error, step->place);
    }
    return TXF_OK;
}

txf_worker *txf_worker_new(const txf_flow *flow) {
    txf_worker *worker = txf_alloc(sizeof *worker);
    worker->flow = flow;
    return worker;
}

void txf_worker_free(txf_worker *worker) {
    txf_lua_free(worker->lua);
    txf_arena_free(&worker->scratch);
    free(worker);
}

static txf_status run(txf_worker *worker, const txf_steps *steps, txf_txn *txn, const txf_delivery *delivery,
                      txf_error *error) {
    txf_arena_reset(&worker->scratch);
    const txf_message *message = delivery->message;
    txf_frame frame = {.worker = worker, .txn = txn, .delivery = delivery, .raw = message->raw, .key = message->key};
    return txf_run_steps(steps, &frame, error);
}

txf_status txf_worker_handle(void *worker, txf_txn *txn, const txf_delivery *delivery, txf_error *error) {
    return run(worker, ((txf_worker *)worker)->flow->steps, txn, delivery, error);
}

txf_status txf_worker_recover(void *worker, txf_txn *txn, const txf_delivery *delivery, txf_error *error) {
    return run(worker, ((txf_worker *)worker)->flow->failure_steps, txn, delivery, error);
}
