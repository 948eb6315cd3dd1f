#include "inputs/reader.h"

#include <iconv.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

enum { READ_SIZE = 256 * 1024 };

/* Makes the buffer hold the bytes from `keep` on, and more of them unless the file has ended. */
static txf_status refill(txf_file_reader *reader, uint64_t keep, txf_error *error) {
    txf_buffer *buffer = &reader->buffer;
    uint64_t end = reader->buffer_offset + buffer->size;
    size_t kept = keep >= reader->buffer_offset && keep < end ? (size_t)(end - keep) : 0;
    if (kept)
        memmove(buffer->data, buffer->data + buffer->size - kept, kept);
    buffer->size = kept;
    reader->buffer_offset = keep;
    size_t wanted = (size_t)TXF_MIN((uint64_t)TXF_MAX((size_t)READ_SIZE, kept), reader->size - keep - kept);
    ssize_t size = pread(reader->file, txf_buffer_reserve(buffer, wanted), wanted, (off_t)(keep + kept));
    struct stat facts;
    if (size < 0 || fstat(reader->file, &facts))
        return txf_fail(error, TXF_OUTAGE, "could not read the file: %m");
    reader->changed = (size == 0 && wanted) || facts.st_size != reader->facts.st_size ||
                      facts.st_mtim.tv_sec != reader->facts.st_mtim.tv_sec ||
                      facts.st_mtim.tv_nsec != reader->facts.st_mtim.tv_nsec;
    if (reader->changed)
        return txf_fail(error, TXF_OUTAGE, "the file has changed while it was read, and must settle again");
    buffer->size += (size_t)size;
    return TXF_OK;
}

static txf_bytes buffered_from(const txf_file_reader *reader, uint64_t offset) {
    uint64_t end = reader->buffer_offset + reader->buffer.size;
    if (offset < reader->buffer_offset || offset >= end)
        return TXF_LITERAL("");
    return (txf_bytes){reader->buffer.data + (offset - reader->buffer_offset), (size_t)(end - offset)};
}

/* The size of the first line with its break, which is LF, CRLF or CR. 0 if more bytes are needed to tell. */
static size_t measure_line(txf_bytes text, bool ends_file) {
    enum { STRIDE = 4096 }; /* A file with only CR must not be searched to its end for each line. */
    for (size_t from = 0; from < text.size; from += STRIDE) {
        const char *start = text.data + from;
        size_t size = TXF_MIN((size_t)STRIDE, text.size - from);
        const char *feed = memchr(start, '\n', size);
        const char *found = memchr(start, '\r', feed ? (size_t)(feed - start) : size);
        size_t end = (size_t)((found ? found : feed ? feed : start) - text.data) + 1;
        if (found && end == text.size)
            break;
        if (found || feed)
            return end + (found && text.data[end] == '\n');
    }
    return ends_file ? text.size : 0;
}

/* Steps over one line, and gives it with its break. The bytes from `keep` on stay in the buffer. */
static txf_status next_line(txf_file_reader *reader, uint64_t keep, txf_bytes *out, txf_error *error) {
    for (;;) {
        *out = buffered_from(reader, reader->at.offset);
        out->size = measure_line(*out, reader->at.offset + out->size == reader->size);
        uint64_t record_size = out->size ? reader->at.offset + out->size - keep : buffered_from(reader, keep).size;
        if (record_size > TXF_LONGEST_RECORD)
            return txf_fail_coded(error, TXF_INVALID, "too-large", "a record is longer than 16 MB%s",
                                  keep < reader->at.offset ? ", perhaps because a quote is not closed" : "");
        if (out->size)
            break;
        TXF_RETURN_ON_ERROR(refill(reader, keep, error));
    }
    reader->at.offset += out->size;
    reader->at.line++;
    return TXF_OK;
}

static txf_bytes without_break(txf_bytes line) {
    while (line.size && (line.data[line.size - 1] == '\n' || line.data[line.size - 1] == '\r'))
        line.size--;
    return line;
}

