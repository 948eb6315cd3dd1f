#include "store/own_outbox.h"

#include "base/text.h"
#include "resources/sqlite/connection.h"

static txf_status write_row(void *handle, const char *sql, const txf_bytes *values, txf_error *error) {
    sqlite3_stmt *insert = NULL;
    sqlite3_prepare_v2(handle, sql, -1, &insert, NULL);
    for (int i = 0; insert && i < TXF_OUTBOX_COLUMNS; i++) {
        if (txf_utf8_valid(values[i]))
            sqlite3_bind_text64(insert, i + 1, values[i].data, values[i].size, SQLITE_STATIC, SQLITE_UTF8);
        else
            sqlite3_bind_blob64(insert, i + 1, values[i].data, values[i].size, SQLITE_STATIC);
    }
    txf_sqlite connection = {.resource = &(txf_resource){.name = "main"}, .handle = handle};
    txf_status status = insert && sqlite3_step(insert) == SQLITE_DONE ? TXF_OK : txf_sqlite_error(&connection, error);
    sqlite3_finalize(insert);
    return status;
}

txf_status txf_write_outbox_sqlite(sqlite3 *connection, const txf_outbox_event *event, txf_error *error) {
    return txf_write_own_outbox(connection, connection && !sqlite3_get_autocommit(connection), event, write_row, error);
}
