/* A member of the consumer group. The generation moves on the moment that a member joins, leaves or times out, and the
 * others learn of it only when they next read. That is harsher than a real group, which waits for the living. */
#include "fake_broker.h"

#include "world.h"

#define SESSION_TIMEOUT (6 * TXF_SECOND)

typedef struct fake_consumer {
    txf_input base;
    txf_resource *resource;
    sim_world *world;
    fake_group *group;
    bool decides;
    uint64_t id;
    uint64_t assigned_in; /* The group's generation. */
} fake_consumer;

bool fake_consumer_is_current(const txf_input *consumer) {
    const fake_consumer *self = (const fake_consumer *)consumer;
    return self->assigned_in == self->group->generation || self->world->missing_fence == FENCE_GENERATION;
}

/* The place of a member, or with id 0 a free one. FAKE_MOST_MEMBERS if there is none. */
static size_t place_of(const fake_group *group, uint64_t id) {
    size_t place = 0;
    while (place < FAKE_MOST_MEMBERS && group->member_ids[place] != id)
        place++;
    return place;
}

static void set_member(fake_group *group, size_t place, uint64_t id) {
    TXF_CHECK(place < FAKE_MOST_MEMBERS);
    group->member_ids[place] = id;
    group->generation++;
}

static void heartbeat(fake_consumer *self) {
    fake_group *group = self->group;
    if (place_of(group, self->id) == FAKE_MOST_MEMBERS)
        set_member(group, place_of(group, 0), self->id);
    for (size_t i = 0; i < FAKE_MOST_MEMBERS; i++) {
        if (group->member_ids[i] == self->id)
            group->heard_at[i] = self->world->now;
        else if (group->member_ids[i] && group->heard_at[i] + SESSION_TIMEOUT < self->world->now)
            set_member(group, i, 0);
    }
}

static void rebuild_lanes(fake_consumer *self) {
    static const char *const sources[FAKE_LANES] = {"in/0", "in/1"};
    size_t members = 1;
    size_t rank = 0;
    for (size_t i = 0; i < FAKE_MOST_MEMBERS; i++) {
        uint64_t id = self->group->member_ids[i];
        members += id && id != self->id;
        rank += id && id < self->id;
    }
    txf_input *input = &self->base;
    free(input->lanes);
    input->lanes = txf_alloc(FAKE_LANES * sizeof *input->lanes);
    input->lane_count = 0;
    for (size_t number = rank; number < FAKE_LANES; number += members)
        input->lanes[input->lane_count++] = (txf_lane){.source = sources[number], .number = (int32_t)number};
    input->generation++;
    self->assigned_in = self->group->generation;
}

/* Unless they decide, the offsets trail the database's positions. */
static void follow(fake_consumer *self) {
    for (size_t i = 0; i < self->base.lane_count && !self->decides && fake_consumer_is_current(&self->base); i++) {
        txf_lane *lane = &self->base.lanes[i];
        if (lane->running && lane->bookmark.checkpoint.position.major != lane->committed.position.major) {
            lane->bookmark.checkpoint = lane->committed;
            txf_bookmark_format(&lane->bookmark, self->group->offsets[lane->number]);
        }
    }
}

static txf_status take(txf_input *input, txf_batch *batch, txf_time, txf_error *error) {
    fake_consumer *self = (fake_consumer *)input;
    sim_fate fate = sim_call(self->resource, "fetch");
    if (sim_takes_effect(fate)) {
        heartbeat(self);
        follow(self);
    }
    if (fate != FATE_ANSWERED)
        return txf_fail(error, TXF_OUTAGE, "could not fetch");
    input->open = true;
    if (self->assigned_in != self->group->generation)
        rebuild_lanes(self);
    else
        fake_input_fill(self->world->input, input, batch);
    return TXF_OK;
}

static txf_status read_offset(const fake_consumer *self, int32_t number, txf_bookmark *out, txf_error *error) {
    *out = (txf_bookmark){.checkpoint = {.known = true, .origin = "topic-id"}};
    return txf_bookmark_parse(out, txf_bytes_of(self->group->offsets[number]), error);
}

static txf_status recall(txf_input *input, txf_error *error) {
    fake_consumer *self = (fake_consumer *)input;
    TXF_RETURN_ON_ERROR(sim_ask(self->resource, "read the offsets", error));
    for (size_t i = 0; i < input->lane_count; i++)
        TXF_RETURN_ON_ERROR(read_offset(self, input->lanes[i].number, &input->lanes[i].bookmark, error));
    return TXF_OK;
}

static txf_status mark(txf_input *input, txf_error *error) {
    fake_consumer *self = (fake_consumer *)input;
    sim_fate fate = sim_call(self->resource, "store the offsets");
    bool current = fake_consumer_is_current(input);
    for (size_t i = 0; i < input->lane_count && current && sim_takes_effect(fate); i++)
        txf_bookmark_format(&input->lanes[i].bookmark, self->group->offsets[input->lanes[i].number]);
    return current && fate == FATE_ANSWERED ? TXF_OK : txf_fail(error, TXF_OUTAGE, "could not store the offsets");
}

static txf_status verify(txf_input *input, txf_error *error) {
    fake_consumer *self = (fake_consumer *)input;
    TXF_RETURN_ON_ERROR(sim_ask(self->resource, "list the offsets", error));
    for (size_t i = 0; i < input->lane_count; i++) {
        const txf_lane *lane = &input->lanes[i];
        if (strcmp(lane->committed.origin, "topic-id") != 0 ||
            lane->committed.position.major > self->world->input->lengths[lane->number])
            return txf_fail(error, TXF_STOP, "the position is not in %s", lane->source);
    }
    return TXF_OK;
}

static void steer(txf_input *, txf_lane *) {
}

static txf_status reached_goal(txf_input *input, bool *reached, txf_error *error) {
    const fake_consumer *self = (fake_consumer *)input;
    *reached = true;
    for (int32_t number = 0; number < FAKE_LANES; number++) {
        txf_bookmark bookmark;
        TXF_RETURN_ON_ERROR(read_offset(self, number, &bookmark, error));
        *reached &= bookmark.checkpoint.position.major >= self->world->input->lengths[number];
    }
    return TXF_OK;
}

static void close_input(txf_input *input) {
    fake_consumer *self = (fake_consumer *)input;
    if (sim_takes_effect(sim_call(self->resource, "leave the group")) &&
        place_of(self->group, self->id) < FAKE_MOST_MEMBERS)
        set_member(self->group, place_of(self->group, self->id), 0);
    free(input->lanes);
    free(self);
}

static txf_input *open_input(const txf_input_spec *spec) {
    static const txf_input_ops ops = {
        .take = take,
        .release = fake_input_release,
        .recall = recall,
        .mark = mark,
        .verify = verify,
        .steer = steer,
        .set_goal = fake_input_set_goal,
        .reached_goal = reached_goal,
        .headers = fake_input_headers,
        .meta = fake_input_meta,
        .close = close_input,
    };
    sim_world *world = sim_process_of(spec->resource)->world;
    txf_host *host = spec->resource->host;
    fake_consumer *self = txf_alloc(sizeof *self);
    *self = (fake_consumer){.base = {.ops = &ops, .partitioned = true, .horizon_interval = TXF_SECOND},
                            .resource = spec->resource,
                            .world = world,
                            .group = &world->broker.group,
                            .decides = spec->decides,
                            .id = host->random(host) | 1};
    return &self->base;
}

const txf_input_type fake_consumer_type = {.key = "receive", .open = open_input};