/* Leaves the record's text in the buffer and, for CSV, its fields in the parser. */
static txf_status read_record(txf_file_reader *reader, txf_file_record *out, txf_error *error) {
    for (*out = (txf_file_record){0}; reader->at.offset < reader->size;) {
        txf_cursor start = reader->at;
        txf_bytes line;
        bool whole = false;
        while (!whole) {
            if (next_line(reader, start.offset, &line, error)) {
                reader->at = start;
                return txf_error_prefix(error, "line %" PRIu64, start.line);
            }
            whole = !reader->csv || txf_csv_feed(reader->csv, line, reader->at.offset == reader->size);
        }
        if (reader->csv && txf_csv_is_unclosed(reader->csv)) {
            reader->at = start;
            return txf_fail_coded(error, TXF_INVALID, "malformed", "line %" PRIu64 ": a quote is not closed",
                                  start.line);
        }
        line = without_break(
            (txf_bytes){buffered_from(reader, start.offset).data, (size_t)(reader->at.offset - start.offset)});
        bool is_end_mark = line.size == 1 && line.data[0] == '\x1a'; /* Some Windows programs end a file with it. */
        if (!is_end_mark && (reader->csv ? !txf_csv_is_empty(reader->csv) : txf_trim(line).size > 0)) {
            *out = (txf_file_record){.text = line, .line = start.line};
            break;
        }
    }
    return TXF_OK;
}

static txf_status read_whole(txf_file_reader *reader, txf_file_record *out, txf_error *error) {
    *out = (txf_file_record){0};
    if (reader->at.offset == reader->size)
        return TXF_OK;
    if (reader->size > TXF_LONGEST_RECORD)
        return txf_fail_coded(error, TXF_INVALID, "too-large", "the file is larger than 16 MB");
    while ((out->text = buffered_from(reader, 0)).size < (size_t)reader->facts.st_size)
        TXF_RETURN_ON_ERROR(refill(reader, 0, error));
    reader->at.offset = reader->size;
    return TXF_OK;
}

txf_status txf_reader_next(txf_file_reader *reader, txf_file_record *out, txf_arena *arena, txf_error *error) {
    TXF_RETURN_ON_ERROR((reader->is_one_record ? read_whole : read_record)(reader, out, error));
    out->text = txf_arena_copy(arena, out->text);
    if (out->text.data && reader->csv)
        out->problem = txf_csv_body(reader->csv, out->text, &out->body, arena);
    return TXF_OK;
}

txf_status txf_reader_expect_json_lines(txf_file_reader *reader, txf_error *error) {
    txf_file_record first;
    txf_status status = read_record(reader, &first, error);
    reader->at = reader->first;
    txf_bytes text = txf_trim(first.text);
    if (status != TXF_OK || text.size == 0)
        return status;
    char start = text.data[0];
    char end = text.data[text.size - 1];
    if (((start != '[' && start != '{') || (end != '[' && end != '{')) && (start != '[' || end != ','))
        return TXF_OK;
    txf_error_set(error, TXF_INVALID, "malformed", "line %" PRIu64 ": a JSON value goes on over several lines",
                  first.line);
    return txf_error_hint(error, "Write one value to a line, as jq -c '.[]' does with an array.");
}

txf_status txf_reader_seek(txf_file_reader *reader, uint64_t offset, txf_cursor known, txf_error *error) {
    reader->at = known.offset <= offset && known.offset >= reader->first.offset && known.line ? known : reader->first;
    if (offset >= reader->size)
        reader->at.offset = reader->size;
    while (reader->at.offset < TXF_MIN(offset, reader->size)) {
        txf_cursor start = reader->at;
        txf_bytes line;
        TXF_RETURN_ON_ERROR(next_line(reader, start.offset, &line, error));
        if (start.offset + without_break(line).size > offset) {
            reader->at = start;
            break;
        }
    }
    return TXF_OK;
}

