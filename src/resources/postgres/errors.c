#include "resources/postgres/connection.h"

#include "base/text.h"

static txf_status classify(const char *code, const char *source) {
    txf_bytes whole = txf_bytes_of(code);
    txf_bytes class = {code, 2};
    if (strcmp(code, "57014") == 0) /* The statement timed out. */
        return TXF_FAILED;
    if (txf_is_one_of(class, "08 26 28 3D 53 57 58 F0") || txf_is_one_of(whole, "25006 25P03 XX001 XX002"))
        return TXF_OUTAGE;
    if (txf_is_one_of(whole, "40001 40P01"))
        return TXF_RERUN;
    /* Row security refuses one row with the code of a missing grant. */
    if (txf_is_one_of(whole, "3F000 42P01 42703 42704 42883 42P10 55000") ||
        (strcmp(code, "42501") == 0 && strcmp(source, "ExecWithCheckOptions") != 0))
        return TXF_BLOCKED;
    /* Text that is not of its type will never be. */
    return txf_is_one_of(whole, "22001 22007 22008 22021 22P02 22P05") ? TXF_INVALID : TXF_FAILED;
}

static const char *field(const PGresult *result, int name) {
    const char *text = PQresultErrorField(result, name);
    return text ? text : "";
}

txf_status txf_pg_error(txf_pg *pg, const PGresult *result, txf_error *error) {
    const char *code = field(result, PG_DIAG_SQLSTATE);
    const char *detail = field(result, PG_DIAG_MESSAGE_DETAIL);
    if (strlen(code) != 5) { /* libpq's own. */
        const char *reason = PQresultErrorMessage(result);
        return txf_fail(error, TXF_OUTAGE, "lost the connection to database \"%s\": %.*s", pg->resource->name,
                        (int)strcspn(reason, "\n"), reason);
    }
    bool deadlocked = pg->deadlocked && strcmp(code, "57014") == 0;
    pg->deadlocked = false;
    if (deadlocked)
        return txf_fail_coded(error, TXF_FAILED, TXF_SELF_DEADLOCK, "deadlock on database \"%s\"", pg->resource->name);
    bool ends_session = strcmp(field(result, PG_DIAG_SEVERITY_NONLOCALIZED), "ERROR") != 0;
    txf_error_set(error, ends_session ? TXF_OUTAGE : classify(code, field(result, PG_DIAG_SOURCE_FUNCTION)), code,
                  "%s%s%s%s (SQLSTATE %s, database \"%s\")", field(result, PG_DIAG_MESSAGE_PRIMARY),
                  detail[0] ? " [" : "", detail, detail[0] ? "]" : "", code, pg->resource->name);
    if (strcmp(code, "42P18") == 0 || strcmp(code, "42725") == 0)
        return txf_error_hint(error,
                              "Parameters have no type of their own. Cast this one, as in :body.amount::numeric.");
    return txf_error_hint(error, "%s", field(result, PG_DIAG_MESSAGE_HINT));
}
