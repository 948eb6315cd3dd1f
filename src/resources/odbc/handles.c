#include "resources/odbc/handles.h"

#ifdef TXFLOW_HAS_ODBC

#include <sql.h>
#include <sqlext.h>

#include "base/text.h"

enum { LOGIN_SECONDS = 5, MOST_PREPARED = 200, FIRST_READ = 256 };

typedef struct prepared {
    char *text;
    SQLHSTMT handle;
    size_t row_count; /* That it is set to. */
} prepared;

struct txf_odbc_handles {
    SQLHENV environment;
    SQLHDBC connection;
    bool connected, in_transaction;
    TXF_LIST(prepared) statements;
    TXF_LIST(txf_value) cells;
};

static SQLPOINTER as_attribute(size_t number) {
    return (SQLPOINTER)number; /* NOLINT(performance-no-int-to-ptr): ODBC passes numbers so. */
}

/* Notes the handle's error in the request, unless `result` is a success. */
static bool check(txf_odbc_request *request, SQLSMALLINT type, SQLHANDLE handle, SQLRETURN result) {
    if (SQL_SUCCEEDED(result) || result == SQL_NO_DATA)
        return true;
    SQLINTEGER native = 0;
    SQLGetDiagRec(type, handle, 1, (SQLCHAR *)request->state, &native, (SQLCHAR *)request->message,
                  sizeof request->message, &(SQLSMALLINT){0});
    request->native = native;
    request->failed = true;
    return false;
}

static bool check_statement(txf_odbc_request *request, SQLHSTMT statement, SQLRETURN result) {
    return check(request, SQL_HANDLE_STMT, statement, result);
}

static bool check_connection(txf_odbc_request *request, const txf_odbc_handles *self, SQLRETURN result) {
    return check(request, SQL_HANDLE_DBC, self->connection, result);
}

static void forget(txf_odbc_handles *self, prepared *statement) {
    SQLFreeHandle(SQL_HANDLE_STMT, statement->handle);
    free(statement->text);
    *statement = self->statements.items[--self->statements.count];
}

void txf_odbc_disconnect(txf_odbc_handles *self) {
    if (!self)
        return;
    while (self->statements.count)
        forget(self, self->statements.items);
    if (self->in_transaction) /* Some drivers commit when they disconnect. */
        SQLEndTran(SQL_HANDLE_DBC, self->connection, SQL_ROLLBACK);
    if (self->connected)
        SQLDisconnect(self->connection);
    SQLFreeHandle(SQL_HANDLE_DBC, self->connection);
    SQLFreeHandle(SQL_HANDLE_ENV, self->environment);
    free(self->statements.items);
    free(self->cells.items);
    free(self);
}

static void connect_to(txf_odbc_handles *self, txf_odbc_request *request) {
    SQLAllocHandle(SQL_HANDLE_ENV, NULL, &self->environment);
    SQLSetEnvAttr(self->environment, SQL_ATTR_ODBC_VERSION, as_attribute(SQL_OV_ODBC3), 0);
    if (!check(request, SQL_HANDLE_ENV, self->environment,
               SQLAllocHandle(SQL_HANDLE_DBC, self->environment, &self->connection)))
        return;
    SQLSetConnectAttr(self->connection, SQL_ATTR_LOGIN_TIMEOUT, as_attribute(LOGIN_SECONDS), 0);
    self->connected = check_connection(request, self,
                                       SQLDriverConnect(self->connection, NULL, (SQLCHAR *)request->text, SQL_NTS, NULL,
                                                        0, NULL, SQL_DRIVER_NOPROMPT));
    if (self->connected)
        check_connection(request, self,
                         SQLGetInfo(self->connection, SQL_DBMS_NAME, request->product, sizeof request->product, NULL));
}

static prepared *find(txf_odbc_handles *self, txf_odbc_request *request) {
    bool kept = request->action == TXF_ODBC_PREPARED;
    for (size_t i = 0; kept && i < self->statements.count; i++)
        if (strcmp(self->statements.items[i].text, request->text) == 0)
            return &self->statements.items[i];
    if (self->statements.count == MOST_PREPARED)
        forget(self, self->statements.items);
    SQLHSTMT handle = NULL;
    if (!check_connection(request, self, SQLAllocHandle(SQL_HANDLE_STMT, self->connection, &handle)))
        return NULL;
    prepared *statement = TXF_APPEND(self->statements);
    *statement = (prepared){txf_copy_text(txf_bytes_of(kept ? request->text : "")), handle, 1};
    request->unprepared =
        kept && !check_statement(request, handle, SQLPrepare(handle, (SQLCHAR *)request->text, SQL_NTS));
    return statement;
}

