/* A connector's options, and after a zero byte its offset. */
#include "app/import/connector.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    txf_reader reader = {.rest = fuzz_bytes(data, size)};
    txf_bytes options = txf_read_string(&reader);
    txf_connector connector = {0};
    txf_buffer flow = {0};
    txf_error error;
    if (txf_connector_load(&connector, options, &error) == TXF_OK)
        txf_import_flow(&connector, reader.overrun ? TXF_NULL_BYTES : reader.rest, NULL, &flow, &error);
    txf_buffer_free(&flow);
    txf_connector_free(&connector);
    return 0;
}
