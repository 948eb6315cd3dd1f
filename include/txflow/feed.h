/* A program's own input. `input: {feed: NAME}` reads the feed of that name, on one instance at a time, and commits its
 * position with the work. Register it before txf_app_run(), from one thread. */
#ifndef TXFLOW_FEED_H
#define TXFLOW_FEED_H

#include <txflow/app.h>
#include <txflow/bytes.h>

TXF_BEGIN_DECLARATIONS

typedef struct txf_feed txf_feed;

typedef struct txf_feed_item {
    int64_t position; /**< Above 0, and above every earlier item's. It becomes `meta.offset`. */
    txf_bytes key, value;
    const txf_header *headers;
    size_t header_count;
} txf_feed_item;

/** Adds the items after `committed` that are ready, and does not wait for more. Those up to it have committed, and are
 *  never asked for again; it is 0 at the first start. Each flow calls from one thread, and lends `feed` for the call.
 *  TXF_STOP ends txf_app_run(), and another failure is waited out. Put the reason in error->message. */
typedef txf_status txf_feed_reader(txf_feed *feed, int64_t committed, void *argument, txf_error *error);

/** Copies the item. Gives false, and leaves it for a later call of the reader, if the batch is full. */
TXF_API bool txf_feed_add(txf_feed *feed, const txf_feed_item *item);

TXF_API txf_status txf_app_feed(txf_app *app, const char *name, txf_feed_reader *reader, void *argument,
                                txf_error *error);

TXF_END_DECLARATIONS

#endif
