#include "api/convoy.h"

#include <strings.h>

/* A commit that takes longer is probably waiting for a lock, and must not hold up those that need none. */
#define LONGEST_WAIT (50 * TXF_MILLISECOND)
#define LONGEST_STATEMENT (250 * TXF_MILLISECOND)
enum { MOST_CALLS = 64, MOST_BYTES = 256 * 1024 };

typedef enum { WAIT, STAY, GO_ALONE, LEAD, CARRIED } order; /* STAY: a leader has taken it. */

typedef struct rider {
    struct rider *next;
    txf_txn *txn;
    const txf_call *calls;
    size_t call_count;
    txf_error *error;
    pthread_cond_t told;
    order order;        /* Under the mutex. */
    txf_status outcome; /* Once CARRIED. */
} rider;

struct txf_convoy {
    pthread_mutex_t mutex;
    rider *waiting; /* The latest first. */
    bool busy;
    txf_time busy_since;
    txf_txn carrier; /* The leader's to use. */
};

txf_convoy *txf_convoy_new(const txf_plan *plan) {
    txf_convoy *convoy = txf_alloc(sizeof *convoy);
    pthread_mutex_init(&convoy->mutex, NULL);
    txf_txn_init(&convoy->carrier, plan);
    return convoy;
}

void txf_convoy_free(txf_convoy *convoy) {
    txf_txn_free(&convoy->carrier);
    pthread_mutex_destroy(&convoy->mutex);
    free(convoy);
}

/* Another statement, such as SET LOCAL, could change what those of its neighbours do. */
static bool only_writes_rows(const txf_call *call) {
    const char *sql = call->statement->text;
    return strncasecmp(sql, "insert", 6) == 0 || strncasecmp(sql, "update", 6) == 0 ||
           strncasecmp(sql, "delete", 6) == 0;
}

static bool can_ride(rider *self) {
    txf_txn *txn = self->txn;
    for (size_t i = 0; i < txn->plan->part_count; i++)
        if (txn->parts[i].touched)
            return false;
    if (txn->outer || txn->deadline != TXF_NEVER || txn->arena.size > MOST_BYTES ||
        !txn->decider->ops->unsent(txn->decider, &self->calls, &self->call_count) || self->call_count > MOST_CALLS)
        return false;
    for (size_t i = 0; i < self->call_count; i++)
        if (!only_writes_rows(&self->calls[i]))
            return false;
    return true;
}

static txf_time now(const txf_convoy *convoy) {
    return txf_now(convoy->carrier.plan->decider->host);
}

static order queue_up(txf_convoy *convoy, rider *self) {
    self->next = convoy->waiting;
    convoy->waiting = self;
    struct timespec deadline = txf_deadline_after(LONGEST_WAIT);
    while (self->order == WAIT && pthread_cond_timedwait(&self->told, &convoy->mutex, &deadline) == 0)
        continue;
    while (self->order == STAY)
        pthread_cond_wait(&self->told, &convoy->mutex);
    if (self->order != WAIT)
        return self->order;
    rider **link = &convoy->waiting;
    while (*link && *link != self)
        link = &(*link)->next;
    *link = self->next;
    return GO_ALONE;
}

static order await_order(txf_convoy *convoy, rider *self) {
    pthread_mutex_lock(&convoy->mutex);
    order what = !convoy->busy                                     ? LEAD
                 : now(convoy) < convoy->busy_since + LONGEST_WAIT ? queue_up(convoy, self)
                                                                   : GO_ALONE;
    if (what == LEAD) {
        convoy->busy = true;
        convoy->busy_since = now(convoy);
        self->next = convoy->waiting;
        convoy->waiting = NULL;
        for (rider *each = self->next; each; each = each->next)
            each->order = STAY;
    }
    pthread_mutex_unlock(&convoy->mutex);
    return what;
}

static void tell(rider *whom, order what) {
    whom->order = what;
    pthread_cond_signal(&whom->told);
}

static void add_records(txf_records *to, const txf_records *from) {
    for (size_t i = 0; i < from->count; i++)
        *TXF_APPEND(*to) = from->items[i];
}

static txf_status carry(txf_convoy *convoy, const rider *riders, txf_error *error) {
    txf_txn *carrier = &convoy->carrier;
    TXF_RETURN_ON_ERROR(txf_txn_begin_alone(carrier, false, error));
    carrier->deadline = now(convoy) + LONGEST_STATEMENT;
    txf_status status = TXF_OK;
    for (const rider *each = riders; each; each = each->next) {
        carrier->message++;
        for (size_t i = 0; i < each->call_count && status == TXF_OK; i++)
            status = txf_txn_call(carrier, each->calls[i], error);
        add_records(&carrier->queued, &each->txn->queued);
        for (size_t sink = 0; sink < carrier->plan->sink_count; sink++)
            add_records(&carrier->staged[sink], &each->txn->staged[sink]);
    }
    return txf_txn_end(carrier, status, error);
}

static order lead(txf_convoy *convoy, rider *self) {
    self->outcome = carry(convoy, self, self->error);
    order verdict = self->outcome == TXF_OK || self->outcome == TXF_UNKNOWN ? CARRIED : GO_ALONE;
    pthread_mutex_lock(&convoy->mutex);
    for (rider *each = self->next; each; each = each->next) {
        each->outcome = self->outcome;
        if (self->outcome == TXF_UNKNOWN)
            *each->error = *self->error;
        tell(each, verdict);
    }
    rider *successor = convoy->waiting;
    convoy->busy = successor;
    convoy->busy_since = now(convoy);
    if (successor) {
        convoy->waiting = successor->next;
        tell(successor, LEAD);
    }
    pthread_mutex_unlock(&convoy->mutex);
    return verdict;
}

txf_status txf_convoy_commit(txf_convoy *convoy, txf_txn *txn, txf_error *error) {
    rider self = {.txn = txn, .error = error};
    txf_condition_init(&self.told);
    order what = can_ride(&self) ? await_order(convoy, &self) : GO_ALONE;
    if (what == LEAD)
        what = lead(convoy, &self);
    pthread_cond_destroy(&self.told);
    if (what == GO_ALONE)
        return txf_txn_end(txn, TXF_OK, error);
    txf_txn_discard(txn);
    return self.outcome;
}
