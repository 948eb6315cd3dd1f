#ifndef TXF_RESOURCES_SQLITE_SQLITE_H
#define TXF_RESOURCES_SQLITE_SQLITE_H

#include "txn/resource.h"

extern const txf_resource_type txf_sqlite_type;

#endif
