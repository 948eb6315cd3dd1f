/* The keys of one flow. */
#include "flow/loader.h"

#include "flow/step.h"
#include "resources/kafka/kafka.h"
#include "resources/postgres/postgres.h"

enum { DEFAULT_WORKERS = 2 };

typedef struct flow_nodes {
    const txf_node *input, *failure;
} flow_nodes;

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

static const txf_option node_options[] = {
    {.key = "input",
     .type = TXF_OPTION_NODE,
     .required = true,
     .offset = offsetof(flow_nodes, input),
     .doc = "Where the flow's messages come from."},
    {.key = "failure",
     .type = TXF_OPTION_NODE,
     .offset = offsetof(flow_nodes, failure),
     .doc = "For a message that is out of attempts: dead-letter, pause, or a list of steps."},
    {0},
};

static const txf_option flow_options[] = {
    {.key = "steps",
     .type = TXF_OPTION_STEPS,
     .required = true,
     .offset = offsetof(txf_flow, steps),
     .doc = "What is done for each message."},
    {.key = "id",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_flow, id),
     .doc = "Names the flow's stored state. Defaults to its name."},
    {.key = "retry", .type = TXF_OPTION_GROUP, .members = retry_options, .doc = "For a message that fails."},
    {.key = "workers",
     .type = TXF_OPTION_INTEGER,
     .offset = offsetof(txf_flow, workers),
     .least = 1,
     .most = 256,
     .doc = "Threads. Defaults to 2. An outbox has one."},
    {.key = "batch", .type = TXF_OPTION_GROUP, .members = batch_options, .doc = "Limits on a shared commit."},
    {0},
};

typedef struct input_config {
    const char *name;
    const txf_node *resource_name;
    int format;
} input_config;

static txf_status load_input_as(txf_loader *loader, const txf_node *node, const txf_resource_type *server,
                                txf_error *error) {
    txf_flow *flow = loader->flow;
    const txf_input_type *type = server->input;
    const txf_option common[] = {
        {.key = type->key, .type = TXF_OPTION_TEXT, .offset = offsetof(input_config, name)},
        TXF_RESOURCE_OPTION(input_config),
        {.key = "format",
         .type = TXF_OPTION_CHOICE,
         .offset = offsetof(input_config, format),
         .choices = "json text",
         .fallback = "json",
         .doc = "How `body` reads the message's bytes."},
        {0},
    };
    input_config config = {0};
    void *own = txf_arena_zeroed(loader->arena, type->config_size);
    txf_section sections[] = {{common, &config}, {type->options, own}};
    TXF_RETURN_ON_ERROR(txf_load_options(loader, node, "the input", sections, TXF_COUNT(sections), error));
    flow->format = config.format;
    flow->input = (txf_input_spec){.type = type, .config = own, .name = config.name, .flow = flow->id};
    TXF_RETURN_ON_ERROR(txf_load_resource(loader, node, server->role, &flow->input.resource, error));
    return type->validate(&flow->input, error) ? txf_error_place(error, node->place) : TXF_OK;
}

static txf_status load_input(txf_loader *loader, const txf_node *node, txf_error *error) {
    static const txf_resource_type *const servers[] = {&txf_kafka_type, &txf_postgres_type};
    TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_MAP, "input", error));
    const char *keys = "";
    for (size_t i = 0; i < TXF_COUNT(servers); i++) {
        if (txf_node_get(node, servers[i]->input->key))
            return load_input_as(loader, node, servers[i], error);
        keys = txf_arena_printf(loader->arena, "%s%s ", keys, servers[i]->input->key);
    }
    return txf_refuse_keys(node, "input", keys, error);
}

static txf_status load_failure(txf_loader *loader, const txf_node *node, bool *dead_letters, txf_error *error) {
    *dead_letters = node || !loader->flow->input.type->pauses_on_failure;
    if (!node)
        return TXF_OK;
    if (node->kind != TXF_NODE_SCALAR) {
        loader->has_error = true;
        txf_status status = txf_load_steps(loader, node, "failure", &loader->flow->failure_steps, error);
        loader->has_error = false;
        return status;
    }
    const char *text;
    TXF_RETURN_ON_ERROR(txf_load_text(loader, node, "failure", &text, error));
    *dead_letters = strcmp(text, "dead-letter") == 0;
    if (!*dead_letters && strcmp(text, "pause") != 0)
        return txf_refuse_name(node, txf_bytes_of(text), "failure", "dead-letter pause", error);
    return TXF_OK;
}

static txf_status make_plan(txf_loader *loader, bool dead_letters, txf_error *error) {
    txf_flow *flow = loader->flow;
    txf_needs needs = {flow->id, flow->input.resource, flow->writes.items, flow->writes.count, dead_letters};
    TXF_RETURN_ON_ERROR(txf_plan_make(&flow->plan, &needs, error));
    flow->input.decides = flow->plan.decider == flow->input.resource;
    flow->dead_letter_topic = txf_arena_printf(loader->arena, "%s" TXF_DEAD_LETTER_SUFFIX, flow->input.name);
    const txf_resource *place = flow->plan.dead_letters;
    if (place && place->type->role == TXF_BROKER)
        return place->type->validate_topic(txf_bytes_of(flow->dead_letter_topic), error);
    return TXF_OK;
}

static bool share_reader(const txf_input_spec *a, const txf_input_spec *b) {
    if (a->resource != b->resource || strcmp(a->name, b->name) != 0)
        return false;
    const char *reader = a->type->reader_name(a);
    return reader && txf_bytes_is(txf_bytes_of(b->type->reader_name(b)), reader);
}

static txf_status check_unique(const txf_file *file, const txf_flow *flow, const txf_node *key, txf_error *error) {
    for (size_t i = 0; file->flows.items[i] != flow; i++) {
        const txf_flow *other = file->flows.items[i];
        if (strcmp(other->id, flow->id) == 0)
            return txf_refuse(error, key, "Change one.", "flows \"%s\" and \"%s\" have the same id", other->name,
                              flow->name);
        if (share_reader(&other->input, &flow->input))
            return txf_refuse(error, key, "Give each a group or slot of its own.",
                              "flows \"%s\" and \"%s\" would each get only a part of \"%s\"", other->name, flow->name,
                              flow->input.name);
    }
    return TXF_OK;
}

txf_status txf_load_flow(txf_loader *loader, const txf_node *key, const txf_node *node, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_check_name(key, key->text, error));
    txf_flow *flow = loader->flow = *TXF_APPEND(loader->file->flows) = txf_arena_take(loader->arena, sizeof *flow);
    *flow = (txf_flow){.name = key->text, .id = key->text, .place = key->place, .policy.max_backoff = -1};
    flow_nodes nodes = {0};
    txf_section sections[] = {{node_options, &nodes}, {flow_options, flow}};
    TXF_RETURN_ON_ERROR(txf_load_options(loader, node, "the flow", sections, TXF_COUNT(sections), error));
    TXF_RETURN_ON_ERROR(txf_check_name(node, flow->id, error));
    TXF_RETURN_ON_ERROR(load_input(loader, nodes.input, error));
    bool dead_letters;
    TXF_RETURN_ON_ERROR(load_failure(loader, nodes.failure, &dead_letters, error));
    if (make_plan(loader, dead_letters, error))
        return txf_error_place(error, key->place);
    if (flow->policy.max_backoff < 0)
        flow->policy.max_backoff = TXF_MAX(flow->policy.backoff, 5 * TXF_SECOND);
    flow->workers = flow->input.type->one_lane ? 1 : flow->workers ? flow->workers : DEFAULT_WORKERS;
    return check_unique(loader->file, flow, key, error);
}
