#ifndef TXF_RESOURCES_POSTGRES_POSTGRES_H
#define TXF_RESOURCES_POSTGRES_POSTGRES_H

#include "txn/resource.h"

extern const txf_resource_type txf_postgres_type;

#endif
