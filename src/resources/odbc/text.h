/* Reads SQL by MariaDB's rules, and connection strings. */
#ifndef TXF_RESOURCES_ODBC_TEXT_H
#define TXF_RESOURCES_ODBC_TEXT_H

#include "base/buffer.h"

/* A txf_sql_lexer. */
const char *txf_odbc_skip_token(const char *at);

bool txf_odbc_starts_line_comment(const char *at);

/* The next token that is neither space nor a comment. Empty at the end. */
txf_bytes txf_odbc_next_token(const char **at);

/* The text up to the next semicolon or the end. It steps over the semicolon. */
txf_bytes txf_odbc_next_statement(const char **at);

/* Whether the token is among the space-separated, lower-case `words`, in any case. */
bool txf_odbc_is_word(txf_bytes token, const char *words);

/* A literal that no SQL mode or character can break. */
void txf_odbc_add_literal(txf_buffer *out, txf_bytes value);
const char *txf_odbc_literal(txf_bytes value, txf_arena *arena);

/* Reads one KEY=VALUE of a connection string, without the value's braces. False if it is malformed. */
bool txf_odbc_next_setting(const char **at, txf_bytes *key, txf_bytes *value);

#endif
