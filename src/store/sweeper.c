#include "store/sweeper.h"

#include "store/lease.h"

#define TICK (50 * TXF_MILLISECOND)
#define SHORTEST_REST (250 * TXF_MILLISECOND)
#define LONGEST_BUSY_PAUSE (20 * TXF_MILLISECOND)
#define SAVE_EVERY TXF_SECOND
#define COMPLAIN_EVERY (60 * TXF_SECOND)
enum { PASSES_PER_KEEP = 16, SMALLEST_PIECE = 8192, LARGEST_PIECE = 131072, IDLE_PAUSES_PER_PIECE = 9 };

struct txf_sweeper {
    txf_leased_input *leased;
    txf_host *host;
    txf_time keep;
    pthread_t thread;
    _Atomic txf_time stop_at;

    bool passing; /* A pass is under way, and `place` is where it goes on. */
    txf_buffer place;
    int64_t piece; /* In rows. */
    txf_time pass_at, save_at, complain_at;
};

static txf_status save_place(txf_sweeper *self, txf_error *error) {
    txf_leased_input *leased = self->leased;
    txf_bytes arguments[] = {txf_bytes_of(leased->flow), txf_buffer_bytes(&self->place)};
    self->save_at = txf_now(self->host) + SAVE_EVERY;
    return txf_lease_query(leased, &leased->resource->type->dialect->save_sweep, arguments, NULL, error);
}

static txf_status begin_pass(txf_sweeper *self, txf_error *error) {
    txf_leased_input *leased = self->leased;
    txf_rows rows;
    txf_bytes flow = txf_bytes_of(leased->flow);
    TXF_RETURN_ON_ERROR(txf_lease_query(leased, &leased->db->dialect->read_sweep, &flow, &rows, error));
    self->place.size = 0;
    txf_buffer_add(&self->place, rows.count ? txf_cell(&rows, 0, 0) : TXF_NULL_BYTES);
    self->passing = true;
    /* The rest of an interrupted pass is followed by a whole one. */
    self->pass_at = self->place.size ? 0 : txf_now(self->host) + TXF_MAX(self->keep / PASSES_PER_KEEP, SHORTEST_REST);
    self->save_at = txf_now(self->host) + SAVE_EVERY;
    return TXF_OK;
}

/* A search that finds little takes a tenth of the time. Deleting takes half or more, to keep up with the claims. */
static txf_status sweep_piece(txf_sweeper *self, txf_time *pause, txf_error *error) {
    txf_leased_input *leased = self->leased;
    txf_time began = txf_now(self->host);
    txf_bytes arguments[] = {txf_bytes_of(leased->flow), txf_buffer_bytes(&self->place),
                             txf_arena_integer(&leased->scratch, self->piece),
                             txf_arena_integer(&leased->scratch, self->keep / TXF_MILLISECOND)};
    txf_rows rows;
    TXF_RETURN_ON_ERROR(txf_lease_query(leased, &leased->db->dialect->expire_ids, arguments, &rows, error));
    int64_t deleted = txf_cell_integer(&rows, 0, 1);
    txf_time taken = txf_now(self->host) - began;
    *pause = deleted > self->piece / PASSES_PER_KEEP ? TXF_MIN(taken, LONGEST_BUSY_PAUSE)
                                                     : TXF_MIN(IDLE_PAUSES_PER_PIECE * taken, TXF_SECOND);
    /* Where the flow's transactions leave few gaps, each piece has to do more. */
    bool behind = deleted > self->piece / 4 && leased->resource->type->one_writer;
    self->piece = behind ? TXF_MIN(2 * self->piece, LARGEST_PIECE) : TXF_MAX(self->piece / 2, SMALLEST_PIECE);

    bool was_at_start = self->place.size == 0;
    self->place.size = 0;
    txf_buffer_add(&self->place, txf_cell(&rows, 0, 0));
    self->passing = self->place.size > 0;
    bool saves = self->passing ? txf_now(self->host) >= self->save_at : !was_at_start;
    return saves ? save_place(self, error) : TXF_OK;
}

static txf_status turn(txf_sweeper *self, txf_time *pause, txf_error *error) {
    *pause = TXF_SECOND;
    TXF_RETURN_ON_ERROR(txf_lease_keep(self->leased, error));
    self->passing &= self->leased->held;
    if (!self->leased->held)
        return TXF_OK;
    if (!self->passing && txf_now(self->host) >= self->pass_at)
        TXF_RETURN_ON_ERROR(begin_pass(self, error));
    if (self->passing)
        return sweep_piece(self, pause, error);
    *pause = TXF_MIN(*pause, self->pass_at - txf_now(self->host));
    return TXF_OK;
}

static bool is_over(const txf_sweeper *self) {
    return self->stop_at != TXF_NEVER && (!self->passing || txf_now(self->host) >= self->stop_at);
}

static void *run(void *sweeper) {
    txf_sweeper *self = sweeper;
    txf_error error;
    do {
        txf_time pause;
        if (turn(self, &pause, &error) && txf_now(self->host) >= self->complain_at) {
            txf_log_error(&self->host->log, TXF_LOG_WARN, self->leased->flow, &error, "could not expire ids");
            self->complain_at = txf_now(self->host) + COMPLAIN_EVERY;
        }
        for (; pause > 0 && self->stop_at == TXF_NEVER; pause -= TICK)
            txf_sleep(TXF_MIN(pause, TICK));
    } while (!is_over(self));
    if (self->passing)
        save_place(self, &error);
    txf_lease_close(&self->leased->base);
    return NULL;
}

txf_sweeper *txf_sweeper_start(txf_resource *database, const char *flow, txf_time keep) {
    txf_sweeper *self = txf_alloc(sizeof *self);
    *self = (txf_sweeper){.leased = txf_alloc(sizeof *self->leased),
                          .host = database->host,
                          .keep = keep,
                          .stop_at = TXF_NEVER,
                          .piece = SMALLEST_PIECE};
    char lease[256];
    snprintf(lease, sizeof lease, "inbox/%s", flow);
    txf_lease_init(self->leased, NULL, database, flow, lease);
    self->leased->quiet = true;
    self->thread = txf_start_thread("txf:sweeper", run, self);
    return self;
}

bool txf_sweeper_stop(txf_sweeper *sweeper, txf_time grace, txf_time deadline) {
    txf_time now = txf_now(sweeper->host);
    sweeper->stop_at = now + grace;
    if (!txf_join_thread(sweeper->thread, deadline - now))
        return false;
    txf_buffer_free(&sweeper->place);
    free(sweeper);
    return true;
}
