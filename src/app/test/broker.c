/* The stand-in for brokers and output files, and for inputs that would read outside the sandbox. A topic has one
 * partition, and a commit adds its records and its checkpoints together. */
#include "app/test/trial.h"

#include <inttypes.h>

#include "base/text.h"

typedef struct txf_saved_checkpoint {
    struct txf_saved_checkpoint *next;
    const char *flow, *source;
    txf_checkpoint checkpoint;
} saved_checkpoint;

txf_happening *txf_trial_add(txf_trial *trial, txf_happenings *events, const char *resource, const txf_record *record) {
    txf_arena *arena = &trial->arena;
    txf_happening *event = txf_arena_take(arena, sizeof *event);
    *event = (txf_happening){.resource = txf_arena_text(arena, txf_bytes_of(resource)),
                             .record = {.topic = txf_arena_copy(arena, record->topic),
                                        .key = txf_arena_copy(arena, record->key),
                                        .value = txf_arena_copy(arena, record->value),
                                        .headers = txf_headers_copy(record->headers, arena),
                                        .timestamp = record->timestamp ? record->timestamp : txf_wall_milliseconds(),
                                        .partition = record->partition}};
    TXF_CHECK(!arena->used); /* It has not left the shared memory. */
    *(events->first ? &events->last->next : &events->first) = event;
    events->count++;
    return events->last = event;
}

static txf_checkpoint *checkpoint_of(txf_trial *trial, const char *flow, const char *source) {
    saved_checkpoint **link = &trial->checkpoints;
    while (*link && (strcmp((*link)->flow, flow) != 0 || strcmp((*link)->source, source) != 0))
        link = &(*link)->next;
    if (!*link) {
        saved_checkpoint added = {.flow = txf_arena_text(&trial->arena, txf_bytes_of(flow)),
                                  .source = txf_arena_text(&trial->arena, txf_bytes_of(source))};
        *link = txf_arena_clone(&trial->arena, &added, sizeof added);
    }
    return &(*link)->checkpoint;
}

static void publish(const txf_resource *resource, const txf_records *records) {
    txf_trial *trial = txf_stage_of(resource->host)->trial;
    for (size_t i = 0; i < records->count; i++)
        txf_trial_add(trial, &trial->messages, resource->name, &records->items[i]);
}

txf_status txf_stand_in_deliver(txf_resource *resource, txf_db *, const char *flow, txf_position row,
                                const txf_records *records, txf_error *) {
    txf_checkpoint *last = checkpoint_of(txf_stage_of(resource->host)->trial, flow, resource->name);
    if (row.major > last->position.major) {
        publish(resource, records);
        last->position = row;
    }
    return TXF_OK;
}

typedef struct session {
    txf_session base;
    txf_resource *resource;
    const char *flow;
} session;

static txf_checkpoint *checkpoint_of_lane(const session *self, const txf_lane *lane) {
    return checkpoint_of(txf_stage_of(self->resource->host)->trial, self->flow, lane->source);
}

static txf_status admit(txf_session *base, const txf_record *record, txf_error *error) {
    const txf_resource *resource = ((session *)base)->resource;
    bool takes_any_name = resource->type->deliver;
    return takes_any_name ? TXF_OK : txf_validate_topic(record->topic, error);
}

static txf_status claim(txf_session *base, txf_input *input, txf_error *) {
    for (size_t i = 0; input && i < input->lane_count; i++)
        input->lanes[i].committed = *checkpoint_of_lane((session *)base, &input->lanes[i]);
    return TXF_OK;
}

static txf_status commit(txf_session *base, txf_txn *txn, txf_error *) {
    const session *self = (session *)base;
    publish(self->resource, &txn->staged[0]);
    for (size_t i = 0; i < txn->moves.count; i++)
        *checkpoint_of_lane(self, txn->moves.items[i].lane) = txn->moves.items[i].to;
    return TXF_OK;
}

static void close_session(txf_session *base) {
    free(base);
}

txf_session *txf_stand_in_session(txf_resource *resource, const txf_plan *plan) {
    static const txf_session_ops ops = {
        .prepare = txf_session_agree,
        .shrink = txf_session_do_nothing,
        .close = close_session,
        .admit = admit,
        .vouch = txf_session_agree,
        .claim = claim,
        .commit = commit,
        .rollback = txf_session_do_nothing,
    };
    session *self = txf_alloc(sizeof *self);
    *self = (session){{.ops = &ops, .identity = TXF_MARKER_DECIDER}, resource, plan->flow};
    return &self->base;
}

