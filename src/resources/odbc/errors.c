#include "resources/odbc/connection.h"

#include "base/text.h"

enum { INTERRUPTED = 1317, WRONG_XA_STATE = 1399 };

/* MariaDB's SQLSTATEs say too little. Where PostgreSQL has a code for the same thing, a flow sees that one. */
static const struct {
    const char *numbers;
    txf_status status;
    const char *code;
} mariadb_classes[] = {
    {"1062 1586", TXF_FAILED, TXF_SQLSTATE_DUPLICATE},
    {"1048 1364", TXF_FAILED, "23502"},
    {"1451 1452", TXF_FAILED, "23503"},
    {"4025", TXF_FAILED, "23514"},
    {"1205", TXF_FAILED, TXF_SQLSTATE_LOCK_TIMEOUT},
    {"1317 1969", TXF_FAILED, "57014"},
    {"1213 1614", TXF_RERUN, TXF_SQLSTATE_DEADLOCK},
    {"1020 1412 1615 2057", TXF_RERUN, "40001"}, /* A row or a table has changed meanwhile. */
    {"1406", TXF_INVALID, "22001"},
    {"1265 1292 1300 1366 1411", TXF_INVALID, "22P02"},
    /* Missing objects and grants, bad SQL, and a binary log in statement format. */
    {"1054 1064 1136 1142 1143 1146 1227 1305 1318 1356 1370 1399 1449 1665 1932", TXF_BLOCKED},
    /* A server that is full, read-only or going away. */
    {"1021 1030 1037 1038 1040 1041 1053 1114 1180 1181 1203 1226 1290 1461 1792 1836 1927", TXF_OUTAGE},
};

static txf_status classify_for_mariadb(int native, const char **code) {
    char number[16];
    snprintf(number, sizeof number, "%d", native);
    for (size_t i = 0; i < TXF_COUNT(mariadb_classes); i++) {
        if (txf_is_one_of(txf_bytes_of(number), mariadb_classes[i].numbers)) {
            *code = mariadb_classes[i].code ? mariadb_classes[i].code : *code;
            return mariadb_classes[i].status;
        }
    }
    return native >= 2000 && native < 3000 ? TXF_OUTAGE : TXF_FAILED; /* The client library's own. */
}

static txf_status classify(const char *code) {
    txf_bytes whole = txf_bytes_of(code);
    txf_bytes class = {code, 2};
    if (txf_is_one_of(class, "28 53 58") || txf_is_one_of(whole, "25006 40003 57P01 57P02 57P03 HY001 HYT01"))
        return TXF_OUTAGE;
    if (txf_bytes_is(class, "40") && strcmp(code, "40002") != 0)
        return TXF_RERUN;
    if (txf_is_one_of(class, "07 3F 42"))
        return TXF_BLOCKED;
    return txf_is_one_of(whole, "22001 22007 22008 22018 22021 22P02") ? TXF_INVALID : TXF_FAILED;
}

/* Each layer puts its name first, in brackets. */
static const char *without_layers(const char *message) {
    while (message[0] == '[' && strchr(message, ']'))
        message = strchr(message, ']') + 1;
    return message;
}

txf_status txf_odbc_error(txf_odbc *db, txf_error *error) {
    const txf_odbc_request *request = db->request;
    const char *name = db->resource->name;
    const char *code = request->state;
    const char *reason = without_layers(request->message);
    db->native_error = request->native;
    if (request->action == TXF_ODBC_CONNECT)
        return txf_fail(error, TXF_OUTAGE, "could not connect to database \"%s\": %s", name, reason);
    if (request->dead || strncmp(code, "08", 2) == 0)
        return txf_fail(error, TXF_OUTAGE, "lost the connection to database \"%s\": %s", name, reason);
    if (db->deadlocked && request->native == INTERRUPTED)
        return txf_fail_coded(error, TXF_FAILED, TXF_SELF_DEADLOCK, "deadlock on database \"%s\"", name);
    txf_status status = db->is_mariadb ? classify_for_mariadb(request->native, &code) : classify(code);
    /* No message has had a part in preparing. */
    if (request->unprepared && (status == TXF_FAILED || status == TXF_INVALID))
        status = TXF_BLOCKED;
    txf_error_set(error, status, code, "%s (SQLSTATE %s, error %d, database \"%s\")", reason, code, request->native,
                  name);
    if (db->is_mariadb && request->native == WRONG_XA_STATE)
        txf_error_hint(error, "MariaDB would commit here, as it does for CREATE, ALTER, TRUNCATE and LOCK TABLES. Take "
                              "that out of the flow, and out of any procedure that it calls.");
    return status;
}
