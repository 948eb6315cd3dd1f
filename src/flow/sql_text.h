/* Finds the parameters and the statements in a user's SQL. */
#ifndef TXF_FLOW_SQL_TEXT_H
#define TXF_FLOW_SQL_TEXT_H

#include "flow/frame.h"
#include "flow/loader.h"

typedef struct txf_parameter {
    txf_path path;
    bool optional; /* Written with a ?, so that a missing field binds as NULL. */
} txf_parameter;

typedef struct txf_parsed_sql {
    txf_statement statement;
    const txf_parameter *parameters;
    size_t parameter_count;
    txf_bytes target; /* The table that it seems to write or lock. May be null. */
    bool only_inserts;
    struct txf_parsed_sql *next;
} txf_parsed_sql;

/* A word, a quoted text or a sign. Empty at the end. */
txf_bytes txf_sql_next_word(const char **at);

/* Splits the text at its semicolons. *out is NULL if there is no statement. */
txf_status txf_sql_parse(txf_parsed_sql **out, const char *text, const char *place, txf_arena *arena, txf_error *error);

/* The same for SQL with $1, $2 and so on. `lexer` may be NULL. */
txf_status txf_sql_parse_numbered(txf_parsed_sql **out, const char *text, txf_sql_lexer *lexer, const char *place,
                                  txf_arena *arena, txf_error *error);

txf_status txf_load_sql(txf_loader *loader, const txf_node *node, txf_resource *database, txf_parsed_sql **out,
                        txf_error *error);
txf_status txf_load_script(txf_loader *loader, const txf_node *node, const char *what, const char **out,
                           txf_error *error);

#endif
