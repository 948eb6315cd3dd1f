/* Loads a list of steps. */
#include "flow/catalog.h"

const txf_option txf_commit_options[] = {
    {.key = "transaction",
     .type = TXF_OPTION_CHOICE,
     .choices = "automatic commit",
     .fallback = "automatic",
     .doc = "With `commit` the step commits at once, on a connection of its own, and survives a rollback."},
    {0},
};

static bool has_option(const txf_step_type *type, const char *key) {
    const txf_option *option = type->options;
    while (option->key && strcmp(option->key, key) != 0)
        option++;
    return option->key;
}

static txf_status find_type(txf_loader *loader, const txf_node *node, const txf_step_type **out, txf_error *error) {
    *out = NULL;
    for (size_t i = 0; i < node->count; i++) {
        const char *key = node->keys[i]->text;
        for (const txf_step_type *const *type = txf_step_types; *type; type++) {
            if (strcmp(key, (*type)->options->key) != 0 || (*out && has_option(*out, key)))
                continue;
            if (*out && !has_option(*type, (*out)->options->key))
                return txf_refuse(error, node->keys[i], "Start each step with a dash.", "%s and %s are in one step",
                                  (*out)->options->key, key);
            *out = *type;
        }
    }
    if (*out)
        return TXF_OK;
    const char *names = "";
    for (const txf_step_type *const *type = txf_step_types; *type; type++)
        names = txf_arena_printf(loader->arena, "%s%s ", names, (*type)->options->key);
    txf_refuse_keys(node, "step", names, error);
    return TXF_INVALID;
}

/* `- stop` stands for `- stop: true`. */
static const txf_node *spell_out(txf_loader *loader, const txf_node *word) {
    for (const txf_step_type *const *type = txf_step_types; *type && word->kind == TXF_NODE_SCALAR; type++) {
        if (!(*type)->is_word || strcmp(word->text, (*type)->options->key) != 0)
            continue;
        const txf_node **pair = txf_arena_take(loader->arena, 2 * sizeof(txf_node *));
        pair[0] = word;
        pair[1] = txf_arena_clone(loader->arena, &(txf_node){.place = word->place, .text = "true"}, sizeof(txf_node));
        txf_node map = {.kind = TXF_NODE_MAP, .place = word->place, .keys = pair, .items = pair + 1, .count = 1};
        return txf_arena_clone(loader->arena, &map, sizeof map);
    }
    return word;
}

static txf_status load_config(txf_loader *loader, const txf_node *node, txf_step *out, txf_error *error) {
    void *config = txf_arena_zeroed(loader->arena, out->type->size);
    out->config = config;
    txf_section sections[] = {{out->type->options, config}, {txf_commit_options, &(int){0}}};
    TXF_RETURN_ON_ERROR(txf_load_options(loader, node, "the step", sections, 1 + out->type->takes_transaction, error));
    return out->type->finish && out->type->finish(config, loader, node, error) ? txf_error_place(error, node->place)
                                                                               : TXF_OK;
}

static txf_status load_aside(txf_loader *loader, const txf_node *node, txf_step *out, txf_error *error) {
    txf_flow *flow = loader->flow;
    txf_aside *outer = loader->aside;
    size_t locks = loader->locks.count;
    txf_aside *aside = loader->aside = txf_arena_zeroed(loader->arena, sizeof *aside);
    txf_status status = load_config(loader, node, out, error);
    loader->aside = outer;
    loader->locks.count = locks;
    if (aside->writes.count == 0)
        return status;
    aside->index = flow->asides.count;
    out->aside = *TXF_APPEND(flow->asides) = aside;
    txf_note_repeat(loader, node, "this step commits at once");
    if (aside->likely_deadlock) {
        txf_error *warning = TXF_APPEND(flow->warnings);
        txf_error_set(warning, TXF_OK, "", "this step may deadlock on a lock that the step at %s holds",
                      aside->lock_holder);
        txf_error_place(warning, node->place);
    }
    return status;
}

static txf_status load_step(txf_loader *loader, const txf_node *node, txf_step *out, txf_error *error) {
    node = spell_out(loader, node);
    *out = (txf_step){.place = node->place};
    TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_MAP, "a step", error));
    TXF_RETURN_ON_ERROR(find_type(loader, node, &out->type, error));
    const txf_node *transaction = out->type->takes_transaction ? txf_node_get(node, "transaction") : NULL;
    const char *when = "";
    if (transaction)
        TXF_RETURN_ON_ERROR(txf_load_text(loader, transaction, "transaction", &when, error));
    return (strcmp(when, "commit") == 0 ? load_aside : load_config)(loader, node, out, error);
}

txf_status txf_load_steps(txf_loader *loader, const txf_node *node, const char *what, txf_steps **out,
                          txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_LIST, what, error));
    if (loader->depth >= TXF_MAX_FILE_DEPTH) /* Aliases can nest deeper than the text does. */
        return txf_refuse(error, node, "Flatten them.", "steps are nested more than %d deep", TXF_MAX_FILE_DEPTH);
    *out = txf_arena_take(loader->arena, sizeof **out + node->count * sizeof(txf_step));
    (*out)->count = node->count;
    size_t locks = loader->locks.count;
    loader->depth++;
    for (size_t i = 0; i < node->count; i++)
        TXF_RETURN_ON_ERROR(load_step(loader, node->items[i], &(*out)->items[i], error));
    loader->depth--;
    for (; locks < loader->locks.count; locks++) /* Later steps may run although these did not. */
        loader->locks.items[locks].certain &= strcmp(what, "do") == 0;
    return TXF_OK;
}
