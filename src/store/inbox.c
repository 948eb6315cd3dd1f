#include "store/inbox.h"

bool txf_inbox_is_first(txf_inbox *inbox, txf_bytes id) {
    if (txf_map_get(&inbox->known, id) || !txf_map_put(&inbox->seen, id, inbox))
        return false;
    *TXF_APPEND(inbox->pending) = id;
    return true;
}

static int compare_ids(const void *a, const void *b) {
    return txf_bytes_compare(*(const txf_bytes *)a, *(const txf_bytes *)b);
}

txf_status txf_inbox_flush(txf_inbox *inbox, txf_db *db, txf_bytes flow, txf_calls *calls, txf_arena *arena,
                           txf_error *error) {
    txf_bytes *ids = inbox->pending.items;
    size_t count = inbox->pending.count;
    if (count == 0)
        return TXF_OK;
    inbox->pending.count = 0;
    qsort(ids, count, sizeof *ids, compare_ids); /* Batches that claim in one order cannot deadlock. */

    txf_rows found;
    txf_bytes arguments[] = {flow, db->ops->list(ids, count, arena)};
    TXF_RETURN_ON_ERROR(txf_db_query(db, &db->dialect->find_ids, arguments, &found, arena, error));
    for (size_t i = 0; i < found.count; i++) {
        size_t place = (size_t)txf_cell_integer(&found, i, 0);
        TXF_CHECK(place >= 1 && place <= count);
        txf_map_put(&inbox->known, txf_arena_copy(&inbox->known_ids, ids[place - 1]), inbox);
    }
    if (found.count)
        return txf_fail(error, TXF_RERUN, "%zu ids have been seen before", found.count);

    for (size_t i = 0; i < count; i++) {
        txf_bytes row[] = {flow, ids[i]};
        *TXF_APPEND(*calls) =
            (txf_call){&db->dialect->insert_id, txf_arena_clone(arena, row, sizeof row), NULL, TXF_NO_CULPRIT};
    }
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
