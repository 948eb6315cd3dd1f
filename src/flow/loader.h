/* What everything that reads a part of a flow file is given. */
#ifndef TXF_FLOW_LOADER_H
#define TXF_FLOW_LOADER_H

#include "base/buffer.h"
#include "flow/flow.h"
#include "flow/node.h"

/* A statement that has been loaded, and whose locks may be held when later steps run. */
typedef struct txf_lock {
    const txf_resource *database;
    const struct txf_parsed_sql *sql; /* NULL for one of txflow's own. */
    const char *place;
    const txf_aside *aside; /* Whose transaction it is in, or NULL for the flow's. */
    bool certain;           /* It runs whenever the step being loaded does. */
} txf_lock;

typedef struct txf_loader {
    txf_file *file;
    txf_arena *arena; /* The file's. */
    txf_flow *flow;   /* The one being loaded. */
    txf_aside *aside; /* The transaction that the step being loaded runs in, or NULL for the flow's. */
    TXF_LIST(txf_lock) locks;
    bool has_error; /* `error` can be read here. */
    int depth;
} txf_loader;

/* Appends text with ${NAME}, ${NAME:-default} and ${file:PATH} replaced. `$${` stands for `${`. */
txf_status txf_expand(txf_loader *loader, const txf_node *node, txf_bytes text, txf_buffer *out, txf_error *error);
txf_status txf_load_text(txf_loader *loader, const txf_node *node, const char *what, const char **out,
                         txf_error *error);

/* One table of options, and the struct that it fills. */
typedef struct txf_section {
    const txf_option *options;
    void *target;
} txf_section;

void txf_set_fallbacks(const txf_option *options, void *target);

/* Reads a map whose keys are those of the sections. `what` names it in errors. */
txf_status txf_load_options(txf_loader *loader, const txf_node *map, const char *what, const txf_section *sections,
                            size_t count, txf_error *error);

/* Refuses a name that is not among the space-separated `names`, and offers the nearest. */
txf_status txf_refuse_name(const txf_node *node, txf_bytes name, const char *kind, const char *names, txf_error *error);

/* The same for a map that has none of the names as a key. It blames the key that comes nearest. */
txf_status txf_refuse_keys(const txf_node *map, const char *kind, const char *names, txf_error *error);

/* What a step or an input needs of its resource. */
typedef enum txf_need { TXF_NEED_DATABASE, TXF_NEED_QUEUES, TXF_NEED_ANY } txf_need;

/* Finds the resource that `owner` names with its key `resource`, or else the only one that fits.
 * For queues, a broker comes before a database. */
txf_status txf_load_resource(txf_loader *loader, const txf_node *owner, txf_need need, txf_resource **out,
                             txf_error *error);

/* The database that decides for XA resources when a transaction writes to none: SQLite if there is one. */
txf_resource *txf_file_spare_decider(const txf_file *file);

/* Notes that the step at `node` writes to a resource. */
txf_status txf_note_write(txf_loader *loader, const txf_node *node, txf_resource *resource, txf_error *error);
/* Notes a statement's locks, and warns if it may wait for its own flow's. `sql` may be NULL. */
void txf_note_lock(txf_loader *loader, const txf_node *node, const txf_resource *database,
                   const struct txf_parsed_sql *sql);
/* Notes that the flow keeps ids in that database's inbox. */
void txf_note_claims(txf_loader *loader, txf_resource *database, txf_time keep);
/* Notes a step whose effect no rollback undoes. */
void txf_note_repeat(txf_loader *loader, const txf_node *node, const char *what);

/* txf_file_parse() for a tree, which must outlive the file. */
txf_status txf_file_load_tree(txf_file *file, const char *path, const txf_node *root, txf_error *error);
txf_status txf_find_resource_type(txf_loader *loader, const txf_node *node, const txf_resource_type **out,
                                  txf_error *error);

txf_status txf_check_name(const txf_node *node, const char *name, txf_error *error);
txf_status txf_load_flow(txf_loader *loader, const txf_node *key, const txf_node *node, txf_error *error);
txf_status txf_load_input(txf_loader *loader, const txf_node *node, txf_error *error);

typedef struct txf_commit_rules {
    bool ordered;
    txf_resource *const *order;
    size_t order_count;
    enum { TXF_FAILURE_DEFAULT, TXF_FAILURE_DEAD_LETTER, TXF_FAILURE_PAUSE } failure;
    int64_t workers; /* 0 for the default. */
} txf_commit_rules;

/* plans.c. To be called once the flow's steps and inputs have been loaded. */
txf_status txf_make_plans(txf_loader *loader, const txf_node *node, const txf_commit_rules *rules, txf_error *error);

/* It is read by txf_load_resource(), and fills nothing. */
#define TXF_RESOURCE_OPTION {.key = "resource", .type = TXF_OPTION_NAME, .doc = "Defaults to the only one that fits."}

#endif
