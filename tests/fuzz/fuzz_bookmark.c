/* A bookmark that parses can be written and read again unchanged. */
#include "fuzz.h"
#include "txn/checkpoint.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    txf_bookmark bookmark = {0};
    txf_error error;
    if (txf_bookmark_parse(&bookmark, fuzz_bytes(data, size), &error))
        return 0;
    char first[TXF_BOOKMARK_SIZE];
    char second[TXF_BOOKMARK_SIZE];
    txf_bookmark_format(&bookmark, first);
    txf_status status = txf_bookmark_parse(&bookmark, txf_bytes_of(first), &error);
    txf_bookmark_format(&bookmark, second);
    TXF_CHECK(status == TXF_OK && strcmp(first, second) == 0);
    return 0;
}
