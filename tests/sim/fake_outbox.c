#include "fake_outbox.h"

#include "fake_db.h"
#include "store/lease.h"
#include "world.h"

static sim_world *world_of(const txf_leased_input *self) {
    return sim_process_of(self->resource)->world;
}

static txf_status tend(txf_input *input, txf_error *error) {
    return txf_lease_keep((txf_leased_input *)input, error);
}

static txf_status read_slot(txf_leased_input *self, txf_batch *batch, txf_error *error) {
    sim_world *world = world_of(self);
    sim_fate fate = sim_call(self->resource, "read the slot");
    if (sim_takes_effect(fate))
        world->slot.confirmed = TXF_MAX(world->slot.confirmed, self->lane.committed.position.major);
    if (fate != FATE_ANSWERED)
        return txf_fail(error, TXF_OUTAGE, "could not read the slot");
    /* As a real slot does, it starts no earlier than what has been confirmed, and does not say so. */
    self->lane.horizon.major = TXF_MAX(self->lane.horizon.major, world->slot.confirmed);
    fake_input_fill(world->input, &self->base, batch);
    return TXF_OK;
}

static txf_status take(txf_input *input, txf_batch *batch, txf_time, txf_error *error) {
    txf_leased_input *self = (txf_leased_input *)input;
    TXF_RETURN_ON_ERROR(txf_lease_keep(self, error));
    if (self->held && input->lane_count == 0)
        txf_lease_offer_lane(self, "slot", "slot-identity");
    input->open = true;
    return self->lane.running ? read_slot(self, batch, error) : TXF_OK;
}

static txf_status recall(txf_input *input, txf_error *error) {
    txf_leased_input *self = (txf_leased_input *)input;
    txf_rows rows;
    txf_bytes flow = txf_bytes_of(self->flow);
    TXF_RETURN_ON_ERROR(txf_lease_query(self, &fake_read_bookmark, &flow, &rows, error));
    self->lane.bookmark = (txf_bookmark){.checkpoint = {.known = true, .origin = "timeline"}};
    return txf_bookmark_parse(&self->lane.bookmark, txf_cell(&rows, 0, 0), error);
}

static txf_status mark(txf_input *input, txf_error *error) {
    txf_leased_input *self = (txf_leased_input *)input;
    char text[TXF_BOOKMARK_SIZE];
    txf_bookmark_format(&self->lane.bookmark, text);
    txf_rows rows;
    txf_bytes arguments[] = {txf_bytes_of(self->flow), txf_bytes_of(text), txf_bytes_of(self->name),
                             txf_bytes_of(self->owner)};
    TXF_RETURN_ON_ERROR(txf_lease_query(self, &fake_write_bookmark, arguments, &rows, error));
    return rows.count ? TXF_OK : txf_fail(error, TXF_OUTAGE, "another instance took the lease");
}

static txf_status verify(txf_input *input, txf_error *error) {
    txf_leased_input *self = (txf_leased_input *)input;
    TXF_RETURN_ON_ERROR(sim_ask(self->resource, "look at the slot", error));
    if (world_of(self)->slot.confirmed > self->lane.committed.position.major)
        return txf_fail(error, TXF_STOP, "the slot is ahead of the flow's position");
    return TXF_OK;
}

static void steer(txf_input *, txf_lane *) {
}

static txf_status reached_goal(txf_input *input, bool *reached, txf_error *) {
    const sim_world *world = world_of((txf_leased_input *)input);
    *reached = world->slot.confirmed >= world->input->lengths[0];
    return TXF_OK;
}

static txf_input *open_input(const txf_input_spec *spec) {
    static const txf_input_ops ops = {
        .take = take,
        .release = fake_input_release,
        .tend = tend,
        .recall = recall,
        .mark = mark,
        .verify = verify,
        .steer = steer,
        .set_goal = fake_input_set_goal,
        .reached_goal = reached_goal,
        .headers = fake_input_headers,
        .meta = fake_input_meta,
        .close = txf_lease_close,
    };
    txf_leased_input *self = txf_alloc(sizeof *self);
    txf_lease_init(self, &ops, spec->resource, spec->flow, "outbox");
    self->base.horizon_interval = 5 * TXF_SECOND;
    return &self->base;
}

const txf_input_type fake_outbox_type = {.key = "outbox", .one_lane = true, .open = open_input};
