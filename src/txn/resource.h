/* The descriptor behind which each kind of server stands. */
#ifndef TXF_TXN_RESOURCE_H
#define TXF_TXN_RESOURCE_H

#include <stdio.h>

#include "base/option.h"
#include "txn/session.h"

typedef enum txf_role { TXF_DATABASE, TXF_BROKER } txf_role;

/* Shared by all threads. */
typedef struct txf_resource {
    const char *name;
    const struct txf_resource_type *type;
    const void *config; /* Filled from the type's options. */
    void *shared;       /* The driver's own. */
    txf_host *host;
} txf_resource;

/* Where `check --connect` collects what the servers lack. */
typedef struct txf_findings {
    TXF_LIST(txf_error) problems;
    TXF_LIST(txf_error) notes;
} txf_findings;

typedef struct txf_input_spec {
    const struct txf_input_type *type;
    txf_resource *resource;
    const void *config; /* Filled from the type's options. */
    const char *name;   /* The topic or table. */
    const char *flow;   /* Its id, which names what is stored. */
    bool decides;       /* The input's resource is the flow's decider. */
} txf_input_spec;

typedef struct txf_input_type {
    const char *key;
    const txf_option *options;
    size_t config_size;
    bool one_lane;
    bool pauses_on_failure;                                               /* By default. */
    txf_status (*validate)(const txf_input_spec *spec, txf_error *error); /* May be NULL. */
    /* The name under which the server knows this reader, or NULL if it is always the flow's own. */
    const char *(*reader_name)(const txf_input_spec *spec);
    txf_input *(*open)(const txf_input_spec *spec); /* Makes no call. */
    /* Adds the conditions of its guarantee and, with `connect`, what the server lacks. */
    void (*inspect)(const txf_input_spec *spec, bool connect, txf_findings *findings);
} txf_input_type;

struct txf_db;
struct txf_dialect;
struct txf_plan;

typedef struct txf_resource_type {
    const char *name;
    txf_role role;
    const txf_option *options;
    size_t config_size;
    const txf_input_type *input;

    txf_status (*init)(txf_resource *resource, txf_error *error); /* Validates; makes no call. */
    void (*free)(txf_resource *resource);
    txf_session *(*open_session)(txf_resource *resource, const struct txf_plan *plan); /* Makes no call. */

    /* A database's. */
    const struct txf_dialect *dialect;
    txf_status (*connect)(struct txf_db **out, txf_resource *resource, txf_error *error);
    void (*inspect_statements)(txf_resource *resource, const txf_statement *const *statements, size_t count,
                               txf_findings *findings);

    /* A broker's. */
    txf_status (*validate_topic)(txf_bytes topic, txf_error *error);
    void (*inspect_topics)(txf_resource *resource, const char *const *topics, size_t count, txf_findings *findings);
    txf_status (*browse)(txf_resource *resource, const char *topic, bool drain, FILE *out, txf_error *error);
} txf_resource_type;

#endif
