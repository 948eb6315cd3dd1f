#include "store/poll/state.h"

#include <inttypes.h>

#define WAY_OUT "See \"When a poll stops\" in docs/outbox.md."

static const txf_statement read_state = {
    "SELECT id, flow, epoch, first_row, token, cleaned, sweeps, bookmark FROM txflow_poll WHERE source = $1", "t"};
enum { ID, FLOW, EPOCH, FIRST_ROW, TOKEN, CLEANED, SWEEPS, BOOKMARK };

/* Each mark has a reader of its own. */
static txf_bytes name_source(const txf_poll_table *table, txf_arena *arena) {
    bool marks = table->mark != TXF_NO_COLUMN;
    return txf_bytes_of(txf_arena_printf(arena, "poll/%s%s%s", txf_table_fact(table, TXF_TABLE_SQL), marks ? "/" : "",
                                         marks ? txf_column_fact(table, table->mark, TXF_COLUMN_NAME) : ""));
}

txf_status txf_poll_state_open(txf_poll_state *state, const txf_poll_table *table, txf_trip *trip, txf_error *error) {
    static const txf_statement retire = {
        "DELETE FROM txflow_poll WHERE source = $1 AND flow <> $2 AND bookmark LIKE '% clean=1'", "tt"};
    static const txf_statement create = {"INSERT INTO txflow_poll (source, flow, id) VALUES ($1, $2, $3)", "ttt"};
    const txf_input_spec *spec = table->spec;
    txf_uuid(spec->resource->host, state->id);
    txf_bytes arguments[] = {name_source(table, trip->arena), txf_bytes_of(spec->flow), txf_bytes_of(state->id)};
    free(state->source);
    state->source = txf_copy_text(arguments[0]);
    txf_trip_add(trip, &retire, arguments);
    const txf_rows *rows = txf_trip_add(trip, &read_state, arguments);
    TXF_RETURN_ON_ERROR(txf_trip_run(trip, error));
    if (rows->count == 0) {
        txf_trip_add(trip, &create, arguments);
        return txf_trip_run(trip, error);
    }
    snprintf(state->id, sizeof state->id, "%s", txf_cell(rows, 0, ID).data);
    if (txf_bytes_is(txf_cell(rows, 0, FLOW), spec->flow))
        return TXF_OK;
    txf_error_set(error, TXF_BLOCKED, "", "flow \"%s\" polls table \"%s\", and has not stopped cleanly",
                  txf_cell(rows, 0, FLOW).data, spec->name);
    return txf_error_hint(error, "Stop it with SIGTERM. If this is the same flow, give it that name as its id.");
}

txf_status txf_poll_state_claim(txf_poll_state *state, txf_bookmark *bookmark, txf_trip *trip, txf_error *error) {
    static const txf_statement fence = {"UPDATE txflow_poll SET epoch = epoch + 1 WHERE source = $1 AND id = $2", "tt"};
    static const txf_statement read_ids = {"SELECT ids FROM txflow_poll WHERE source = $1", "t",
                                           .binary_results = true};
    txf_bytes arguments[] = {txf_bytes_of(state->source), txf_bytes_of(state->id)};
    txf_trip_add(trip, &trip->db->dialect->begin, NULL);
    const txf_rows *fenced = txf_trip_add(trip, &fence, arguments);
    const txf_rows *rows = txf_trip_add(trip, &read_state, arguments);
    const txf_rows *ids = txf_trip_add(trip, &read_ids, arguments);
    txf_trip_add(trip, &trip->db->dialect->commit, NULL);
    TXF_RETURN_ON_ERROR(txf_trip_run(trip, error));
    if (fenced->affected != 1) {
        state->id[0] = '\0';
        return txf_fail(error, TXF_OUTAGE, "the row for %s has left txflow_poll", state->source);
    }
    txf_round *round = &state->round;
    txf_round_free(round);
    txf_buffer_add(&round->stored, txf_cell(ids, 0, 0));
    if (!txf_round_load(round)) {
        txf_error_set(error, TXF_STOP, "", "cannot read the ids that txflow_poll has for %s", state->source);
        return txf_error_hint(error, "A newer txflow may have written them. Run that version.");
    }
    round->first = (uint64_t)txf_cell_integer(rows, 0, FIRST_ROW);
    round->token = (uint64_t)txf_cell_integer(rows, 0, TOKEN);
    state->epoch = txf_cell_integer(rows, 0, EPOCH);
    state->cleaned = (uint64_t)txf_cell_integer(rows, 0, CLEANED);
    state->sweeps = txf_cell_integer(rows, 0, SWEEPS);
    *bookmark = (txf_bookmark){.checkpoint.known = true};
    memcpy(bookmark->checkpoint.origin, state->id, sizeof state->id);
    return txf_bookmark_parse(bookmark, txf_cell(rows, 0, BOOKMARK), error);
}

