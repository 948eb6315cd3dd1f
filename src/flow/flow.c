/* The keys of one flow. */
#include "flow/loader.h"

#include "flow/catalog.h"

typedef struct flow_config {
    txf_flow flow; /* First, so that an offset in either is one in both. */
    const txf_node *input, *failure, *commit_order;
    txf_steps *catch;
    bool undo;
    int commit;
    int64_t workers;
} flow_config;

static const txf_option retry_options[] = {
    {.key = "attempts",
     .type = TXF_OPTION_INTEGER,
     .offset = offsetof(txf_flow, policy.attempts),
     .fallback = "10",
     .least = 1,
     .most = 1000000000,
     .doc = "In all, counting the first."},
    {.key = "backoff",
     .type = TXF_OPTION_DURATION,
     .offset = offsetof(txf_flow, policy.backoff),
     .fallback = "100ms",
     .doc = "The wait after the first attempt. It doubles after each further one."},
    {.key = "max_backoff",
     .type = TXF_OPTION_DURATION,
     .offset = offsetof(txf_flow, policy.max_backoff),
     .doc = "The longest wait. Defaults to 5s, or to backoff if that is longer."},
    {.key = "never",
     .type = TXF_OPTION_WORDS,
     .offset = offsetof(txf_flow, policy.never),
     .doc = "Error codes that are not retried."},
    {0},
};

static const txf_option batch_options[] = {
    {.key = "max_messages",
     .type = TXF_OPTION_INTEGER,
     .offset = offsetof(txf_flow, policy.max_messages),
     .fallback = "50000",
     .least = 1,
     .most = 1000000,
     .doc = "The most messages that share a commit."},
    {.key = "max_bytes",
     .type = TXF_OPTION_SIZE,
     .offset = offsetof(txf_flow, policy.max_bytes),
     .fallback = "8MB",
     .least = 1,
     .most = 256 << 20,
     .doc = "A batch closes once its messages come to this."},
    {0},
};

static const txf_option xml_options[] = {
    {.key = "namespaces",
     .type = TXF_OPTION_PAIRS,
     .offset = offsetof(txf_flow, xml.namespaces),
     .doc = "Prefixes and their URIs. A name in one of these has that prefix in paths, and any other has none."},
    {.key = "arrays",
     .type = TXF_OPTION_WORDS,
     .offset = offsetof(txf_flow, xml.arrays),
     .doc = "The names of elements that are read as an array even where there is only one."},
    {0},
};

const txf_option txf_flow_options[] = {
    {.key = "input",
     .type = TXF_OPTION_NODE,
     .required = true,
     .offset = offsetof(flow_config, input),
     .shape = TXF_EITHER(TXF_REF("input"), TXF_LIST_OF(TXF_REF("input"))),
     .doc = "Where the messages come from: one input, or a list. Each starts its own transactions."},
    {.key = "steps",
     .type = TXF_OPTION_STEPS,
     .required = true,
     .offset = offsetof(txf_flow, steps),
     .doc = "What is done for each message."},
    {.key = "catch",
     .type = TXF_OPTION_STEPS,
     .sees_error = true,
     .offset = offsetof(flow_config, catch),
     .doc = "Steps for an error that no `try` caught. If they end normally, the transaction commits."},
    {.key = "undo",
     .type = TXF_OPTION_SWITCH,
     .offset = offsetof(flow_config, undo),
     .doc = "Needed with `catch`: whether the work done before the error is taken back."},
    {.key = "retry", .type = TXF_OPTION_GROUP, .members = retry_options, .doc = "For a message that fails."},
    {.key = "failure",
     .type = TXF_OPTION_NODE,
     .offset = offsetof(flow_config, failure),
     .shape = TXF_EITHER(TXF_SCALAR, TXF_LIST_OF(TXF_REF("step"))),
     .doc = "For a message that is out of attempts: `dead-letter`, `pause` (an outbox's default), or steps, which run "
            "in a fresh transaction."},
    {.key = "commit",
     .type = TXF_OPTION_CHOICE,
     .offset = offsetof(flow_config, commit),
     .choices = "atomic ordered",
     .fallback = "atomic",
     .doc = "With `ordered`, the resources commit one after another."},
    {.key = "commit_order",
     .type = TXF_OPTION_NODE,
     .offset = offsetof(flow_config, commit_order),
     .shape = TXF_LIST_OF(TXF_SCALAR),
     .doc = "Under `ordered`, the resources that commit first."},
    {.key = "id",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_flow, id),
     .doc = "Names the flow's stored state. Defaults to its name."},
    {.key = "workers",
     .type = TXF_OPTION_INTEGER,
     .offset = offsetof(flow_config, workers),
     .least = 1,
     .most = 256,
     .doc = "Threads for each topic or route. Defaults to 2, or 1 on SQLite. Other inputs have one."},
    {.key = "batch", .type = TXF_OPTION_GROUP, .members = batch_options, .doc = "Limits on a shared commit."},
    {.key = "xml", .type = TXF_OPTION_GROUP, .members = xml_options, .doc = "For `format: xml` and the `xml` helpers."},
    {0},
};

