#ifndef TXF_RESOURCES_XA_XA_H
#define TXF_RESOURCES_XA_XA_H

#include "txn/resource.h"

extern const txf_resource_type txf_xa_type;

/* Loads the switch, and opens the resource manager for this thread, unless that has been done. */
txf_status txf_xa_open_here(txf_resource *resource, txf_error *error);

#endif
