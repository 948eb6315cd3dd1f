#include "store/inbox.h"

/* An id of this size or more is stored as its beginning and its digest, since an index takes only short keys. */
enum { LONG_ID = 256 };

bool txf_inbox_is_first(txf_inbox *inbox, txf_bytes id) {
    if (txf_map_get(&inbox->known, id) || !txf_map_put(&inbox->seen, id, inbox))
        return false;
    *TXF_APPEND(inbox->pending) = (txf_claim){id, id};
    return true;
}

static txf_status shorten(txf_claim *claims, size_t count, txf_db *db, txf_arena *arena, txf_error *error) {
    txf_bytes *ids = txf_arena_take(arena, count * sizeof *ids);
    size_t long_ids = 0;
    for (size_t i = 0; i < count; i++)
        if (claims[i].id.size >= LONG_ID)
            ids[long_ids++] = claims[i].id;
    if (long_ids == 0 || !db->dialect->digest_ids.text)
        return TXF_OK;
    txf_rows digests;
    txf_bytes list = db->ops->list(ids, long_ids, arena);
    TXF_RETURN_ON_ERROR(txf_db_query(db, &db->dialect->digest_ids, &list, &digests, arena, error));
    for (size_t i = 0, row = 0; i < count; i++) {
        if (claims[i].id.size < LONG_ID)
            continue;
        txf_bytes digest = txf_cell(&digests, row++, 0);
        char *stored = txf_arena_clone(arena, claims[i].id.data, LONG_ID);
        memcpy(stored + LONG_ID - digest.size, digest.data, digest.size);
        claims[i].stored = (txf_bytes){stored, LONG_ID};
    }
    return TXF_OK;
}

static int compare_claims(const void *a, const void *b) {
    return txf_bytes_compare(((const txf_claim *)a)->stored, ((const txf_claim *)b)->stored);
}

/* Sorts the claims, and appends their calls unless some are `found`. */
static txf_status claim(txf_claim *claims, size_t count, txf_db *db, txf_bytes flow, txf_rows *found, txf_calls *calls,
                        txf_arena *arena, txf_error *error) {
    TXF_RETURN_ON_ERROR(shorten(claims, count, db, arena, error));
    qsort(claims, count, sizeof *claims, compare_claims); /* Batches that claim in one order cannot deadlock. */
    txf_bytes *ids = txf_arena_take(arena, count * sizeof *ids);
    for (size_t i = 0; i < count; i++)
        ids[i] = claims[i].stored;
    txf_bytes arguments[] = {flow, db->ops->list(ids, count, arena)};
    TXF_RETURN_ON_ERROR(txf_db_query(db, &db->dialect->find_ids, arguments, found, arena, error));
    for (size_t i = 0; i < count && found->count == 0; i++) {
        txf_bytes row[] = {flow, ids[i]};
        *TXF_APPEND(*calls) =
            (txf_call){&db->dialect->insert_id, txf_arena_clone(arena, row, sizeof row), NULL, TXF_NO_CULPRIT};
    }
    return TXF_OK;
}

txf_status txf_inbox_flush(txf_inbox *inbox, txf_db *db, txf_bytes flow, txf_calls *calls, txf_arena *arena,
                           txf_error *error) {
    txf_claim *claims = inbox->pending.items;
    size_t count = inbox->pending.count;
    if (count == 0)
        return TXF_OK;
    inbox->pending.count = 0;
    txf_rows found;
    TXF_RETURN_ON_ERROR(claim(claims, count, db, flow, &found, calls, arena, error));
    for (size_t i = 0; i < found.count; i++) {
        size_t place = (size_t)txf_cell_integer(&found, i, 0);
        TXF_CHECK(place >= 1 && place <= count);
        txf_map_put(&inbox->known, txf_arena_copy(&inbox->known_ids, claims[place - 1].id), inbox);
    }
    return found.count ? txf_fail(error, TXF_RERUN, "%zu ids have been seen before", found.count) : TXF_OK;
}

txf_status txf_inbox_claim_now(txf_db *db, txf_bytes flow, txf_bytes id, bool *first, txf_calls *calls,
                               txf_arena *arena, txf_error *error) {
    txf_rows found;
    TXF_RETURN_ON_ERROR(claim(&(txf_claim){id, id}, 1, db, flow, &found, calls, arena, error));
    *first = found.count == 0;
    return TXF_OK;
}

void txf_inbox_rollback(txf_inbox *inbox) {
    txf_map_free(&inbox->seen);
    inbox->pending.count = 0;
}

void txf_inbox_free(txf_inbox *inbox) {
    txf_map_free(&inbox->seen);
    txf_map_free(&inbox->known);
    txf_arena_free(&inbox->known_ids);
    free(inbox->pending.items);
    *inbox = (txf_inbox){0};
}
