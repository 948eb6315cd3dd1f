#ifndef TXF_RESOURCES_ODBC_ODBC_H
#define TXF_RESOURCES_ODBC_ODBC_H

#include "txn/resource.h"

extern const txf_resource_type txf_odbc_type;

#endif
