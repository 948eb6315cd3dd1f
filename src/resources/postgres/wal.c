#include "resources/postgres/wal.h"

#define REPORT_EVERY TXF_SECOND
#define REPORT_PROGRESS_EVERY (100 * TXF_MILLISECOND)
#define LONGEST_SILENCE (60 * TXF_SECOND)
#define REVIEW_EVERY (500 * TXF_MILLISECOND)
#define CHUNK_PAUSE (20 * TXF_MILLISECOND)
#define MEGABYTE ((uint64_t)1 << 20)
#define SMALLEST_BACKLOG (16 * MEGABYTE)
#define SMALLEST_SHARED_BACKLOG (32 * MEGABYTE)
#define LARGEST_CHUNK (768 * MEGABYTE) /* The server stores a chunk's output before it sends any. */
#define SQLSTATE_UNDEFINED_OBJECT "42704"
enum { COPY_HEADER_SIZE = 19 };

static txf_time now(const txf_wal *wal) {
    return txf_now(wal->slot->spec.resource->host);
}

static txf_status report(txf_wal *wal, uint64_t done, txf_error *error) {
    char status[1 + 8 + 8 + 8 + 8 + 1] = {'r'}; /* Written, flushed, applied, time, and whether to reply. */
    txf_write_integer(status + 1, done, 8);
    txf_write_integer(status + 9, done, 8);
    status[sizeof status - 1] = (char)(now(wal) > wal->heard_at + 5 * REPORT_EVERY);
    wal->reported_lsn = done;
    wal->report_at = now(wal) + REPORT_EVERY;
    if (PQputCopyData(wal->pg->conn, status, sizeof status) != 1 || PQflush(wal->pg->conn) < 0)
        return txf_pg_lost(wal->pg, error);
    return TXF_OK;
}

void txf_wal_close(txf_wal *wal, uint64_t done) {
    txf_error ignored;
    if (wal->mode == TXF_WAL_STREAM && txf_pg_is_open(wal->pg))
        report(wal, done, &ignored);
    txf_pg_close(&wal->first);
    txf_pg_close(&wal->second);
    PQfreemem(wal->held);
    wal->held = NULL;
    wal->mode = TXF_WAL_CLOSED;
}

static txf_status open_stream(txf_wal *wal, uint64_t from, txf_error *error) {
    txf_slot *slot = wal->slot;
    wal->pg = &wal->first;
    TXF_RETURN_ON_ERROR(txf_slot_connect(slot, wal->pg, TXF_PG_REPLICATION, error));
    TXF_RETURN_ON_ERROR(txf_slot_identify(slot, wal->pg, error));
    /* No report is sent during a commit, which a shorter timeout might not outlast. */
    TXF_RETURN_ON_ERROR(txf_pg_exec(wal->pg, NULL, error, "SET wal_sender_timeout = '60s'"));
    TXF_RETURN_ON_ERROR(txf_pg_exec(wal->pg, NULL, error,
                                    "START_REPLICATION SLOT \"%s\" LOGICAL " TXF_LSN_FORMAT " (%s)", slot->name,
                                    TXF_LSN(from), txf_slot_plugin_options(slot, false)));
    wal->mode = TXF_WAL_STREAM;
    wal->heard_at = now(wal);
    wal->report_at = 0;
    return TXF_OK;
}

/* Only sends the request. The answer comes when the whole chunk has been decoded. */
static txf_status ask_for_chunk(const txf_wal *wal, txf_pg *pg, const char *before, const char *slot, uint64_t end,
                                txf_error *error) {
    const char *sql =
        txf_arena_printf(&wal->slot->leased->scratch,
                         "%sCOPY (SELECT data FROM pg_logical_slot_peek_binary_changes('%s', '" TXF_LSN_FORMAT
                         "', NULL, %s)) TO STDOUT (FORMAT binary)",
                         before, slot, TXF_LSN(end), txf_slot_plugin_options(wal->slot, true));
    return PQsendQuery(pg->conn, sql) ? txf_pg_flush(pg, error) : txf_pg_lost(pg, error);
}

static txf_status await_chunk(txf_wal *wal, txf_pg *pg, uint64_t end, txf_error *error) {
    wal->pg = pg;
    wal->chunk_end = end;
    wal->chunk_flowing = false;
    wal->mode = TXF_WAL_CHUNK;
    wal->stream_only_until = now(wal) + 60 * TXF_SECOND; /* Unless it comes: temp_file_limit may forbid it. */
    return txf_pg_finish(pg, NULL, error);
}

