/* A journal row decodes or gives TXF_STOP, and each of its records can be encoded again. */
#include "fuzz.h"
#include "store/codec.h"

static txf_status encode_again(void *out, const txf_record *record, txf_error *error) {
    ((txf_buffer *)out)->size = 0;
    return txf_records_encode(out, record, 1, error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    txf_arena arena = {0};
    txf_buffer out = {0};
    txf_error error;
    txf_status status = txf_records_decode(fuzz_bytes(data, size), &arena, encode_again, &out, &error);
    TXF_CHECK(status == TXF_OK || status == TXF_STOP);
    txf_buffer_free(&out);
    txf_arena_free(&arena);
    return 0;
}
