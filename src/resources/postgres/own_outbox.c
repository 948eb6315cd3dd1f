#include "store/own_outbox.h"

#include "resources/postgres/driver.h"

static txf_status check(PGconn *conn, PGresult *result, txf_error *error) {
    txf_pg pg = {.resource = &(txf_resource){.name = PQdb(conn)}};
    txf_status status = PQresultStatus(result) == PGRES_COMMAND_OK ? TXF_OK : txf_pg_error(&pg, result, error);
    PQclear(result);
    return status;
}

/* A bytea must go in binary form and the rest as text, so the server is asked which is which. */
static txf_status write_row(void *conn, const char *sql, const txf_bytes *values, txf_error *error) {
    TXF_RETURN_ON_ERROR(check(conn, PQprepare(conn, "", sql, 0, NULL), error));
    PGresult *description = PQdescribePrepared(conn, "");
    const char *data[TXF_OUTBOX_COLUMNS];
    int lengths[TXF_OUTBOX_COLUMNS];
    int binary[TXF_OUTBOX_COLUMNS];
    bool cut_short = false;
    for (int i = 0; i < TXF_OUTBOX_COLUMNS; i++) {
        data[i] = values[i].data;
        lengths[i] = (int)values[i].size;
        binary[i] = i < PQnparams(description) && PQparamtype(description, i) == TXF_PG_BYTEA;
        cut_short |= !binary[i] && data[i] && strlen(data[i]) != values[i].size;
    }
    TXF_RETURN_ON_ERROR(check(conn, description, error));
    if (cut_short)
        return txf_fail_coded(error, TXF_INVALID, "22021", "the event has a zero byte, which text cannot hold");
    return check(conn, PQexecPrepared(conn, "", TXF_OUTBOX_COLUMNS, data, lengths, binary, 0), error);
}

txf_status txf_write_outbox_postgres(PGconn *connection, const txf_outbox_event *event, txf_error *error) {
    PGTransactionStatusType state = PQtransactionStatus(connection);
    return txf_write_own_outbox(connection, state == PQTRANS_INTRANS || state == PQTRANS_INERROR, event, write_row,
                                error);
}
