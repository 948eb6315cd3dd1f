#include "app/recoverer.h"

#include "store/recovery.h"
#include "txn/two_phase.h"

#define TICK (20 * TXF_MILLISECOND)
#define REST TXF_SECOND
#define COMPLAIN_EVERY (10 * TXF_SECOND)
#define REMIND_EVERY (60 * TXF_SECOND)

struct txf_recoverer {
    txf_host *host;
    txf_parties parties;
    pthread_t thread;
    atomic_bool stopping;
    txf_time complain_at, remind_at;
};

/* Of what only an operator can mend. */
static void remind(txf_recoverer *self, const txf_party *party) {
    txf_db *db = txf_party_db(party);
    txf_rows rows;
    txf_error ignored; /* The next survey finds it too. */
    if (db && txf_db_query(db, &db->dialect->read_heuristics, NULL, &rows, &self->parties.arena, &ignored) == TXF_OK)
        for (size_t i = 0; i < rows.count; i++) {
            txf_heuristic heuristic = txf_heuristic_at(&rows, i);
            txf_heuristic_report(&self->host->log, &heuristic);
        }
    for (size_t i = 0; i < party->prepared.count; i++) {
        const char *gid = party->prepared.items[i].gid;
        if (txf_wall_milliseconds() - txf_gid_time(gid) > REMIND_EVERY / TXF_MILLISECOND &&
            !txf_parties_decider_of(&self->parties, gid))
            txf_log_write(&self->host->log, TXF_LOG_WARN, party->resource->name,
                          "transaction %s is still prepared, and its decider is not at hand. See txflow in-doubt list",
                          gid);
    }
}

static void take_turn(txf_recoverer *self) {
    txf_error error;
    txf_status status = txf_recover(&self->parties, &error);
    txf_time now = txf_now(self->host);
    if (status != TXF_OK && now >= self->complain_at) {
        txf_log_error(&self->host->log, TXF_LOG_WARN, "recovery", &error, "waiting");
        self->complain_at = now + COMPLAIN_EVERY;
    }
    if (now < self->remind_at)
        return;
    self->remind_at = now + REMIND_EVERY;
    for (size_t i = 0; i < self->parties.all.count; i++)
        remind(self, &self->parties.all.items[i]);
}

static void *run(void *recoverer) {
    txf_recoverer *self = recoverer;
    while (!self->stopping) {
        take_turn(self);
        for (txf_time left = REST; left > 0 && !self->stopping; left -= TICK)
            txf_sleep(TICK);
    }
    txf_parties_free(&self->parties);
    return NULL;
}

/* Whatever the flows are now: an edit may have taken out the step that left a branch. */
void txf_find_parties(txf_parties *parties, const txf_file *file) {
    size_t count = 0;
    bool any_prepares = false;
    for (size_t i = 0; i < file->resources.count; i++) {
        const txf_resource_type *type = file->resources.items[i]->type;
        count += type->role == TXF_DATABASE || type->prepares;
        any_prepares |= type->prepares;
    }
    for (size_t i = 0; i < file->resources.count && count > 1 && any_prepares; i++)
        if (file->resources.items[i]->type->role == TXF_DATABASE || file->resources.items[i]->type->prepares)
            txf_parties_add(parties, file->resources.items[i]);
}

txf_recoverer *txf_recoverer_start(txf_file *file) {
    txf_parties parties = {};
    txf_find_parties(&parties, file);
    if (parties.all.count == 0)
        return NULL;
    txf_recoverer *self = txf_alloc(sizeof *self);
    *self = (txf_recoverer){.host = &file->host, .parties = parties};
    self->thread = txf_start_thread("txf:recoverer", run, self);
    return self;
}

bool txf_recoverer_stop(txf_recoverer *recoverer, txf_time deadline) {
    recoverer->stopping = true;
    if (!txf_join_thread(recoverer->thread, deadline - txf_now(recoverer->host)))
        return false;
    free(recoverer);
    return true;
}
