/* A file of test cases loads, or is refused with a reason. */
#include <sys/mman.h>
#include <unistd.h>

#include "app/test/cases.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* ${file:...} would read one, and YAML's escapes could spell it. */
    if (size && (memchr(data, '$', size) || memchr(data, '\\', size)))
        return 0;
    int file = memfd_create("cases", 0);
    ssize_t written = write(file, data, size);
    TXF_CHECK(written == (ssize_t)size);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    txf_cases cases;
    txf_error error;
    txf_status status = txf_cases_load(&cases, path, &error);
    TXF_CHECK(status == TXF_OK || (status == TXF_INVALID && error.message[0]));
    txf_file_free(&cases.holder);
    close(file);
    return 0;
}
