#ifndef TXF_RESOURCES_KAFKA_BROWSE_H
#define TXF_RESOURCES_KAFKA_BROWSE_H

#include "txn/resource.h"

/* Prints a topic's committed bodies from its start, without joining a group. */
txf_status txf_kafka_browse(txf_resource *resource, const char *topic, bool drain, FILE *out, txf_error *error);

#endif
