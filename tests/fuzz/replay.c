/* Runs a target on the files named, without libFuzzer. */
#include "flow/loader.h"
#include "fuzz.h"

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        txf_buffer contents = {0};
        txf_error error;
        txf_status status = txf_read_file(&contents, argv[i], TXF_MAX_FILE_SIZE, &error);
        TXF_CHECK(status == TXF_OK);
        /* Of the exact size, so that a read past the end shows. */
        uint8_t *data = txf_resize(contents.data, contents.size);
        LLVMFuzzerTestOneInput(data, contents.size);
        free(data);
    }
    return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
