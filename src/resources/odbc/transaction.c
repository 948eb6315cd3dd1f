#include "resources/odbc/transaction.h"

#include <inttypes.h>

static txf_status act(txf_odbc *db, txf_odbc_action action, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_odbc_ask(db, action, TXF_LITERAL(""), error));
    return txf_odbc_perform_request(db, error);
}

void txf_odbc_name_branch(char out[TXF_XID_SIZE], const txf_odbc *db, const txf_xid *xid) {
    snprintf(out, TXF_XID_SIZE, "'%s', '%s', %" PRId64, xid->gid, xid->qualifier, db->format);
}

txf_status txf_odbc_begin(txf_odbc *db, txf_error *error) {
    db->begun = true;
    if (!db->is_mariadb)
        return act(db, TXF_ODBC_BEGIN, error);
    txf_xid *xid = db->base.xid ? db->base.xid : &(txf_xid){"txflow", "0"};
    size_t size = strcspn(xid->qualifier, "-");
    snprintf(xid->qualifier + size, sizeof xid->qualifier - size, "-%s", db->owner);
    txf_odbc_name_branch(db->xid, db, xid);
    return txf_odbc_exec(db, NULL, NULL, error, "XA START %s", db->xid);
}

txf_status txf_odbc_begin_reading(txf_odbc *db, txf_error *error) {
    db->begun = true;
    return txf_odbc_exec(db, NULL, NULL, error, "START TRANSACTION READ ONLY");
}

void txf_odbc_forget_transaction(txf_odbc *db) {
    txf_error ignored;
    if (db->limited && txf_odbc_reset_limits(db, &ignored))
        txf_odbc_hang_up(db);
    db->begun = db->aborted = db->limited = db->wrote = false;
    db->savepoints = 0;
    db->xid[0] = '\0';
}

void txf_odbc_rollback(txf_db *base) {
    txf_odbc *db = (txf_odbc *)base;
    txf_error ignored;
    txf_status status = TXF_OK;
    if (db->xid[0]) {
        txf_odbc_exec(db, NULL, NULL, &ignored, "XA END %s", db->xid); /* It fails after a deadlock. */
        status = txf_odbc_exec(db, NULL, NULL, &ignored, "XA ROLLBACK %s", db->xid);
    } else if (db->begun) {
        status =
            db->is_mariadb ? txf_odbc_exec(db, NULL, NULL, &ignored, "ROLLBACK") : act(db, TXF_ODBC_ROLLBACK, &ignored);
    }
    if (status != TXF_OK)
        txf_odbc_hang_up(db);
    txf_odbc_forget_transaction(db);
}

static txf_status send_commit(txf_odbc *db, txf_error *error) {
    if (!db->is_mariadb)
        return act(db, TXF_ODBC_COMMIT, error);
    return db->xid[0] ? txf_odbc_exec(db, NULL, NULL, error, "XA COMMIT %s ONE PHASE", db->xid)
                      : txf_odbc_exec(db, NULL, NULL, error, "COMMIT");
}

txf_status txf_odbc_end_work(txf_odbc *db, txf_error *error) {
    if (db->aborted || !db->line)
        return txf_fail(error, TXF_OUTAGE, "database \"%s\" rolled the transaction back", db->resource->name);
    if (db->xid[0] && txf_odbc_exec(db, NULL, NULL, error, "XA END %s", db->xid))
        return txf_error_reclass(error, TXF_OUTAGE);
    return TXF_OK;
}

static txf_status try_commit(txf_odbc *db, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_odbc_end_work(db, error));
    txf_status status = send_commit(db, error);
    /* Only a conflict or a deferred constraint shows that nothing was committed. */
    if (status == TXF_OK || status == TXF_RERUN || strncmp(error->code, "23", 2) == 0)
        return status;
    txf_odbc_hang_up(db);
    return txf_error_reclass(error, TXF_UNKNOWN);
}

txf_status txf_odbc_commit(txf_odbc *db, txf_error *error) {
    txf_status status = try_commit(db, error);
    if (status == TXF_OK)
        txf_odbc_forget_transaction(db);
    else
        txf_odbc_rollback(&db->base);
    return status;
}

/* A savepoint replaces any earlier one of its name, so each is named after its depth. */
txf_status txf_odbc_set_savepoint(txf_odbc *db, txf_error *error) {
    return txf_odbc_exec(db, NULL, NULL, error, "SAVEPOINT txflow_%d", ++db->savepoints);
}

/* Not every database has RELEASE, and the next savepoint at this depth takes the name over. */
txf_status txf_odbc_release_savepoint(txf_odbc *db, txf_error *) {
    db->savepoints--;
    return TXF_OK;
}

txf_status txf_odbc_return_to_savepoint(txf_odbc *db, txf_error *error) {
    db->aborted = false;
    return txf_odbc_exec(db, NULL, NULL, error, "ROLLBACK TO SAVEPOINT txflow_%d", db->savepoints);
}