static const char *advance_command(const txf_wal *wal, const char *slot, uint64_t lsn) {
    return txf_arena_printf(&wal->slot->leased->scratch,
                            "SELECT pg_replication_slot_advance('%s', '" TXF_LSN_FORMAT "'); ", slot, TXF_LSN(lsn));
}

static txf_status decode_ahead(txf_wal *wal, uint64_t start, uint64_t end, txf_error *error) {
    txf_slot *slot = wal->slot;
    TXF_RETURN_ON_ERROR(txf_slot_connect(slot, &wal->second, TXF_PG_DECODING, error));
    TXF_RETURN_ON_ERROR(txf_pg_exec(&wal->second, NULL, error,
                                    "SELECT pg_copy_logical_replication_slot('%s', '%s', true)", slot->name,
                                    slot->copy_name));
    wal->second_end = end;
    return ask_for_chunk(wal, &wal->second, advance_command(wal, slot->copy_name, start), slot->copy_name, end, error);
}

static txf_status open_chunks(txf_wal *wal, const txf_slot_state *state, uint64_t read, uint64_t done,
                              txf_error *error) {
    txf_slot *slot = wal->slot;
    TXF_RETURN_ON_ERROR(txf_slot_connect(slot, &wal->first, TXF_PG_DECODING, error));
    if (done > state->confirmed_lsn)
        TXF_RETURN_ON_ERROR(txf_pg_exec(&wal->first, NULL, error, "%s", advance_command(wal, slot->name, done)));
    uint64_t backlog = state->flushed_lsn - read;
    uint64_t end = read + TXF_MIN(backlog, LARGEST_CHUNK);
    if (backlog >= SMALLEST_SHARED_BACKLOG && state->may_copy) {
        backlog = TXF_MIN(backlog, 2 * LARGEST_CHUNK);
        txf_error refusal;
        if (decode_ahead(wal, read + backlog / 2, read + backlog, &refusal) == TXF_OK)
            end = read + backlog / 2;
        else
            txf_pg_close(&wal->second);
    }
    TXF_RETURN_ON_ERROR(ask_for_chunk(wal, &wal->first, "", slot->name, end, error));
    return await_chunk(wal, &wal->first, end, error);
}

/* Each start decodes again from the slot's restart point, so a backlog must be large beside that to be worth one. */
static bool is_backlog(const txf_wal *wal, const txf_slot_state *state, uint64_t read) {
    uint64_t again = read > state->restart_lsn ? read - state->restart_lsn : 0;
    return now(wal) >= wal->stream_only_until && state->flushed_lsn > read + SMALLEST_BACKLOG + again / 2;
}

static txf_status review(txf_wal *wal, uint64_t read, uint64_t done, bool may_chunk, txf_error *error) {
    txf_slot_state state;
    TXF_RETURN_ON_ERROR(txf_slot_look(wal->slot, &state, error));
    if (state.confirmed_lsn > done) /* The server would start there without a word. The next claim refuses it. */
        return txf_fail(error, TXF_OUTAGE, "someone else has advanced replication slot \"%s\"", wal->slot->name);
    wal->review_at = now(wal) + REVIEW_EVERY;
    bool backlog = may_chunk && is_backlog(wal, &state, read);
    if (wal->mode == TXF_WAL_STREAM && !backlog)
        return TXF_OK;
    txf_wal_close(wal, done);
    TXF_RETURN_ON_ERROR(txf_slot_evict(wal->slot, error));
    return backlog ? open_chunks(wal, &state, read, done, error) : open_stream(wal, read, error);
}

/* The server reads the publication as it was when a row was written, and cannot send the row if there was none. */
static txf_status check_for_missing_publication(const txf_wal *wal, txf_status status, txf_error *error) {
    bool refused =
        status && strcmp(error->code, SQLSTATE_UNDEFINED_OBJECT) == 0 && strstr(error->message, "publication \"");
    if (!refused && !wal->first.skipped_publication && !wal->second.skipped_publication)
        return status;
    txf_error_set(error, TXF_STOP, "", "publication \"%s\" did not exist when the slot's next rows were written",
                  wal->slot->publication);
    return txf_error_hint(error, "The server cannot send them. " TXF_START_OVER);
}

