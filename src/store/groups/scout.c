#include "store/groups/scout.h"

enum { MOST_TRIPS = 2 }; /* A message need not name the same group each time that it is run. */

void txf_scout_free(txf_scout *scout) {
    txf_groups_free(&scout->groups);
    txf_map_free(&scout->noted);
    free(scout->ids.items);
    txf_arena_free(&scout->arena);
    *scout = (txf_scout){.groups = scout->groups};
}

static txf_status before_commit(void *scout, txf_error *error) {
    txf_scout *self = scout;
    if (self->scouting)
        return txf_fail(error, TXF_RERUN, "%zu groups have to be read", self->ids.count);
    return txf_groups_save(&self->groups, error);
}

static void after_end(txf_status outcome, void *scout) {
    txf_scout *self = scout;
    self->trips += self->scouting;
    self->scouting = self->hooked = false;
    if (outcome == TXF_RERUN)
        txf_groups_free(&self->groups);
    else
        txf_scout_free(self);
}

static txf_status hook(txf_scout *self, txf_txn *txn, txf_error *error) {
    *TXF_APPEND(txn->hooks) = (txf_hook){after_end, self, before_commit};
    self->hooked = true;
    if (self->ids.count == 0)
        return TXF_OK;
    TXF_RETURN_ON_ERROR(txf_groups_lock(&self->groups, self->ids.items, self->ids.count, error));
    return txf_groups_read_ahead(&self->groups, error);
}

static void note(txf_scout *self, txf_bytes id) {
    self->scouting = true;
    if (!txf_map_get(&self->noted, id))
        txf_map_put(&self->noted, *TXF_APPEND(self->ids) = txf_arena_copy(&self->arena, id), self);
}

txf_status txf_scout_enter(txf_scout *scout, txf_txn *txn, txf_bytes id, txf_group **out, txf_error *error) {
    bool at_once = txn->strict || txn->bulk;
    if (at_once)
        txf_scout_free(scout);
    scout->groups.txn = txf_txn_on(txn, scout->groups.rules->database);
    if (!at_once && !scout->hooked)
        TXF_RETURN_ON_ERROR(hook(scout, txn, error));
    *out = scout->scouting ? nullptr : txf_map_get(&scout->groups.by_id, id);
    if (*out)
        return TXF_OK;
    if (!at_once && scout->trips < MOST_TRIPS) {
        note(scout, id);
        return TXF_OK;
    }
    TXF_RETURN_ON_ERROR(txf_groups_lock(&scout->groups, &id, 1, error));
    *out = txf_map_get(&scout->groups.by_id, id);
    return TXF_OK;
}

/* A refusal may be caught, and then the transaction commits: the row that was made to be locked must not stay. */
txf_status txf_scout_leave(txf_scout *scout, txf_status status, txf_error *error) {
    txf_error failure;
    if (scout->hooked || (status != TXF_OK && status != TXF_INVALID) ||
        txf_groups_save(&scout->groups, &failure) == TXF_OK)
        return status;
    *error = failure;
    return failure.status;
}
