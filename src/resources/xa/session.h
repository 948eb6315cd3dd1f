#ifndef TXF_RESOURCES_XA_SESSION_H
#define TXF_RESOURCES_XA_SESSION_H

#include "txn/plan.h"

txf_session *txf_xa_open_session(txf_resource *resource, const txf_plan *plan);

#endif
