#include "resources/odbc/calls.h"

#include <inttypes.h>

#include "base/text.h"
#include "resources/odbc/text.h"

enum {
    MOST_ROWS = 8192,
    MOST_ARRAY_BYTES = 1024 * 1024,
    MOST_LISTED = 400, /* The driver's time to read a statement grows with the square of its length. */
    PACKET_MARGIN = 4096,
    MOST_DIGITS = 65,
    MOST_DECIMALS = 38,
};

typedef struct argument {
    txf_odbc_kind type;
    txf_bytes bytes;
    int64_t integer;
    int decimals; /* Of a number that is to be cast, or -1. */
} argument;

/* What a piece is run with. */
typedef struct job {
    txf_odbc *db;
    const txf_odbc_piece *piece;
    const txf_call *calls;
    size_t count;
    size_t first_item; /* Of a list that is written out. */
} job;

static const txf_bytes *items_of(txf_bytes list, size_t *count) {
    *count = list.size / sizeof(txf_bytes);
    return (const txf_bytes *)list.data;
}

/* For JSON_TABLE. */
static txf_bytes hex_array(txf_bytes list, txf_arena *arena) {
    size_t count;
    const txf_bytes *items = items_of(list, &count);
    txf_buffer json = {0};
    txf_buffer_add_char(&json, '[');
    for (size_t i = 0; i < count; i++) {
        txf_buffer_add_text(&json, i ? ",\"" : "\"");
        txf_add_hex(&json, items[i]);
        txf_buffer_add_char(&json, '"');
    }
    txf_buffer_add_char(&json, ']');
    return txf_buffer_finish(&json, arena);
}

static int count_decimals(txf_bytes number) {
    const char *point = memchr(number.data, '.', number.size);
    size_t decimals = point ? (size_t)(number.data + number.size - point - 1) : 0;
    bool has_exponent = memchr(number.data, 'e', number.size) || memchr(number.data, 'E', number.size);
    return has_exponent || number.size > MOST_DIGITS || decimals > MOST_DECIMALS ? -1 : (int)decimals;
}

/* MariaDB computes with text in floating point, so a number that is not simply stored has to go as one. */
static argument argument_of(const txf_odbc *db, const txf_call *call, const txf_odbc_marker *marker) {
    argument out = {.bytes = call->arguments[marker->argument], .decimals = -1};
    char letter = call->statement->parameters[marker->argument];
    txf_kind kind = call->kinds ? call->kinds[marker->argument] : TXF_STRING;
    if (!out.bytes.data)
        return out;
    if (kind == TXF_BOOLEAN)
        out.bytes = out.bytes.data[0] == 't' ? TXF_LITERAL("1") : TXF_LITERAL("0");
    if ((kind == TXF_BOOLEAN || kind == TXF_NUMBER) && !marker->is_stored) {
        if (txf_parse_integer(out.bytes, &out.integer))
            out.type = TXF_ODBC_INTEGER;
        else if (db->is_mariadb)
            out.decimals = count_decimals(out.bytes);
    } else if (letter == 'b' && (!call->statement->place || !txf_utf8_valid(out.bytes))) {
        out.type = TXF_ODBC_BINARY;
    }
    return out;
}

static void write_text(const job *self, txf_buffer *text) {
    for (size_t i = 0; i < self->piece->markers.count; i++) {
        const txf_odbc_marker *marker = &self->piece->markers.items[i];
        argument value = argument_of(self->db, self->calls, marker);
        txf_buffer_add(text, marker->before);
        if (marker->is_list) {
            size_t count;
            const txf_bytes *items = items_of(value.bytes, &count);
            for (size_t at = self->first_item; at < TXF_MIN(count, self->first_item + MOST_LISTED); at++) {
                txf_buffer_add_text(text, at > self->first_item ? "," : "");
                txf_odbc_add_literal(text, items[at]);
            }
        } else if (value.decimals >= 0) {
            txf_buffer_printf(text, "CAST(? AS DECIMAL(%d, %d))", MOST_DIGITS, value.decimals);
        } else {
            txf_buffer_add_char(text, '?');
        }
    }
    txf_buffer_add(text, self->piece->rest);
}

/* Returns the size of its values. */
static size_t fill_array(const job *self, const txf_odbc_marker *marker, txf_odbc_array *array, txf_arena *arena) {
    argument *values = txf_arena_take(arena, self->count * sizeof *values);
    *array = (txf_odbc_array){.width = 1, .sizes = txf_arena_take(arena, self->count * sizeof *array->sizes)};
    for (size_t row = 0; row < self->count; row++) {
        argument *value = &values[row];
        *value = argument_of(self->db, &self->calls[row], marker);
        if (self->calls->statement->parameters[marker->argument] == 'l')
            value->bytes = hex_array(value->bytes, arena);
        if (value->type == TXF_ODBC_INTEGER)
            value->bytes = (txf_bytes){(const char *)&value->integer, sizeof value->integer};
        array->type = value->bytes.data ? value->type : array->type;
        array->width = TXF_MAX(array->width, value->bytes.size + (value->type == TXF_ODBC_TEXT));
    }
    size_t size = 0;
    array->values = txf_arena_zeroed(arena, self->count * array->width);
    for (size_t row = 0; row < self->count; row++) {
        txf_bytes bytes = values[row].bytes;
        array->sizes[row] = bytes.data ? (long)bytes.size : -1;
        if (bytes.data)
            memcpy(array->values + row * array->width, bytes.data, bytes.size);
        size += bytes.size;
    }
    return size;
}

