/* Sends a journal row. Each record's id is made of the row's random token and its place there, so it is the same
 * however often the row comes, and never that of another record, even after the database has been restored. */
#include "resources/amqp/driver.h"

#include <inttypes.h>

#include "resources/amqp/producer.h"
#include "store/db.h"

/* Artemis remembers 20,000 ids for each address, and a longer repeat would push out its own. So a long row goes in
 * pieces, and the database notes which one has been reached. */
enum { PIECE = 2000, PIECE_BITS = 20 };

typedef struct publication {
    txf_amqp_producer *producer;
    txf_db *db;
    const char *flow;
    txf_position row;
    const txf_records *records;
    txf_arena arena;
} publication;

/* Notes the piece, unless a later one of this row has been noted. */
static txf_status is_published(publication *self, size_t piece, bool *published, txf_error *error) {
    txf_arena *arena = &self->arena;
    int64_t place = (int64_t)(self->row.major << PIECE_BITS | piece);
    txf_bytes arguments[] = {txf_bytes_of(self->flow),
                             txf_bytes_of(txf_arena_printf(arena, "amqp:%s", self->producer->own.resource->name)),
                             txf_arena_integer(arena, place), txf_arena_integer(arena, (int64_t)self->row.minor)};
    txf_rows noted;
    TXF_RETURN_ON_ERROR(txf_db_query(self->db, &self->db->dialect->plan_append, arguments, &noted, arena, error));
    *published = txf_cell_integer(&noted, 0, 0) > place && txf_cell_integer(&noted, 0, 1) == (int64_t)self->row.minor;
    return TXF_OK;
}

static txf_status publish(publication *self, txf_error *error) {
    txf_amqp_review_links(self->producer);
    TXF_RETURN_ON_ERROR(txf_amqp_ensure(self->producer, TXF_AMQP_TIMEOUT, error));
    size_t total = self->records->count;
    for (size_t first = 0; first < total; first += PIECE) {
        txf_arena_reset(&self->arena);
        bool published = false;
        if (total > PIECE)
            TXF_RETURN_ON_ERROR(is_published(self, first / PIECE, &published, error));
        if (published)
            continue;
        size_t count = TXF_MIN(total - first, (size_t)PIECE);
        txf_bytes *ids = txf_arena_take(&self->arena, count * sizeof *ids);
        for (size_t i = 0; i < count; i++)
            ids[i] = txf_bytes_of(txf_arena_printf(&self->arena, "ID:txflow-%" PRIu64 "-%016" PRIx64 "-%zu",
                                                   self->row.major, self->row.minor, first + i));
        txf_amqp_shipment shipment = {self->records->items + first, count, ids,
                                      .drop_duplicates = self->producer->own.broker == TXF_AMQP_ARTEMIS};
        TXF_RETURN_ON_ERROR(txf_amqp_ship(self->producer, &shipment, error));
    }
    return TXF_OK;
}

txf_status txf_amqp_deliver(txf_resource *resource, txf_db *db, const char *flow, txf_position row,
                            const txf_records *records, txf_error *error) {
    txf_amqp_shared *shared = resource->shared;
    pthread_mutex_lock(&shared->mutex);
    txf_amqp_producer *producer = shared->idle;
    shared->idle = producer ? producer->next : NULL;
    pthread_mutex_unlock(&shared->mutex);
    if (!producer) {
        producer = txf_alloc(sizeof *producer);
        txf_amqp_producer_init(producer, resource);
    }
    publication self = {producer, db, flow, row, records};
    txf_status status = publish(&self, error);
    txf_arena_free(&self.arena);
    pthread_mutex_lock(&shared->mutex);
    producer->next = shared->idle;
    shared->idle = producer;
    pthread_mutex_unlock(&shared->mutex);
    return status;
}

void txf_amqp_free_publishers(txf_resource *resource) {
    txf_amqp_shared *shared = resource->shared;
    for (txf_amqp_producer *producer; (producer = shared->idle); free(producer)) {
        shared->idle = producer->next;
        txf_amqp_producer_free(producer);
    }
}
