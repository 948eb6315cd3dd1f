/* Reads the records of one file: lines, rows of CSV, or all of it as one. */
#ifndef TXF_INPUTS_READER_H
#define TXF_INPUTS_READER_H

#include <sys/stat.h>

#include "inputs/csv.h"

enum { TXF_LONGEST_RECORD = 16 << 20 };

/* Where a record starts. Offsets count bytes of UTF-8, whatever the file's encoding. */
typedef struct txf_cursor {
    uint64_t offset, line;
} txf_cursor;

typedef struct txf_file_record {
    txf_bytes text; /* Without its line break. Null at the end of the file. */
    uint64_t line;
    const char *problem; /* Why it cannot be read, or NULL. */
    txf_json body;       /* Of a row of CSV. */
} txf_file_record;

typedef struct txf_file_reader {
    int file;
    uint64_t size;
    struct stat facts; /* When it was opened. */
    bool changed;      /* Someone has written to it since, so no more of it is read. */
    bool is_one_record;
    txf_csv *csv; /* NULL for lines. */
    txf_buffer buffer;
    uint64_t buffer_offset;
    txf_cursor at, first; /* `first` is after the header. */
} txf_file_reader;

/* Takes the descriptor, and reads only its first `size` bytes. `csv` is NULL for lines.
 * TXF_INVALID means that none of the file can be read. The reader must be closed whatever the result. */
txf_status txf_reader_open(txf_file_reader *reader, int file, uint64_t size, const txf_csv_config *csv,
                           txf_error *error);
/* The same for a file that is one record, in any encoding. That record has no line. */
void txf_reader_open_whole(txf_file_reader *reader, int file, uint64_t size);
void txf_reader_close(txf_file_reader *reader);

/* Refuses a file that starts as one indented document, some of whose lines would pass for values. */
txf_status txf_reader_expect_json_lines(txf_file_reader *reader, txf_error *error);

/* Blank lines and empty rows are skipped. The record lives in the arena. */
txf_status txf_reader_next(txf_file_reader *reader, txf_file_record *out, txf_arena *arena, txf_error *error);

/* Goes to the record that starts at `offset`, counting lines on from `known` if that is not past it.
 * If a line has grown past `offset`, it goes to that line's start. */
txf_status txf_reader_seek(txf_file_reader *reader, uint64_t offset, txf_cursor known, txf_error *error);

#endif
