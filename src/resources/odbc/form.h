/* A statement as ODBC needs it: in pieces, with a question mark wherever a parameter is used. */
#ifndef TXF_RESOURCES_ODBC_FORM_H
#define TXF_RESOURCES_ODBC_FORM_H

#include "resources/odbc/connection.h"

typedef struct txf_odbc_marker {
    txf_bytes before; /* The text since the last one. */
    size_t argument;
    bool is_stored; /* It is a whole value of an INSERT, so its column gives it a type. */
    bool is_list;   /* It stands in IN ( ), where its items are written out. */
} txf_odbc_marker;

typedef struct txf_odbc_piece {
    TXF_LIST(txf_odbc_marker) markers;
    txf_bytes rest;
    bool takes_arrays; /* Running it for many rows at once is the same as for each in turn. */
} txf_odbc_piece;

typedef struct txf_odbc_form {
    const txf_statement *statement;
    txf_buffer text;                 /* The pieces point into it. */
    TXF_LIST(txf_odbc_piece) pieces; /* Only txflow's own statements have several. */
    bool has_stray_marker;
    bool writes;            /* By its words, or locks rows as a write does. */
    txf_time trusted_until; /* Its tables are known to have transactions. */
} txf_odbc_form;

txf_odbc_form *txf_odbc_form_new(const txf_statement *statement, bool for_mariadb);
void txf_odbc_form_free(txf_odbc_form *form);

/* The piece's text with plain question marks. */
const char *txf_odbc_piece_text(const txf_odbc_piece *piece, txf_arena *arena);

/* Gives TXF_BLOCKED if a flow's statement cannot be run, or writes to a table that no rollback restores. */
txf_status txf_odbc_vet(txf_odbc *db, const txf_odbc_form *form, txf_error *error);

#endif