static bool bind(prepared *statement, txf_odbc_request *request) {
    static const struct {
        SQLSMALLINT in_c, in_sql, when_long;
    } types[] = {
        [TXF_ODBC_TEXT] = {SQL_C_CHAR, SQL_VARCHAR, SQL_LONGVARCHAR},
        [TXF_ODBC_BINARY] = {SQL_C_BINARY, SQL_VARBINARY, SQL_LONGVARBINARY},
        [TXF_ODBC_INTEGER] = {SQL_C_SBIGINT, SQL_BIGINT, SQL_BIGINT},
    };
    SQLHSTMT handle = statement->handle;
    if (statement->row_count != request->row_count &&
        !check_statement(request, handle,
                         SQLSetStmtAttr(handle, SQL_ATTR_PARAMSET_SIZE, as_attribute(request->row_count), 0)))
        return false;
    statement->row_count = request->row_count;
    for (size_t i = 0; i < request->parameter_count; i++) {
        const txf_odbc_array *array = &request->parameters[i];
        auto type = types[array->type];
        if (!check_statement(request, handle,
                             SQLBindParameter(handle, (SQLUSMALLINT)(i + 1), SQL_PARAM_INPUT, type.in_c,
                                              array->width > 4000 ? type.when_long : type.in_sql, array->width, 0,
                                              array->values, (SQLLEN)array->width, array->sizes)))
            return false;
    }
    return true;
}

/* A long value comes in pieces, and each but the last fills the room that it is given. */
static bool read_cell(SQLHSTMT handle, size_t column, txf_odbc_request *request, txf_buffer *cell, bool *null) {
    bool binary = request->binary[column];
    cell->size = 0;
    for (size_t room = FIRST_READ;;) {
        SQLLEN left = 0;
        SQLRETURN result = SQLGetData(handle, (SQLUSMALLINT)(column + 1), binary ? SQL_C_BINARY : SQL_C_CHAR,
                                      txf_buffer_reserve(cell, room + 1), (SQLLEN)(room + !binary), &left);
        *null = left == SQL_NULL_DATA;
        if (!check_statement(request, handle, result) || result == SQL_NO_DATA || *null)
            return !request->failed;
        bool whole = left != SQL_NO_TOTAL && (size_t)left <= room;
        cell->size += whole ? (size_t)left : room;
        if (whole)
            return true;
        room = left == SQL_NO_TOTAL ? 2 * room : (size_t)left - room;
    }
}

static bool is_number(SQLSMALLINT type) {
    return (type >= SQL_NUMERIC && type <= SQL_DOUBLE) || type == SQL_BIGINT || type == SQL_TINYINT || type == SQL_BIT;
}

static void read_rows(txf_odbc_handles *self, SQLHSTMT handle, txf_odbc_request *request) {
    txf_rows *rows = &request->rows;
    txf_arena *arena = &request->arena;
    rows->names = txf_arena_take(arena, rows->columns * sizeof *rows->names);
    request->binary = txf_arena_take(arena, rows->columns);
    txf_kind *kinds = txf_arena_take(arena, rows->columns * sizeof *kinds);
    for (size_t i = 0; i < rows->columns; i++) {
        char name[1024] = "";
        SQLSMALLINT type = 0;
        if (!check_statement(request, handle,
                             SQLDescribeCol(handle, (SQLUSMALLINT)(i + 1), (SQLCHAR *)name, sizeof name,
                                            &(SQLSMALLINT){0}, &type, &(SQLULEN){0}, &(SQLSMALLINT){0},
                                            &(SQLSMALLINT){0})))
            return;
        rows->names[i] = txf_arena_copy(arena, txf_bytes_of(name));
        request->binary[i] = type == SQL_BINARY || type == SQL_VARBINARY || type == SQL_LONGVARBINARY;
        kinds[i] = is_number(type) ? TXF_NUMBER : TXF_STRING;
    }
    txf_buffer cell = {0};
    self->cells.count = 0;
    for (SQLRETURN result; !request->failed && (result = SQLFetch(handle)) != SQL_NO_DATA; rows->count++) {
        bool null = false;
        check_statement(request, handle, result);
        for (size_t i = 0; i < rows->columns && !request->failed && read_cell(handle, i, request, &cell, &null); i++)
            *TXF_APPEND(self->cells) =
                null ? TXF_NULL_VALUE : (txf_value){kinds[i], txf_arena_copy(arena, txf_buffer_bytes(&cell))};
    }
    txf_buffer_free(&cell);
    rows->affected = (int64_t)rows->count;
    rows->cells = txf_arena_take(arena, self->cells.count * sizeof *rows->cells);
    rows->kinds = txf_arena_take(arena, self->cells.count * sizeof *rows->kinds);
    for (size_t i = 0; i < self->cells.count; i++) {
        rows->cells[i] = self->cells.items[i].text;
        rows->kinds[i] = self->cells.items[i].kind;
    }
}

