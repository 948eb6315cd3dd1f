#ifndef TXF_APP_APP_H
#define TXF_APP_APP_H

#include <txflow/app.h>

#include "flow/flow.h"
#include "txn/demand.h"

struct txf_app {
    txf_file file;
    struct txf_crew *crew;
    struct txf_pool *pool;
};

/* Finds a resource for `send` or `tail`, and checks the topic's name. */
txf_status txf_app_broker(txf_app *app, const char *name, const char *topic, txf_resource **out, txf_error *error);

const char *txf_app_guarantee(const txf_flow *flow);

void txf_app_add_demand(txf_demand *demand, const txf_flow *flow);

#endif
