/* Any text can be read as SQL for MariaDB, as a script and as a connection string. */
#include "flow/sql_text.h"
#include "fuzz.h"
#include "resources/odbc/form.h"
#include "resources/odbc/text.h"

static void take_apart(const txf_statement *statement, txf_arena *arena) {
    txf_odbc_form *form = txf_odbc_form_new(statement, true);
    for (const txf_odbc_piece *piece = form->pieces.items; piece < form->pieces.items + form->pieces.count; piece++) {
        TXF_CHECK(strlen(txf_odbc_piece_text(piece, arena)) <= form->text.size);
        for (size_t i = 0; i < piece->markers.count; i++)
            TXF_CHECK(piece->markers.items[i].argument < strlen(statement->parameters));
    }
    TXF_CHECK(form->pieces.count == 1);
    txf_odbc_form_free(form);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    txf_arena arena = {};
    char *text = txf_copy_text(fuzz_bytes(data, size));
    txf_parsed_sql *sql;
    txf_error error;
    if (txf_sql_parse_numbered(&sql, text, txf_odbc_skip_token, "fuzz", &arena, &error) == TXF_OK)
        for (; sql; sql = sql->next)
            take_apart(&sql->statement, &arena);
    for (const char *at = text; *at;)
        TXF_CHECK(txf_odbc_next_statement(&at).size <= size);
    txf_bytes key;
    txf_bytes value;
    for (const char *at = text; txf_odbc_next_setting(&at, &key, &value);)
        TXF_CHECK(key.size && key.size + value.size < size);
    free(text);
    txf_arena_free(&arena);
    return 0;
}
