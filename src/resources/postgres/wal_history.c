#include "resources/postgres/wal_history.h"

#include <inttypes.h>

typedef struct origin {
    uint64_t system_id;
    uint32_t timeline;
    txf_witness witness;
} origin;

void txf_history_origin(const txf_slot *slot, txf_witness witness, char out[TXF_IDENTITY_SIZE]) {
    snprintf(out, TXF_IDENTITY_SIZE, "%" PRIx64 "/%" PRIx32 "/%" PRIx64 "/%" PRIx16, slot->system_id, slot->timeline,
             witness.lsn, witness.stamp);
}

/* Reads a number, and steps over the character after it. */
static uint64_t read_number(const char **at, int base) {
    char *end = NULL;
    uint64_t number = strtoull(*at, &end, base);
    *at = end + (*end != '\0');
    return number;
}

static origin parse_origin(const char *text) {
    origin parsed;
    parsed.system_id = read_number(&text, 16);
    parsed.timeline = (uint32_t)read_number(&text, 16);
    parsed.witness.lsn = read_number(&text, 16);
    parsed.witness.stamp = (uint16_t)read_number(&text, 16);
    return parsed;
}

txf_status txf_history_check_system(const txf_slot *slot, const char *text, txf_error *error) {
    if (parse_origin(text).system_id == slot->system_id)
        return TXF_OK;
    txf_error_set(error, TXF_STOP, "", "the database has been restored into another server since this flow read it");
    return txf_error_hint(error, "The flow's position means nothing there. " TXF_START_OVER);
}

/* Each line of a history names an ancestor, and the LSN at which it was left. Gives 0 if this is no ancestor. */
static uint64_t find_fork(const char *history, uint32_t timeline) {
    for (const char *line = history; *line; line += strcspn(line, "\n")) {
        line += strspn(line, "\n");
        if (*line >= '1' && *line <= '9' && read_number(&line, 10) == timeline) {
            uint64_t high = read_number(&line, 16);
            return high << 32 | read_number(&line, 16);
        }
    }
    return 0;
}

static txf_status ask_for_fork(txf_slot *slot, uint32_t timeline, uint64_t *fork, txf_error *error) {
    txf_pg replication;
    PGresult *history = NULL;
    TXF_RETURN_ON_ERROR(txf_slot_connect(slot, &replication, TXF_PG_REPLICATION, error));
    txf_status status = txf_slot_identify(slot, &replication, error);
    if (status == TXF_OK)
        status = txf_pg_exec(&replication, &history, error, "TIMELINE_HISTORY %" PRIu32, slot->timeline);
    if (status == TXF_OK)
        *fork = find_fork(PQgetvalue(history, 0, 1), timeline);
    PQclear(history);
    txf_pg_close(&replication);
    return status;
}

static txf_status cross_timelines(txf_slot *slot, origin old, txf_checkpoint *checkpoint, txf_error *error) {
    uint64_t fork = 0;
    txf_slot_state state;
    if (old.timeline < slot->timeline)
        TXF_RETURN_ON_ERROR(ask_for_fork(slot, old.timeline, &fork, error));
    TXF_RETURN_ON_ERROR(txf_slot_look(slot, &state, error));
    if (old.witness.lsn >= fork) {
        txf_error_set(error, TXF_STOP, "",
                      "the database has failed over or been restored, and has lost events that this flow has handled: "
                      "its timeline %" PRIu32 " lacks the commit at " TXF_LSN_FORMAT " of timeline %" PRIu32,
                      slot->timeline, TXF_LSN(old.witness.lsn), old.timeline);
        return txf_error_hint(error, "Reconcile the output with the database. " TXF_START_OVER);
    }
    if (!state.exists) {
        txf_error_set(error, TXF_STOP, "",
                      "replication slot \"%s\" is lost: the database has failed over or been restored without it",
                      slot->name);
        return txf_error_hint(error, "Only a slot that is synchronized to the standby carries on. " TXF_START_OVER);
    }
    if (checkpoint->position.major > fork) /* What lay beyond had no event. */
        checkpoint->position = (txf_position){fork, 0};
    txf_history_origin(slot, old.witness, checkpoint->origin);
    return TXF_OK;
}

txf_status txf_history_follow(txf_slot *slot, txf_checkpoint *checkpoint, txf_error *error) {
    origin old = parse_origin(checkpoint->origin);
    TXF_RETURN_ON_ERROR(txf_history_check_system(slot, checkpoint->origin, error));
    if (!old.witness.lsn && old.witness.stamp != (uint16_t)slot->start.major) {
        txf_error_set(error, TXF_STOP, "", "this flow's position belongs to an earlier replication slot \"%s\"",
                      slot->name);
        return txf_error_hint(error, TXF_START_OVER);
    }
    return old.timeline == slot->timeline ? TXF_OK : cross_timelines(slot, old, checkpoint, error);
}

txf_replay txf_replay_between(txf_position from, const txf_checkpoint *to) {
    txf_witness witness = parse_origin(to->origin).witness;
    return (txf_replay){.active = txf_position_compare(from, to->position) < 0,
                        .awaits_witness = witness.lsn >= from.major,
                        .end = to->position,
                        .witness = witness};
}

static txf_status refuse_history(const txf_replay *replay, txf_error *error) {
    txf_error_set(error, TXF_STOP, "",
                  "the database has been restored: its WAL up to " TXF_LSN_FORMAT " is not what this flow has read",
                  TXF_LSN(replay->end.major));
    return txf_error_hint(error, "Going on would skip events. Reconcile the output with the database. " TXF_START_OVER);
}

void txf_replay_see_transaction(txf_replay *replay, txf_witness transaction) {
    replay->awaits_witness &= transaction.lsn != replay->witness.lsn || transaction.stamp != replay->witness.stamp;
}

txf_status txf_replay_see_event(const txf_replay *replay, txf_position position, txf_error *error) {
    return position.major > replay->witness.lsn ? refuse_history(replay, error) : TXF_OK;
}

txf_status txf_replay_reach(txf_replay *replay, txf_position position, txf_error *error) {
    if (txf_position_compare(position, replay->end) < 0)
        return TXF_OK;
    if (replay->awaits_witness)
        return refuse_history(replay, error);
    replay->active = false;
    return TXF_OK;
}
