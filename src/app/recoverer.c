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

bool txf_takes_part_in_two_phases(const txf_resource *resource) {
    return resource->coordinated && (resource->type->role == TXF_DATABASE || resource->type->prepares);
}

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

static void add_flow(txf_parties *parties, const txf_flow *flow) {
    for (size_t i = 0; i < flow->plans.count; i++) {
        const txf_plan *plan = flow->plans.items[i];
        for (size_t j = 0; j < plan->branch_count; j++) {
            txf_parties_add(parties, plan->decider);
            txf_parties_add(parties, plan->parts[j].decider);
        }
    }
}

txf_recoverer *txf_recoverer_start(txf_file *file, bool for_program) {
    txf_parties parties = {};
    for (size_t i = 0; i < file->flows.count; i++)
        add_flow(&parties, file->flows.items[i]);
    for (size_t i = 0; i < file->resources.count && for_program; i++)
        if (txf_takes_part_in_two_phases(file->resources.items[i]))
            txf_parties_add(&parties, file->resources.items[i]);
    if (parties.all.count < 2) {
        txf_parties_free(&parties);
        return NULL;
    }
    txf_recoverer *self = txf_alloc(sizeof *self);
    *self = (txf_recoverer){.host = &file->host, .parties = parties};
    self->thread = txf_start_thread("txf:recoverer", run, self);
    return self;
}

bool txf_recoverer_stop(txf_recoverer *recoverer, txf_time deadline) {
    recoverer->stopping = true;
    struct timespec until = txf_deadline_after(TXF_MAX(deadline - txf_now(recoverer->host), 2 * TICK));
    if (pthread_clockjoin_np(recoverer->thread, NULL, CLOCK_MONOTONIC, &until))
        return false;
    free(recoverer);
    return true;
}
