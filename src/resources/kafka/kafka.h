#ifndef TXF_RESOURCES_KAFKA_KAFKA_H
#define TXF_RESOURCES_KAFKA_KAFKA_H

#include "txn/resource.h"

extern const txf_resource_type txf_kafka_type;

#endif
