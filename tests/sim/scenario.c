#include "scenario.h"

#include <inttypes.h>

#include "fake_db.h"

void sim_make_input(fake_input *out, const sim_scenario *scenario, txf_arena *arena) {
    *out = (fake_input){0};
    for (int lane = 0; lane < (scenario->shape->from_topic ? FAKE_LANES : 1); lane++) {
        const char *kinds = scenario->lanes[lane];
        out->lengths[lane] = strlen(kinds);
        for (int i = 0; kinds[i]; i++)
            if (kinds[i] != MESSAGE_NONE)
                out->bodies[lane][i] = txf_bytes_of(txf_arena_printf(arena, "%d%c%c", lane, 'a' + i, kinds[i]));
    }
}

txf_bytes sim_message_id(txf_bytes body, txf_arena *arena) {
    char kind = body.data[BODY_KIND];
    char id[] = {body.data[BODY_LANE], (char)(body.data[BODY_OFFSET] - (kind == MESSAGE_REPEAT))};
    return kind == MESSAGE_SHARED ? TXF_LITERAL("shared") : txf_arena_copy(arena, (txf_bytes){id, sizeof id});
}

static txf_status write_effects(const sim_handler_context *self, txf_txn *txn, int kind, txf_bytes value,
                                txf_error *error) {
    static const char oversized[FAKE_LARGEST_RECORD + 1];
    txf_record record = {.topic = TXF_LITERAL(SIM_OUTPUT_TOPIC),
                         .value = kind == MESSAGE_TOO_LARGE ? (txf_bytes){oversized, sizeof oversized} : value,
                         .partition = TXF_ANY_PARTITION};
    if (self->shape->to_database) {
        txf_bytes arguments[] = {{value.data, kind == MESSAGE_UNIQUE ? BODY_OFFSET : BODY_SIZE},
                                 value,
                                 kind == MESSAGE_FAILS_AT_COMMIT ? TXF_LITERAL("nobody") : TXF_NULL_BYTES};
        txf_bytes *row = txf_arena_clone(&txn->arena, arguments, sizeof arguments);
        TXF_RETURN_ON_ERROR(txf_txn_sql(txn, &fake_insert_item, row, error));
        if (self->shape->to_branch) {
            row = txf_arena_clone(&txn->arena, arguments, sizeof arguments);
            row[2] = value.data[BODY_OFFSET] % 2 ? row[2] : TXF_NULL_BYTES; /* So the prepare fails, or the commit. */
            TXF_RETURN_ON_ERROR(txf_txn_sql(txf_txn_on(txn, &self->process->branch), &fake_insert_item, row, error));
        }
    } else if (kind == MESSAGE_FAILS_AT_COMMIT) {
        record.key = TXF_LITERAL(FAKE_REFUSED_KEY);
    }
    return self->shape->to_topic ? txf_txn_send(txn, &self->process->broker, &record, error) : TXF_OK;
}

txf_status sim_handle(void *context, txf_txn *txn, const txf_delivery *delivery, txf_error *error) {
    const sim_handler_context *self = context;
    txf_bytes body = delivery->message->raw;
    char kind = body.data[BODY_KIND];
    bool first = true;
    if (self->shape->to_database)
        TXF_RETURN_ON_ERROR(txf_txn_dedupe(txn, sim_message_id(body, &txn->arena), &first, error));
    if (!first)
        return TXF_OK;
    const char *value = txf_arena_printf(&txn->arena, "%s@%" PRIu32, body.data, delivery->attempt);
    TXF_RETURN_ON_ERROR(write_effects(self, txn, kind, txf_bytes_of(value), error));
    if (kind == MESSAGE_KILLS) {
        self->process->dead = true;
        return txf_fail(error, TXF_OUTAGE, "the process has died");
    }
    if (kind == MESSAGE_INVALID)
        return txf_fail_coded(error, TXF_INVALID, "invalid", "it can never pass");
    /* The code shows in the dead letter how many attempts were made. */
    if (kind == MESSAGE_FAILS || (kind == MESSAGE_FAILS_TWICE && delivery->attempt <= 2))
        return txf_fail_coded(error, TXF_FAILED, txf_arena_printf(&txn->arena, "attempt%" PRIu32, delivery->attempt),
                              "it failed");
    return TXF_OK;
}

txf_status sim_recover(void *context, txf_txn *txn, const txf_delivery *delivery, txf_error *error) {
    txf_bytes body = delivery->message->raw;
    const char *value = txf_arena_printf(&txn->arena, "%s!%s", body.data, delivery->cause->code);
    TXF_RETURN_ON_ERROR(write_effects(context, txn, MESSAGE_GOOD, txf_bytes_of(value), error));
    return body.data[BODY_KIND] == MESSAGE_INVALID ? txf_fail(error, TXF_FAILED, "the failure steps failed") : TXF_OK;
}

void sim_describe(txf_buffer *out, const sim_scenario *scenario) {
    txf_buffer_printf(
        out, "%s, lanes \"%s\" \"%s\", %u instances, %u earlier crashes, batches of %" PRId64 "%s, seed %" PRIu64,
        scenario->shape->name, scenario->lanes[0], scenario->shape->from_topic ? scenario->lanes[1] : "",
        scenario->instances, scenario->earlier_crashes, scenario->batch_size,
        scenario->failure_steps ? ", failure steps" : "", scenario->seed);
    for (size_t i = 0; i < SIM_MOST_STRIKES && scenario->strikes[i].call; i++)
        txf_buffer_printf(out, ", %s at call %zu", sim_fault_name(scenario->strikes[i].fault),
                          scenario->strikes[i].call);
}
