/* What `check --connect` asks of a database behind ODBC. It changes nothing. */
#include "resources/odbc/driver.h"

#include "resources/odbc/form.h"
#include "resources/odbc/text.h"

static txf_status check_server(txf_odbc *db, txf_arena *arena, txf_findings *findings, txf_error *error) {
    txf_rows rows;
    TXF_RETURN_ON_ERROR(txf_odbc_exec(
        db, &rows, arena, error,
        "SELECT 'the server is read-only, and txflow must write', 'Name the primary in connection.' "
        "FROM DUAL WHERE CONCAT(@@read_only) NOT IN ('0', 'OFF') "
        "UNION ALL SELECT 'the server does not flush each commit, so it can lose them', "
        "  'Run: SET GLOBAL innodb_flush_log_at_trx_commit = 1;' "
        "FROM DUAL WHERE @@innodb_flush_log_at_trx_commit NOT IN (1, 3) "
        "UNION ALL SELECT 'the server does not flush its binary log, so a crash can undo commits', "
        "  'Run: SET GLOBAL sync_binlog = 1;' FROM DUAL WHERE @@log_bin AND @@sync_binlog <> 1 "
        "UNION ALL SELECT 'the binary log is in statement format, which cannot record txflow''s transactions', "
        "  'Run: SET GLOBAL binlog_format = MIXED;' FROM DUAL WHERE @@log_bin AND @@binlog_format = 'STATEMENT'"));
    for (size_t i = 0; i < rows.count; i++) {
        txf_error *problem = TXF_APPEND(findings->problems);
        txf_error_set(problem, TXF_BLOCKED, "", "database \"%s\": %s", db->resource->name, txf_cell(&rows, i, 0).data);
        txf_error_hint(problem, "%s", txf_cell(&rows, i, 1).data);
    }
    if (!db->sees_locks) {
        txf_error *note = TXF_APPEND(findings->notes);
        txf_error_set(note, TXF_OK, "",
                      "database \"%s\": the user cannot see who holds a lock, so a transaction may idle for only 8 s",
                      db->resource->name);
        txf_error_hint(note, "Grant it PROCESS.");
    }
    return TXF_OK;
}

/* Preparing finds a missing table, column or grant. */
static txf_status try_statement(txf_odbc *db, const txf_odbc_form *form, txf_arena *arena, txf_error *error) {
    const char *text = txf_odbc_piece_text(form->pieces.items, arena);
    TXF_RETURN_ON_ERROR(txf_odbc_vet(db, form, error));
    if (txf_odbc_is_word(txf_odbc_next_token(&(const char *){text}),
                         "create alter drop rename truncate lock unlock grant revoke flush optimize repair xa")) {
        txf_error_set(error, TXF_BLOCKED, "", "database \"%s\" cannot run this inside a transaction",
                      db->resource->name);
        return txf_error_hint(error, "Move it to the resource's schema.");
    }
    return txf_odbc_exec(db, NULL, NULL, error, "PREPARE txflow_check FROM %s",
                         txf_odbc_literal(txf_bytes_of(text), arena));
}

static txf_status check_all(txf_odbc *db, txf_demand *demand, txf_findings *findings, txf_error *error) {
    bool keeps_state = demand->keeps_state || demand->keeps_markers || demand->is_branch || demand->inputs.count ||
                       demand->outputs.count;
    if (!db->is_mariadb)
        return keeps_state ? txf_odbc_refuse_product(db, error) : TXF_OK;
    TXF_RETURN_ON_ERROR(check_server(db, &demand->arena, findings, error));
    for (size_t i = 0; i < demand->statements.count; i++) {
        txf_odbc_form *form = txf_odbc_form_new(demand->statements.items[i], true);
        txf_status status = try_statement(db, form, &demand->arena, error);
        txf_odbc_form_free(form);
        if (status == TXF_OUTAGE)
            return status;
        if (status == TXF_OK)
            continue;
        txf_error_place(error, demand->statements.items[i]->place);
        if (db->native_error == TXF_MARIADB_NO_SUCH_TABLE && ((const txf_odbc_config *)db->resource->config)->schema) {
            txf_error_hint(error, "The schema may create it. That cannot be tried out, since MariaDB would commit it.");
            *TXF_APPEND(findings->notes) = *error;
        } else {
            *TXF_APPEND(findings->problems) = *error;
        }
    }
    return TXF_OK;
}

void txf_odbc_inspect(txf_demand *demand, txf_findings *findings) {
    txf_db *db = NULL;
    txf_error error;
    if (txf_odbc_open(&db, demand->resource, &error) || check_all((txf_odbc *)db, demand, findings, &error))
        *TXF_APPEND(findings->problems) = error;
    txf_db_close(&db);
}
