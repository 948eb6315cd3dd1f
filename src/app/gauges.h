/* Asks the servers how a file's flows stand. It keeps its connections for the next time. One thread uses it. */
#ifndef TXF_APP_GAUGES_H
#define TXF_APP_GAUGES_H

#include "admin/report.h"
#include "store/recovery.h"

typedef struct txf_meter {
    txf_file *file;
    txf_db **connections; /* By resource. */
    txf_error *outages;   /* Likewise: one that is down is asked once in a round. */
    txf_parties parties;
} txf_meter;

void txf_meter_init(txf_meter *meter, txf_file *file);
void txf_meter_free(txf_meter *meter);

txf_gauges txf_unknown_gauges(void);
void txf_meter_begin_round(txf_meter *meter);
txf_gauges txf_meter_flow(txf_meter *meter, const txf_flow *flow);
void txf_meter_letters(txf_meter *meter, const txf_flow *flow, txf_gauges *gauges); /* This one is slow. */
txf_doubt_gauges txf_meter_doubts(txf_meter *meter);

#endif