typedef struct reader {
    txf_input base;
    txf_lane lane;
    const txf_trial *trial;
    const txf_input_spec *spec;
    const char *flow;
} reader;

static bool is_for(const reader *self, const txf_happening *event) {
    if (event->given && event->given->flow)
        return !self->base.partitioned && strcmp(event->given->flow, self->flow) == 0;
    return self->base.partitioned && strcmp(event->resource, self->spec->resource->name) == 0 &&
           txf_bytes_is(event->record.topic, self->spec->name);
}

static txf_status take(txf_input *input, txf_batch *batch, txf_time, txf_error *) {
    reader *self = (reader *)input;
    uint64_t offset = 0;
    for (txf_happening *event = self->trial->messages.first; event && self->lane.running && !txf_batch_is_full(batch);
         event = event->next) {
        if (!is_for(self, event) || ++offset <= self->lane.committed.position.major)
            continue;
        *TXF_APPEND(batch->messages) =
            (txf_message){event->record.key, event->record.value, {offset}, &self->lane, event};
        batch->bytes += event->record.value.size;
    }
    return TXF_OK;
}

static txf_status reached_goal(txf_input *input, bool *reached, txf_error *) {
    const reader *self = (reader *)input;
    uint64_t end = 0;
    for (const txf_happening *event = self->trial->messages.first; event; event = event->next)
        end += is_for(self, event);
    *reached = self->lane.committed.position.major >= end;
    return TXF_OK;
}

static txf_headers headers(const txf_input *, const txf_message *message, txf_arena *) {
    return ((const txf_happening *)message->native)->record.headers;
}

static txf_value meta(const txf_input *input, const txf_message *message, txf_bytes name, txf_arena *arena) {
    const reader *self = (const reader *)input;
    const txf_happening *event = message->native;
    int64_t offset = (int64_t)message->after.major - 1;
    if (event->given && event->given->meta.data) {
        txf_json given = txf_json_open((txf_value){TXF_OBJECT, event->given->meta}, arena);
        txf_value value = txf_json_get(&given, &(txf_selector){name}, 1, arena);
        if (value.kind != TXF_MISSING)
            return value;
    }
    if (txf_bytes_is(name, "id"))
        return txf_string_value(txf_bytes_of(txf_arena_printf(arena, "%s/0/%" PRId64, self->spec->name, offset)));
    if (input->partitioned && txf_bytes_is(name, "topic"))
        return txf_string_value(event->record.topic);
    if (!input->partitioned || !txf_is_one_of(name, "partition offset timestamp"))
        return TXF_MISSING_VALUE;
    int64_t number = name.data[0] == 'p' ? 0 : name.data[0] == 'o' ? offset : event->record.timestamp;
    return (txf_value){TXF_NUMBER, txf_arena_integer(arena, number)};
}

static void close_input(txf_input *input) {
    free(input);
}

txf_input *txf_stand_in_input(const txf_flow *flow, const txf_input_spec *spec) {
    static const txf_input_ops ops = {
        .take = take,
        .release = txf_input_release_nothing,
        .recall = txf_input_recall_nothing,
        .mark = txf_input_agree,
        .verify = txf_input_agree,
        .steer = txf_input_steer_nothing,
        .set_goal = txf_input_agree,
        .reached_goal = reached_goal,
        .headers = headers,
        .meta = meta,
        .close = close_input,
    };
    txf_stage *stage = txf_stage_of(spec->resource->host);
    reader *self = txf_alloc(sizeof *self);
    *self = (reader){
        .base = {.ops = &ops,
                 .lanes = &self->lane,
                 .lane_count = 1,
                 .open = true,
                 .unmarked = true,
                 .partitioned = spec->resource->type->role == TXF_BROKER,
                 .starts_empty = strcmp(spec->type->key, "timer") == 0},
        .lane.source = txf_arena_printf(&stage->file.arena, "%s/%s", spec->resource->name, spec->name),
        .trial = stage->trial,
        .spec = spec,
        .flow = flow->name,
    };
    return &self->base;
}
