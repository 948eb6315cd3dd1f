/* An ODBC connection on a thread of its own. ODBC's calls block and cannot be interrupted, so that is the only way to
 * stop waiting for one. The thread touches no memory but the request's. */
#ifndef TXF_RESOURCES_ODBC_LINE_H
#define TXF_RESOURCES_ODBC_LINE_H

#include "txn/resource.h"

typedef enum txf_odbc_action {
    TXF_ODBC_CONNECT, /* `text` is the connection string. It replaces any earlier connection. */
    TXF_ODBC_DIRECT,
    TXF_ODBC_PREPARED, /* The statement is kept for the next time. */
    TXF_ODBC_BEGIN,
    TXF_ODBC_COMMIT,
    TXF_ODBC_ROLLBACK,
} txf_odbc_action;

typedef enum txf_odbc_kind { TXF_ODBC_TEXT, TXF_ODBC_BINARY, TXF_ODBC_INTEGER } txf_odbc_kind;

/* One parameter's value in each row. */
typedef struct txf_odbc_array {
    txf_odbc_kind type;
    size_t width;
    char *values;
    long *sizes; /* -1 for null. */
} txf_odbc_array;

typedef struct txf_odbc_request {
    txf_odbc_action action;
    const char *text;
    txf_odbc_array *parameters;
    size_t parameter_count, row_count;
    bool wants_rows;
    txf_arena arena; /* Holds the request and the answer. */

    atomic_bool answered; /* What remains is reading rows. */
    txf_rows rows;
    bool *binary;     /* By column. */
    char product[64]; /* After connecting. */
    bool failed, unprepared, dead;
    char state[6];
    int native;
    char message[600];
} txf_odbc_request;

typedef struct txf_odbc_line txf_odbc_line;

txf_odbc_line *txf_odbc_line_open(void);

/* Gives an empty request to fill in. The last one's answer ends here. */
txf_odbc_request *txf_odbc_line_request(txf_odbc_line *line, txf_odbc_action action, txf_bytes text);
void txf_odbc_line_send(txf_odbc_line *line);
bool txf_odbc_line_wait(txf_odbc_line *line, txf_time wait); /* Whether the request is done. */

/* Does not wait for a request that is under way: the thread disconnects when that returns. */
void txf_odbc_line_close(txf_odbc_line *line);

#endif
