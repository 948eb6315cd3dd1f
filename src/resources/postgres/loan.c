/* Lends the connection to a program's own code. */
#include "resources/postgres/driver.h"

#include <libpq-events.h>

/* The borrower may clear a result unread, so its error is noted as it arrives. */
static int on_event(PGEventId event, void *facts, void *context) {
    txf_pg_db *db = context;
    const PGresult *result = event == PGEVT_RESULTCREATE ? ((PGEventResultCreate *)facts)->result : NULL;
    if (result && db->lent && PQresultStatus(result) == PGRES_FATAL_ERROR &&
        !txf_bytes_is(txf_bytes_of(PQresultErrorField(result, PG_DIAG_SQLSTATE)), "25P02"))
        txf_pg_error(&db->pg, result, &db->borrowers_error);
    return true;
}

/* A COMMIT would move the input's position past work that is not done. It has to run this cursor, and so fails. */
txf_status txf_pg_lend(txf_db *base, void **handle, txf_error *error) {
    txf_pg_db *db = (txf_pg_db *)base;
    if (txf_pg_exec(&db->pg, NULL, error,
                    "DECLARE txflow_loan NO SCROLL CURSOR WITH HOLD FOR "
                    "SELECT ('txflow ends this transaction' || left(random()::text, 0))::integer")) {
        base->broken = true;
        return txf_error_reclass(error, TXF_OUTAGE);
    }
    PQregisterEventProc(db->pg.conn, on_event, "txflow", db); /* A second time, it does nothing. */
    txf_error_set(&db->borrowers_error, TXF_FAILED, "", "a statement on the borrowed connection failed");
    db->lent = true;
    *handle = db->pg.conn;
    return TXF_OK;
}

txf_status txf_pg_check_loan(txf_db *base, bool ends, txf_error *error) {
    txf_pg_db *db = (txf_pg_db *)base;
    db->lent = !ends;
    PGTransactionStatusType state = PQtransactionStatus(db->pg.conn);
    if (state == PQTRANS_INERROR) {
        *error = db->borrowers_error;
        return error->status;
    }
    if (state == PQTRANS_INTRANS && (!ends || txf_pg_exec(&db->pg, NULL, error, "CLOSE txflow_loan") == TXF_OK))
        return TXF_OK;
    base->broken = state == PQTRANS_ACTIVE || !txf_pg_is_open(&db->pg);
    if (state == PQTRANS_ACTIVE)
        return txf_fail_coded(error, TXF_INVALID, TXF_MISUSE,
                              "code that borrowed the connection has left results unread");
    if (base->broken)
        return txf_fail(error, TXF_OUTAGE, "lost the connection to database \"%s\"", db->pg.resource->name);
    return txf_db_refuse_borrower(error);
}