static txf_status convert(txf_file_reader *reader, iconv_t converter, const char *encoding, FILE *copy,
                          txf_error *error) {
    char converted[16384];
    for (uint64_t offset = 0; offset < reader->size;) {
        if (buffered_from(reader, offset).size < 16)
            TXF_RETURN_ON_ERROR(refill(reader, offset, error));
        txf_bytes rest = buffered_from(reader, offset);
        char *from = (char *)rest.data;
        char *to = converted;
        size_t room = sizeof converted;
        iconv(converter, &from, &(size_t){rest.size}, &to, &room);
        if (from == rest.data)
            return txf_fail_coded(error, TXF_INVALID, "malformed", "byte %" PRIu64 " is not in the encoding %s",
                                  offset + 1, encoding);
        offset += (uint64_t)(from - rest.data);
        fwrite(converted, 1, sizeof converted - room, copy);
    }
    return fflush(copy) || ferror(copy) ? txf_fail(error, TXF_OUTAGE, "could not write a temporary file: %m") : TXF_OK;
}

/* The rest is read from a temporary copy in UTF-8. */
static txf_status transcode(txf_file_reader *reader, const char *encoding, txf_error *error) {
    FILE *copy = tmpfile();
    if (!copy)
        return txf_fail(error, TXF_OUTAGE, "could not make a temporary file: %m");
    iconv_t converter = iconv_open("UTF-8", encoding);
    txf_status status = convert(reader, converter, encoding, copy, error);
    iconv_close(converter);
    if (status == TXF_OK) {
        close(reader->file);
        reader->file = dup(fileno(copy));
        reader->size = (uint64_t)ftello(copy);
        reader->buffer.size = 0;
        fstat(fileno(copy), &reader->facts);
    }
    fclose(copy);
    return status;
}

txf_status txf_reader_open(txf_file_reader *reader, int file, uint64_t size, const txf_csv_config *csv,
                           txf_error *error) {
    *reader = (txf_file_reader){.file = file, .size = size};
    fstat(file, &reader->facts);
    TXF_RETURN_ON_ERROR(refill(reader, 0, error));
    txf_bytes start = buffered_from(reader, 0);
    if (csv && csv->encoding && txf_without_bom(start).size == start.size) { /* UTF-8's mark outranks the setting. */
        bool had_lines = measure_line(start, false);
        TXF_RETURN_ON_ERROR(transcode(reader, csv->encoding, error));
        TXF_RETURN_ON_ERROR(refill(reader, 0, error));
        start = buffered_from(reader, 0);
        if (had_lines && !memchr(start.data, '\n', start.size) && !memchr(start.data, '\r', start.size))
            return txf_fail_coded(error, TXF_INVALID, "malformed", "the file is not in the encoding %s", csv->encoding);
    }
    if (memchr(start.data, 0, TXF_MIN(start.size, 16U))) {
        txf_error_set(error, TXF_INVALID, "malformed", "the file is not UTF-8 text: it is UTF-16, or binary");
        return txf_error_hint(error, "Save it as UTF-8%s.", csv ? ", or set csv: {encoding: UTF-16}" : "");
    }
    reader->at = (txf_cursor){start.size - txf_without_bom(start).size, 1};
    reader->csv = csv ? txf_csv_new(csv) : NULL;
    if (csv && csv->header) {
        txf_file_record header;
        TXF_RETURN_ON_ERROR(read_record(reader, &header, error));
        if (txf_bytes_equal(header.text, (txf_bytes){(char[]){'s', 'e', 'p', '=', txf_csv_delimiter(csv)}, 5}))
            TXF_RETURN_ON_ERROR(read_record(reader, &header, error));
        if (header.text.data && txf_csv_take_header(reader->csv, header.text, error))
            return txf_error_prefix(error, "line %" PRIu64, header.line);
    }
    reader->first = reader->at;
    return TXF_OK;
}

void txf_reader_open_whole(txf_file_reader *reader, int file, uint64_t size) {
    *reader = (txf_file_reader){.file = file, .size = TXF_MAX(size, 1U), .is_one_record = true}; /* Even if empty. */
    fstat(file, &reader->facts);
    reader->facts.st_size = (off_t)size;
}

void txf_reader_close(txf_file_reader *reader) {
    if (reader->file >= 0)
        close(reader->file);
    txf_csv_free(reader->csv);
    txf_buffer_free(&reader->buffer);
    *reader = (txf_file_reader){.file = -1};
}
