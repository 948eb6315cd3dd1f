#ifndef TXF_RESOURCES_POSTGRES_OUTBOX_H
#define TXF_RESOURCES_POSTGRES_OUTBOX_H

#include "txn/resource.h"

extern const txf_input_type txf_pg_outbox_type;

/* outbox_input.c */
txf_input *txf_pg_outbox_open(const txf_input_spec *spec);

#endif
