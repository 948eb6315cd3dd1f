/* Any file gives records or TXF_INVALID. A row of CSV is valid JSON, and a reader that resumes finds the same record.
 * The first byte chooses the format. */
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "inputs/reader.h"

enum { AS_CSV = 1, WITH_HEADER = 2, WITH_TABS = 4, IN_UTF16 = 8, RESUMED_RECORDS = 8 };

static void check_row(const txf_json *body, txf_arena *arena) {
    txf_json parsed;
    txf_error error;
    txf_status status = txf_json_parse(&parsed, body->text, arena, &error);
    TXF_CHECK(status == TXF_OK && parsed.count == body->count);
    for (size_t i = 0; i < parsed.count; i++)
        TXF_CHECK(parsed.members[i].value == body->members[i].value &&
                  parsed.members[i].value_size == body->members[i].value_size);
}

static void check_resuming(txf_file_reader *reader, uint64_t offset, const txf_file_record *expected,
                           txf_arena *arena) {
    txf_file_record again = {0};
    txf_error error;
    txf_status status = txf_reader_seek(reader, offset, (txf_cursor){0}, &error);
    if (status == TXF_OK)
        status = txf_reader_next(reader, &again, arena, &error);
    TXF_CHECK(status == TXF_OK && again.line == expected->line && txf_bytes_equal(again.text, expected->text));
    TXF_CHECK(!again.problem == !expected->problem && txf_bytes_equal(again.body.text, expected->body.text));
}

static txf_status read_all(txf_file_reader *reader, txf_arena *arena, txf_error *error) {
    for (size_t count = 0;; count++) {
        uint64_t offset = reader->at.offset;
        txf_file_record record;
        TXF_RETURN_ON_ERROR(txf_reader_next(reader, &record, arena, error));
        if (!record.text.data)
            return TXF_OK;
        TXF_CHECK(reader->at.offset > offset && reader->at.offset <= reader->size);
        if (reader->csv && !record.problem)
            check_row(&record.body, arena);
        if (count < RESUMED_RECORDS)
            check_resuming(reader, offset, &record, arena);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    txf_csv_config csv = {.delimiter = data[0] & WITH_TABS ? "tab" : ",",
                          .header = data[0] & WITH_HEADER,
                          .encoding = data[0] & IN_UTF16 ? "UTF-16" : NULL};
    txf_error error;
    bool as_csv = data[0] & AS_CSV && txf_csv_validate(&csv, &error) == TXF_OK;
    int file = memfd_create("records", MFD_CLOEXEC);
    TXF_CHECK(file >= 0);
    ssize_t written = write(file, data + 1, size - 1);
    TXF_CHECK(written == (ssize_t)size - 1);

    txf_file_reader reader;
    txf_arena arena = {0};
    txf_status status = txf_reader_open(&reader, file, size - 1, as_csv ? &csv : NULL, &error);
    if (status == TXF_OK)
        status = read_all(&reader, &arena, &error);
    TXF_CHECK(status == TXF_OK || status == TXF_INVALID);
    txf_reader_close(&reader);
    txf_arena_free(&arena);
    return 0;
}
