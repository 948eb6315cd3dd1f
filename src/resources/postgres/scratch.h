/* Databases that exist for one run of a test. */
#ifndef TXF_RESOURCES_POSTGRES_SCRATCH_H
#define TXF_RESOURCES_POSTGRES_SCRATCH_H

#include "base/host.h"

typedef struct txf_pg_scratch {
    const char *server; /* The URL through which it was created. */
    const char *name, *url;
} txf_pg_scratch;

txf_status txf_pg_scratch_create(txf_pg_scratch *out, const char *server, txf_host *host, txf_arena *arena,
                                 txf_error *error);
txf_status txf_pg_scratch_drop(const txf_pg_scratch *scratch, txf_host *host, txf_error *error);

#endif
