/* The operations that need Proton. */
#ifndef TXF_RESOURCES_AMQP_DRIVER_H
#define TXF_RESOURCES_AMQP_DRIVER_H

#include "resources/amqp/amqp.h"
#include "txn/demand.h"

txf_input *txf_amqp_open_input(const txf_input_spec *spec);
txf_session *txf_amqp_open_session(txf_resource *resource, const struct txf_plan *plan);

txf_status txf_amqp_deliver(txf_resource *resource, struct txf_db *db, const char *flow, txf_position row,
                            const txf_records *records, txf_error *error);
void txf_amqp_free_publishers(txf_resource *resource);

txf_status txf_amqp_browse(txf_resource *resource, const char *queue, bool drain, FILE *out, txf_error *error);
void txf_amqp_inspect(txf_demand *demand, txf_findings *findings);

#endif