txf_status txf_poll_state_verify(const txf_poll_state *state, const txf_checkpoint *at, txf_error *error) {
    const txf_round *round = &state->round;
    uint64_t done = at->position.major;
    if (strcmp(at->origin, state->id) != 0 || done > txf_round_end(round) || state->cleaned < round->first ||
        (done > round->first && at->position.minor != round->token)) {
        txf_error_set(error, TXF_STOP, "", "%s: the flow has handled rows that txflow_poll has no note of",
                      state->source);
        return txf_error_hint(error, "The database has lost data, as after a restore. " WAY_OUT);
    }
    if (done < state->cleaned) {
        txf_error_set(error, TXF_STOP, "",
                      "%s: %" PRIu64 " rows have been cleaned up, but the flow's position has only %" PRIu64,
                      state->source, state->cleaned, done);
        return txf_error_hint(error, "The server that keeps the position has lost data. " WAY_OUT);
    }
    return TXF_OK;
}

#define IF_OURS " WHERE source = $1 AND id = $2 AND epoch = $3"

/* Fills the first three arguments. */
static txf_status note(const txf_poll_state *state, const txf_statement *statement, txf_bytes *arguments,
                       txf_trip *trip, txf_error *error) {
    arguments[0] = txf_bytes_of(state->source);
    arguments[1] = txf_bytes_of(state->id);
    arguments[2] = txf_arena_integer(trip->arena, state->epoch);
    const txf_rows *rows = txf_trip_add(trip, statement, arguments);
    TXF_RETURN_ON_ERROR(txf_trip_run(trip, error));
    return rows->affected == 1 ? TXF_OK : txf_fail(error, TXF_OUTAGE, "another instance has claimed %s", state->source);
}

txf_status txf_poll_note_round(const txf_poll_state *state, txf_trip *trip, txf_error *error) {
    static const txf_statement write = {
        "UPDATE txflow_poll SET first_row = $4, token = $5, sweeps = $6, ids = $7" IF_OURS, "ttttttb"};
    txf_bytes arguments[] = {[3] = txf_arena_integer(trip->arena, (int64_t)state->round.first),
                             txf_arena_integer(trip->arena, (int64_t)state->round.token),
                             txf_arena_integer(trip->arena, state->sweeps),
                             txf_buffer_bytes(&state->round.stored)};
    return note(state, &write, arguments, trip, error);
}

txf_status txf_poll_note_cleaned(const txf_poll_state *state, uint64_t cleaned, txf_trip *trip, txf_error *error) {
    static const txf_statement write = {"UPDATE txflow_poll SET cleaned = $4" IF_OURS, "tttt"};
    return note(state, &write, (txf_bytes[]){[3] = txf_arena_integer(trip->arena, (int64_t)cleaned)}, trip, error);
}

txf_status txf_poll_note_bookmark(const txf_poll_state *state, const txf_bookmark *bookmark, txf_trip *trip,
                                  txf_error *error) {
    static const txf_statement write = {"UPDATE txflow_poll SET bookmark = $4" IF_OURS, "tttt"};
    char text[TXF_BOOKMARK_SIZE];
    txf_bookmark_format(bookmark, text);
    return note(state, &write, (txf_bytes[]){[3] = txf_bytes_of(text)}, trip, error);
}

txf_status txf_poll_read_sweeps(const txf_poll_table *table, int64_t *out, txf_trip *trip, txf_error *error) {
    const txf_rows *rows = txf_trip_add(trip, &read_state, (txf_bytes[]){name_source(table, trip->arena)});
    TXF_RETURN_ON_ERROR(txf_trip_run(trip, error));
    *out = rows->count ? txf_cell_integer(rows, 0, SWEEPS) : 0;
    return TXF_OK;
}

void txf_poll_state_free(txf_poll_state *state) {
    txf_round_free(&state->round);
    free(state->source);
}
