/* The keys of one input. */
#include "flow/catalog.h"

#include "base/text.h"

typedef struct input_config {
    int format;
} input_config;

const txf_option txf_input_options[] = {
    TXF_RESOURCE_OPTION,
    {.key = "format",
     .type = TXF_OPTION_CHOICE,
     .offset = offsetof(input_config, format),
     .choices = "json text csv xml",
     .fallback = "json",
     .doc = "How `body` reads the message's bytes. `csv` is for `files`."},
    {0},
};

static const txf_input_type *find_among(const txf_input_type *const *types, const txf_node *node, txf_buffer *keys) {
    const txf_input_type *found = NULL;
    for (; *types; types++) {
        if (!txf_is_one_of(txf_bytes_of((*types)->key), txf_buffer_text(keys)))
            txf_buffer_printf(keys, "%s ", (*types)->key);
        found = !found && txf_node_get(node, (*types)->key) ? *types : found;
    }
    return found;
}

/* A position is kept where the flow writes, so that the two commit together. */
static txf_status find_database(txf_loader *loader, const txf_node *node, txf_resource **out, txf_error *error) {
    const txf_writes *writes = &loader->flow->writes;
    *out = txf_plan_choose_database(&(txf_needs){.writes = writes->items, .write_count = writes->count});
    if (*out && !txf_node_get(node, "resource"))
        return TXF_OK;
    return txf_load_resource(loader, node, TXF_NEED_DATABASE, out, error);
}

static txf_status find_type(txf_loader *loader, const txf_node *node, txf_input_spec *spec, txf_error *error) {
    txf_buffer known = {0};
    const txf_input_type *served = NULL;
    for (const txf_resource_type *const *server = txf_resource_types; *server; server++) {
        const txf_input_type *found = find_among((*server)->inputs, node, &known);
        served = served ? served : found;
    }
    spec->type = find_among(txf_local_input_types, node, &known);
    const char *keys = txf_buffer_finish(&known, loader->arena).data;
    if (spec->type) {
        spec->resource = &loader->file->http_server;
        return spec->type->needs_database ? find_database(loader, node, &spec->resource, error) : TXF_OK;
    }
    if (!served)
        return txf_refuse_keys(node, "input", keys, error);
    txf_need need = strcmp(served->key, "receive") == 0 ? TXF_NEED_QUEUES : TXF_NEED_DATABASE;
    TXF_RETURN_ON_ERROR(txf_load_resource(loader, node, need, &spec->resource, error));
    spec->type = find_among(spec->resource->type->inputs, node, &known);
    txf_buffer_free(&known);
    if (!spec->type)
        return txf_refuse(error, node, "Use send and receive: a queue in the database commits with the flow.",
                          "a resource of type %s has no input %s", spec->resource->type->name, served->key);
    return TXF_OK;
}

static bool would_share(const txf_input_spec *a, const txf_input_spec *b) {
    if (a->type != b->type || a->resource != b->resource)
        return false;
    bool same_name = strcmp(a->name, b->name) == 0;
    if (a->flow == b->flow)
        return same_name || a->type->one_to_a_flow;
    const char *reader = same_name && a->type->reader_name ? a->type->reader_name(a) : NULL;
    return reader && txf_bytes_is(txf_bytes_of(b->type->reader_name(b)), reader);
}

static txf_status check_unshared(const txf_loader *loader, const txf_node *node, const txf_input_spec *spec,
                                 txf_error *error) {
    for (size_t i = 0; i < loader->file->flows.count; i++) {
        const txf_flow *other = loader->file->flows.items[i];
        for (size_t j = 0; j < other->sources.count; j++) {
            if (!would_share(&other->sources.items[j]->input, spec))
                continue;
            if (other == loader->flow)
                return txf_refuse(error, node, "Remove one, or give it a flow of its own.", "the flow has %s %s twice",
                                  spec->type->key, spec->type->one_to_a_flow ? "as an input" : spec->name);
            return txf_refuse(error, node,
                              spec->type->needs_database ? "Give each its own: one flow can send to several queues."
                                                         : "Give each a group or slot of its own.",
                              "flows \"%s\" and \"%s\" would each get only a part of \"%s\"", other->name,
                              loader->flow->name, spec->name);
        }
    }
    return TXF_OK;
}

txf_status txf_load_input(txf_loader *loader, const txf_node *node, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_expect(node, TXF_NODE_MAP, "input", error));
    txf_source *source = txf_arena_zeroed(loader->arena, sizeof *source);
    txf_input_spec *spec = &source->input;
    TXF_RETURN_ON_ERROR(find_type(loader, node, spec, error));

    const txf_option name[] = {
        {.key = spec->type->key, .type = TXF_OPTION_TEXT, .offset = offsetof(txf_input_spec, name)}, {0}};
    input_config common = {0};
    void *config = txf_arena_zeroed(loader->arena, spec->type->config_size);
    txf_section sections[] = {{name, spec}, {txf_input_options, &common}, {spec->type->options, config}};
    TXF_RETURN_ON_ERROR(txf_load_options(loader, node, "the input", sections, TXF_COUNT(sections), error));
    spec->config = config;
    spec->flow = loader->flow->id;
    spec->format = (txf_format)common.format;
    source->place = node->place;
    if (spec->format == TXF_FORMAT_CSV && !spec->type->reads_csv)
        return txf_refuse(error, txf_node_get(node, "format"), "Use json, text or xml.",
                          "only files can have the format csv");
    if (spec->type->reads_csv && !txf_node_get(node, "format") && strcasestr(spec->name, ".csv"))
        return txf_refuse(error, node, "Add format: csv, or format: text to read them line by line.",
                          "these look like CSV files, and the default format is json");
    if (spec->type->reads_csv && !txf_node_get(node, "format") && strcasestr(spec->name, ".xml"))
        return txf_refuse(error, node, "Add format: xml.", "these look like XML files, and the default format is json");
    if (spec->format == TXF_FORMAT_XML && txf_xml_require(error))
        return txf_error_place(error, txf_node_get(node, "format")->place);
    if (spec->type->validate && spec->type->validate(spec, error))
        return txf_error_place(error, node->place);
    TXF_RETURN_ON_ERROR(check_unshared(loader, node, spec, error));
    *TXF_APPEND(loader->flow->sources) = source;
    return TXF_OK;
}