static txf_status load_failure(txf_loader *loader, const txf_node *node, txf_commit_rules *rules, txf_error *error) {
    rules->failure = TXF_FAILURE_DEAD_LETTER;
    if (node->kind != TXF_NODE_SCALAR) {
        loader->locks.count = 0;
        loader->has_error = true;
        txf_status status = txf_load_steps(loader, node, "failure", &loader->flow->failure_steps, error);
        loader->has_error = false;
        return status;
    }
    const char *text;
    TXF_RETURN_ON_ERROR(txf_load_text(loader, node, "failure", &text, error));
    if (strcmp(text, "pause") == 0)
        rules->failure = TXF_FAILURE_PAUSE;
    else if (strcmp(text, "dead-letter") != 0)
        return txf_refuse_name(node, txf_bytes_of(text), "failure", "dead-letter pause", error);
    return TXF_OK;
}

static txf_status load_order(txf_loader *loader, const txf_node *list, txf_commit_rules *rules, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_expect(list, TXF_NODE_LIST, "commit_order", error));
    txf_resource **order = txf_arena_take(loader->arena, list->count * sizeof(txf_resource *));
    for (size_t i = 0; i < list->count; i++) {
        txf_node owner = {.kind = TXF_NODE_MAP, .place = list->items[i]->place, .items = &list->items[i], .count = 1};
        owner.keys = &(const txf_node *){&(txf_node){.text = "resource"}};
        TXF_RETURN_ON_ERROR(txf_load_resource(loader, &owner, TXF_NEED_ANY, &order[i], error));
    }
    rules->order = order;
    rules->order_count = list->count;
    return TXF_OK;
}

static txf_status load_inputs(txf_loader *loader, const txf_node *node, txf_error *error) {
    if (node->kind != TXF_NODE_LIST)
        return txf_load_input(loader, node, error);
    if (node->count == 0 || node->count > 64)
        return txf_refuse(error, node, "Change the list.", "a flow must have from 1 to 64 inputs");
    for (size_t i = 0; i < node->count; i++)
        TXF_RETURN_ON_ERROR(txf_load_input(loader, node->items[i], error));
    return TXF_OK;
}

static txf_status check_unique(const txf_file *file, const txf_flow *flow, const txf_node *key, txf_error *error) {
    for (size_t i = 0; file->flows.items[i] != flow; i++)
        if (strcmp(file->flows.items[i]->id, flow->id) == 0)
            return txf_refuse(error, key, "Change one.", "flows \"%s\" and \"%s\" have the same id",
                              file->flows.items[i]->name, flow->name);
    return TXF_OK;
}

txf_status txf_load_flow(txf_loader *loader, const txf_node *key, const txf_node *node, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_check_name(key, key->text, error));
    flow_config *config = txf_arena_zeroed(loader->arena, sizeof *config);
    txf_flow *flow = loader->flow = *TXF_APPEND(loader->file->flows) = &config->flow;
    *flow = (txf_flow){.name = key->text, .id = key->text, .place = key->place, .node = node, .policy.max_backoff = -1};
    loader->locks.count = 0;
    TXF_RETURN_ON_ERROR(txf_load_options(loader, node, "the flow", &(txf_section){txf_flow_options, config}, 1, error));
    TXF_RETURN_ON_ERROR(txf_check_name(node, flow->id, error));
    TXF_RETURN_ON_ERROR(check_unique(loader->file, flow, key, error));
    if (flow->policy.max_backoff < 0)
        flow->policy.max_backoff = TXF_MAX(flow->policy.backoff, 5 * TXF_SECOND);
    if (config->catch || txf_node_get(node, "undo"))
        TXF_RETURN_ON_ERROR(txf_wrap_in_try(loader, node, &flow->steps, config->catch, config->undo, error));

    txf_commit_rules rules = {.ordered = config->commit, .workers = config->workers};
    if (config->failure)
        TXF_RETURN_ON_ERROR(load_failure(loader, config->failure, &rules, error));
    if (config->commit_order)
        TXF_RETURN_ON_ERROR(load_order(loader, config->commit_order, &rules, error));
    TXF_RETURN_ON_ERROR(load_inputs(loader, config->input, error));
    txf_source *timeouts = flow->aggregate ? txf_add_timeouts(loader) : nullptr;
    if (timeouts && config->catch)
        TXF_RETURN_ON_ERROR(
            txf_wrap_in_try(loader, node, &timeouts->timeout_steps, config->catch, config->undo, error));
    return txf_make_plans(loader, node, &rules, error) ? txf_error_place(error, key->place) : TXF_OK;
}
