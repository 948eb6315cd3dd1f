/* What everything that reads a part of a flow file is given. */
#ifndef TXF_FLOW_LOADER_H
#define TXF_FLOW_LOADER_H

#include "base/buffer.h"
#include "flow/flow.h"
#include "flow/node.h"

typedef struct txf_loader {
    txf_file *file;
    txf_arena *arena; /* The file's. */
    txf_flow *flow;   /* The one being loaded. */
    bool has_error;   /* `error` can be read here. */
    int depth;
} txf_loader;

txf_status txf_read_file(txf_buffer *out, const char *path, size_t limit, txf_error *error);

/* Appends text with ${NAME}, ${NAME:-default} and ${file:PATH} replaced. `$${` stands for `${`. */
txf_status txf_expand(txf_loader *loader, const txf_node *node, txf_bytes text, txf_buffer *out, txf_error *error);
txf_status txf_load_text(txf_loader *loader, const txf_node *node, const char *what, const char **out,
                         txf_error *error);

/* One table of options, and the struct that it fills. */
typedef struct txf_section {
    const txf_option *options;
    void *target;
} txf_section;

/* Reads a map whose keys are those of the sections. `what` names it in errors. */
txf_status txf_load_options(txf_loader *loader, const txf_node *map, const char *what, const txf_section *sections,
                            size_t count, txf_error *error);

/* Refuses a name that is not among the space-separated `names`, and offers the nearest. */
txf_status txf_refuse_name(const txf_node *node, txf_bytes name, const char *kind, const char *names, txf_error *error);

/* The same for a map that has none of the names as a key. It blames the key that comes nearest. */
txf_status txf_refuse_keys(const txf_node *map, const char *kind, const char *names, txf_error *error);

/* Finds the resource that `owner` names with its key `resource`, or else the only one in that role. */
txf_status txf_load_resource(txf_loader *loader, const txf_node *owner, txf_role role, txf_resource **out,
                             txf_error *error);

/* The same, and notes that the flow writes to it. */
txf_status txf_load_written_resource(txf_loader *loader, const txf_node *owner, txf_role role, txf_resource **out,
                                     txf_error *error);

txf_status txf_check_name(const txf_node *node, const char *name, txf_error *error);
txf_status txf_load_flow(txf_loader *loader, const txf_node *key, const txf_node *node, txf_error *error);

#define TXF_RESOURCE_OPTION(config)                                                                                    \
    {                                                                                                                  \
        .key = "resource", .type = TXF_OPTION_NODE, .offset = offsetof(config, resource_name),                         \
        .doc = "Defaults to the only one that fits."                                                                   \
    }

#endif