static txf_status run_job(const job *self, txf_error *error) {
    txf_odbc *db = self->db;
    txf_buffer text = {0};
    write_text(self, &text);
    txf_status status = txf_odbc_ask(db, TXF_ODBC_PREPARED, txf_buffer_bytes(&text), error);
    txf_buffer_free(&text);
    TXF_RETURN_ON_ERROR(status);
    txf_odbc_request *request = db->request;
    request->row_count = self->count;
    request->wants_rows = self->calls->rows;
    request->parameters = txf_arena_take(&request->arena, self->piece->markers.count * sizeof *request->parameters);
    size_t size = PACKET_MARGIN;
    for (size_t i = 0; i < self->piece->markers.count; i++) {
        const txf_odbc_marker *marker = &self->piece->markers.items[i];
        if (marker->is_list)
            request->action = TXF_ODBC_DIRECT;
        else
            size += fill_array(self, marker, &request->parameters[request->parameter_count++], &request->arena);
    }
    if (!db->is_mariadb || size <= (size_t)db->largest_packet)
        return txf_odbc_perform_request(db, error);
    /* The server would close the connection, which looks like an outage. */
    txf_error_set(error, TXF_INVALID, "54000",
                  "a statement's values have %zu bytes, and database \"%s\" takes %" PRId64, size - PACKET_MARGIN,
                  db->resource->name, db->largest_packet - PACKET_MARGIN);
    return txf_error_hint(error, "Raise the server's max_allowed_packet.");
}

static txf_status run_call(txf_odbc *db, const txf_odbc_form *form, const txf_call *call, txf_arena *arena,
                           txf_error *error) {
    if (call->rows)
        *call->rows = (txf_rows){0};
    for (size_t i = 0; i < form->pieces.count; i++) {
        job self = {db, &form->pieces.items[i], call, 1};
        size_t items = 1;
        for (size_t at = 0; at < self.piece->markers.count; at++)
            if (self.piece->markers.items[at].is_list)
                items_of(call->arguments[self.piece->markers.items[at].argument], &items);
        for (; self.first_item < items; self.first_item += MOST_LISTED) {
            TXF_RETURN_ON_ERROR(run_job(&self, error));
            if (call->rows)
                txf_odbc_take_rows(db, call->rows, call->statement->place, arena);
        }
    }
    return TXF_OK;
}

/* How many of the calls can go as one array: each parameter must keep its type, and the widest value sets its room. */
static size_t count_alike(const txf_odbc *db, const txf_odbc_piece *piece, const txf_call *calls, size_t count) {
    argument *widest = txf_alloc(piece->markers.count * sizeof *widest);
    size_t most_bytes = TXF_MIN((size_t)MOST_ARRAY_BYTES, (size_t)db->largest_packet / 2);
    size_t rows = 0;
    for (; rows < TXF_MIN(count, (size_t)MOST_ROWS) && !calls[rows].rows; rows++) {
        bool alike = true;
        size_t width = 0;
        for (size_t i = 0; i < piece->markers.count; i++) {
            argument value = argument_of(db, &calls[rows], &piece->markers.items[i]);
            alike &= rows == 0 || value.decimals == widest[i].decimals;
            alike &= !value.bytes.data || !widest[i].bytes.data || value.type == widest[i].type;
            if (rows == 0 || (value.bytes.data && value.bytes.size >= widest[i].bytes.size))
                widest[i] = value;
            width += widest[i].bytes.size + sizeof(long);
        }
        if (!alike || (rows + 1) * width > most_bytes)
            break;
    }
    free(widest);
    return TXF_MAX(rows, 1U);
}

/* The driver does not say which row of an array failed, and may have stored the others. So that gives TXF_OK with
 * nothing stored, for the caller to go on row by row. */
static txf_status run_array(const job *self, bool *stored, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_odbc_exec(self->db, NULL, NULL, error, "SAVEPOINT txflow_array"));
    txf_status status = run_job(self, error);
    *stored = status == TXF_OK;
    if (status != TXF_FAILED && status != TXF_INVALID)
        return status;
    status = txf_odbc_exec(self->db, NULL, NULL, error, "ROLLBACK TO SAVEPOINT txflow_array");
    return status ? txf_error_reclass(error, TXF_OUTAGE) : TXF_OK;
}

txf_status txf_odbc_run_calls(txf_odbc *db, const txf_odbc_form *form, const txf_call *calls, size_t count,
                              txf_arena *arena, txf_error *error) {
    bool in_arrays = db->is_mariadb && db->begun && form->pieces.count == 1 && form->pieces.items->takes_arrays;
    for (size_t done = 0; done < count;) {
        size_t rows = in_arrays ? count_alike(db, form->pieces.items, calls + done, count - done) : 1;
        bool stored = true;
        txf_status status = rows > 1 ? run_array(&(job){db, form->pieces.items, calls + done, rows}, &stored, error)
                                     : run_call(db, form, calls + done, arena, error);
        if (status != TXF_OK) {
            error->culprit = calls[done].message;
            return status;
        }
        in_arrays &= stored;
        done += stored ? rows : 0;
    }
    return TXF_OK;
}
