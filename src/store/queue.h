/* Queues in the table txflow_queue. A message is deleted in the transaction that handles it. */
#ifndef TXF_STORE_QUEUE_H
#define TXF_STORE_QUEUE_H

#include "store/db.h"

extern const txf_input_type txf_queue_type;

txf_call txf_queue_call(const txf_dialect *dialect, const txf_record *record, txf_arena *arena);

/* Prints the bodies that are waiting, and without `drain` those that follow. */
txf_status txf_queue_browse(txf_resource *resource, const char *queue, bool drain, FILE *out, txf_error *error);

/* Splits a row's DUE/ID. */
void txf_queue_split_id(txf_bytes both, txf_bytes *due, txf_bytes *id);

#endif
