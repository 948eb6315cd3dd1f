#ifndef TXF_INPUTS_FEED_H
#define TXF_INPUTS_FEED_H

#include <txflow/feed.h>

#include "txn/resource.h"

/* Filled when the program registers the feed. */
typedef struct txf_feed_config {
    txf_feed_reader *read;
    void *argument;
} txf_feed_config;

extern const txf_input_type txf_feed_type;

#endif
