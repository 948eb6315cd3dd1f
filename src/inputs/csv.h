/* Rows of CSV as JSON: objects by the header's names or, with no header, arrays. */
#ifndef TXF_INPUTS_CSV_H
#define TXF_INPUTS_CSV_H

#include "message/json.h"

typedef struct txf_csv_config {
    const char *delimiter;
    bool header;
    const char *encoding; /* NULL for UTF-8. */
} txf_csv_config;

typedef struct txf_csv txf_csv;

char txf_csv_delimiter(const txf_csv_config *config);
txf_status txf_csv_validate(const txf_csv_config *config, txf_error *error);
txf_csv *txf_csv_new(const txf_csv_config *config);
void txf_csv_free(txf_csv *csv);

/* Takes one line with its break. True once a row is whole; the next line then starts another. */
bool txf_csv_feed(txf_csv *csv, txf_bytes line, bool is_last);

/* These are about the row that has just become whole. `text` is that row as the file has it. */
bool txf_csv_is_empty(const txf_csv *csv);
bool txf_csv_is_unclosed(const txf_csv *csv);
txf_status txf_csv_take_header(txf_csv *csv, txf_bytes text, txf_error *error);
const char *txf_csv_body(txf_csv *csv, txf_bytes text, txf_json *out,
                         txf_arena *arena); /* Gives its problem, or NULL. */

#endif
