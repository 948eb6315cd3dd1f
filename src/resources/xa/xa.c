#include "resources/xa/session.h"
#include "resources/xa/thread.h"
#include "txn/demand.h"

static const txf_option options[] = {
    {.key = "library",
     .type = TXF_OPTION_TEXT,
     .required = true,
     .offset = offsetof(txf_xa_config, library),
     .doc = "The shared library of an X/Open resource manager: a path, or a name for the loader."},
    {.key = "switch",
     .type = TXF_OPTION_TEXT,
     .required = true,
     .offset = offsetof(txf_xa_config, symbol),
     .doc = "The name of its `xa_switch_t`."},
    {.key = "open",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_xa_config, open),
     .doc = "The string for `xa_open`. It is never printed."},
    {.key = "close",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_xa_config, close),
     .doc = "The string for `xa_close`."},
    {},
};

static txf_status init(txf_resource *resource, txf_error *error) {
    const txf_xa_config *config = resource->config;
    if (TXF_MAX(txf_bytes_of(config->open).size, txf_bytes_of(config->close).size) > TXF_XA_LONGEST_INFORMATION)
        return txf_fail(error, TXF_INVALID, "XA allows the open and close strings of \"%s\" at most %d bytes",
                        resource->name, TXF_XA_LONGEST_INFORMATION);
    txf_xa_manager *manager = resource->shared = txf_alloc(sizeof *manager);
    *manager = (txf_xa_manager){txf_xa_next_number(), PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    return TXF_OK;
}

static void free_resource(txf_resource *resource) {
    txf_xa_close_here(resource);
    free(resource->shared);
}

txf_status txf_xa_open_here(txf_resource *resource, txf_error *error) {
    txf_xa_thread *thread;
    return txf_xa_thread_of(&thread, resource, error);
}

static void inspect(txf_demand *demand, txf_findings *findings) {
    txf_session *session = txf_xa_open_session(demand->resource, NULL);
    txf_xids prepared = {};
    txf_error error;
    if (session->branch->scan(session, &prepared, &error))
        *TXF_APPEND(findings->problems) = error;
    free(prepared.items);
    session->ops->close(session);
}

const txf_resource_type txf_xa_type = {
    .name = "xa",
    .role = TXF_MANAGER,
    .options = options,
    .config_size = sizeof(txf_xa_config),
    .prepares = true,
    .init = init,
    .free = free_resource,
    .open_session = txf_xa_open_session,
    .inspect = inspect,
};