static SQLRETURN execute(SQLHSTMT handle, const txf_odbc_request *request) {
    if (request->action == TXF_ODBC_DIRECT)
        return SQLExecDirect(handle, (SQLCHAR *)request->text, SQL_NTS);
    SQLRETURN result = SQLExecute(handle);
    bool some_rows_failed = request->row_count > 1 && result == SQL_SUCCESS_WITH_INFO;
    return some_rows_failed ? SQL_ERROR : result;
}

static void run(txf_odbc_handles *self, prepared *statement, txf_odbc_request *request) {
    SQLHSTMT handle = statement->handle;
    if (request->failed || !bind(statement, request) || !check_statement(request, handle, execute(handle, request)))
        return;
    SQLSMALLINT columns = 0;
    SQLLEN affected = 0;
    SQLNumResultCols(handle, &columns);
    SQLRowCount(handle, &affected);
    request->rows = (txf_rows){.columns = request->wants_rows ? (size_t)columns : 0, .affected = affected};
    request->answered = true;
    if (request->rows.columns)
        read_rows(self, handle, request);
    request->answered = false;
    /* A procedure can fail after it has given rows. */
    for (SQLRETURN result = SQL_SUCCESS; columns && !request->failed && result != SQL_NO_DATA;)
        check_statement(request, handle, result = SQLMoreResults(handle));
    if (!request->failed)
        SQLFreeStmt(handle, SQL_CLOSE);
}

static bool set_autocommit(txf_odbc_handles *self, txf_odbc_request *request, bool on) {
    return check_connection(request, self,
                            SQLSetConnectAttr(self->connection, SQL_ATTR_AUTOCOMMIT,
                                              as_attribute(on ? SQL_AUTOCOMMIT_ON : SQL_AUTOCOMMIT_OFF), 0));
}

void txf_odbc_perform(txf_odbc_handles **handles, txf_odbc_request *request) {
    txf_odbc_handles *self = *handles;
    if (request->action == TXF_ODBC_CONNECT) {
        txf_odbc_disconnect(self);
        connect_to(*handles = txf_alloc(sizeof *self), request);
        return;
    }
    if (request->action == TXF_ODBC_BEGIN) {
        self->in_transaction = set_autocommit(self, request, false);
    } else if (request->action == TXF_ODBC_COMMIT || request->action == TXF_ODBC_ROLLBACK) {
        SQLSMALLINT how = request->action == TXF_ODBC_COMMIT ? SQL_COMMIT : SQL_ROLLBACK;
        self->in_transaction = !check_connection(request, self, SQLEndTran(SQL_HANDLE_DBC, self->connection, how));
    } else {
        prepared *statement = find(self, request);
        if (statement)
            run(self, statement, request);
        if (statement && (request->failed || request->action == TXF_ODBC_DIRECT))
            forget(self, statement);
    }
    SQLUINTEGER dead = SQL_CD_FALSE;
    if (request->failed)
        SQLGetConnectAttr(self->connection, SQL_ATTR_CONNECTION_DEAD, &dead, 0, NULL);
    request->dead = dead == SQL_CD_TRUE;
}

#else /* The resource is refused when the flow file is loaded. */

void txf_odbc_perform(txf_odbc_handles **, txf_odbc_request *request) {
    request->failed = true;
}

void txf_odbc_disconnect(txf_odbc_handles *) {
}

#endif
