/* A feed of the file $ITEMS, whose lines are "POSITION VALUE". */
#include "listeners.h"

#include <inttypes.h>
#include <stdlib.h>

static txf_status read_items(txf_feed *feed, int64_t committed, void *path, txf_error *error) {
    FILE *file = fopen(path, "r");
    if (!file) {
        snprintf(error->message, sizeof error->message, "the items are not there yet");
        return TXF_FAILED;
    }
    for (char line[256]; fgets(line, sizeof line, file);) {
        char *value;
        int64_t position = strtoll(line, &value, 10);
        txf_header origin = {txf_bytes_of("origin"), txf_bytes_of("feed")};
        txf_feed_item item = {position, txf_bytes_of("key"), {value + 1, strcspn(value + 1, "\n")}, &origin, 1};
        if (position > committed && !txf_feed_add(feed, &item))
            break;
    }
    fclose(file);
    return TXF_OK;
}

txf_status read_feed(txf_app *app, txf_error *error) {
    handle_records(app, error);
    return txf_app_feed(app, "items", read_items, getenv("ITEMS"), error);
}