txf_status txf_wal_tend(txf_wal *wal, uint64_t read, uint64_t done, bool may_switch, txf_error *error) {
    if (wal->mode == TXF_WAL_CLOSED || (wal->mode == TXF_WAL_STREAM && may_switch && now(wal) >= wal->review_at))
        TXF_RETURN_ON_ERROR(check_for_missing_publication(wal, review(wal, read, done, may_switch, error), error));
    if (wal->mode != TXF_WAL_STREAM)
        return TXF_OK;
    txf_time due = wal->report_at - (done == wal->reported_lsn ? 0 : REPORT_EVERY - REPORT_PROGRESS_EVERY);
    return now(wal) >= due ? report(wal, done, error) : TXF_OK;
}

static bool read_stream_frame(txf_wal *wal, txf_reader *frame, txf_wal_event *out) {
    uint64_t kind = txf_read_integer(frame, 1);
    if (kind == 'w') {
        txf_read_bytes(frame, 8 + 8 + 8);
        out->message = frame->rest;
    } else if (kind == 'k') {
        out->passed = txf_read_integer(frame, 8);
        txf_read_bytes(frame, 8);
        if (txf_read_integer(frame, 1))
            wal->report_at = 0;
    }
    return !frame->overrun;
}

static bool read_chunk_frame(txf_wal *wal, txf_reader *frame, txf_wal_event *out) {
    if (!wal->chunk_flowing)
        txf_read_bytes(frame, COPY_HEADER_SIZE);
    wal->chunk_flowing = true;
    wal->stream_only_until = 0;
    if (txf_read_integer(frame, 2) == 1) /* Otherwise it is the trailer. */
        out->message = txf_read_bytes(frame, txf_read_integer(frame, 4));
    return !frame->overrun;
}

static txf_status finish(txf_wal *wal, txf_wal_event *out, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_pg_finish(wal->pg, NULL, error));
    if (wal->mode == TXF_WAL_STREAM)
        return txf_fail(error, TXF_OUTAGE, "database \"%s\" ended the replication stream", wal->pg->resource->name);
    out->passed = wal->chunk_end;
    if (wal->pg == &wal->first && wal->second.conn) {
        txf_pg_close(&wal->first);
        return await_chunk(wal, &wal->second, wal->second_end, error);
    }
    txf_wal_close(wal, 0);
    return TXF_OK;
}

static txf_status receive(txf_wal *wal, int *size, txf_time wait, txf_error *error) {
    *size = PQgetCopyData(wal->pg->conn, &wal->held, true);
    if (*size)
        return TXF_OK;
    /* In a chunk, more is sure to come. */
    txf_time deadline = now(wal) + (wal->mode == TXF_WAL_CHUNK ? TXF_MAX(wait, CHUNK_PAUSE) : wait);
    for (txf_time left = 0; !*size && left >= 0; left = deadline - now(wal) - 1) {
        TXF_RETURN_ON_ERROR(txf_pg_poll(wal->pg, left, error));
        *size = PQgetCopyData(wal->pg->conn, &wal->held, true);
    }
    if (*size)
        wal->heard_at = now(wal);
    else if (wal->mode == TXF_WAL_STREAM && now(wal) > wal->heard_at + LONGEST_SILENCE)
        return txf_fail(error, TXF_OUTAGE, "the replication stream of database \"%s\" is silent",
                        wal->pg->resource->name);
    return TXF_OK;
}

txf_status txf_wal_next(txf_wal *wal, txf_wal_event *out, txf_time wait, txf_error *error) {
    *out = (txf_wal_event){0};
    while (wal->mode != TXF_WAL_CLOSED && !out->message.data && !out->passed) {
        PQfreemem(wal->held);
        wal->held = NULL;
        int size = 0;
        TXF_RETURN_ON_ERROR(check_for_missing_publication(wal, receive(wal, &size, wait, error), error));
        if (size == -1)
            return check_for_missing_publication(wal, finish(wal, out, error), error);
        if (size <= 0)
            return size == 0 ? TXF_OK : txf_pg_lost(wal->pg, error);
        txf_reader frame = {.rest = {wal->held, (size_t)size}};
        if (!(wal->mode == TXF_WAL_STREAM ? read_stream_frame : read_chunk_frame)(wal, &frame, out))
            return txf_fail(error, TXF_OUTAGE, "database \"%s\" sent a malformed frame", wal->pg->resource->name);
    }
    return TXF_OK;
}
