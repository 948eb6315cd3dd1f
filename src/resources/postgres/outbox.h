#ifndef TXF_RESOURCES_POSTGRES_OUTBOX_H
#define TXF_RESOURCES_POSTGRES_OUTBOX_H

#include "txn/resource.h"

extern const txf_input_type txf_pg_outbox_type;

/* outbox_input.c */
txf_input *txf_pg_outbox_open(const txf_input_spec *spec);

/* outbox_setup.c */
void txf_pg_outbox_write_setup(const txf_input_spec *spec, const char *database, const char *role, txf_buffer *sql,
                               txf_arena *arena);

#endif
