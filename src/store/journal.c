#include "store/journal.h"

enum { WAIT_ABOVE_BYTES = 6 * 1024 * 1024, DROP_ABOVE_BYTES = 24 * 1024 * 1024 };
#define LONGEST_WAIT_FOR_ROOM (500 * TXF_MILLISECOND)

struct txf_journal {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    txf_journal_row *first, *last; /* In order of seq. */
    size_t bytes;
    bool accepting;
    bool stalled; /* A worker has waited for the publisher in vain. */
};

txf_journal *txf_journal_new(void) {
    txf_journal *journal = txf_alloc(sizeof *journal);
    txf_condition_init(&journal->changed);
    pthread_mutex_init(&journal->mutex, NULL);
    return journal;
}

void txf_journal_free(txf_journal *journal) {
    txf_journal_accept(journal, false);
    pthread_cond_destroy(&journal->changed);
    pthread_mutex_destroy(&journal->mutex);
    free(journal);
}

void txf_journal_row_free(txf_journal_row *row) {
    if (row)
        txf_buffer_free(&row->records);
    free(row);
}

static txf_journal_row *pop(txf_journal *journal) {
    txf_journal_row *row = journal->first;
    journal->first = row->next;
    journal->bytes -= row->records.capacity;
    journal->stalled = false;
    pthread_cond_broadcast(&journal->changed);
    return row;
}

void txf_journal_post(txf_journal *journal, txf_journal_row *row) {
    row->records.capacity = row->records.size;
    row->records.data = txf_resize(row->records.data, row->records.size);
    pthread_mutex_lock(&journal->mutex);
    if (journal->accepting && journal->bytes <= DROP_ABOVE_BYTES) {
        bool newest = journal->first && journal->last->position.major < row->position.major;
        txf_journal_row **link = newest ? &journal->last->next : &journal->first;
        while (*link && (*link)->position.major < row->position.major)
            link = &(*link)->next;
        row->next = *link;
        *link = row;
        if (!row->next)
            journal->last = row;
        journal->bytes += row->records.capacity;
        pthread_cond_broadcast(&journal->changed);
        row = NULL;
    }
    pthread_mutex_unlock(&journal->mutex);
    txf_journal_row_free(row);
}

void txf_journal_wait_for_room(txf_journal *journal) {
    struct timespec deadline = txf_deadline_after(LONGEST_WAIT_FOR_ROOM);
    pthread_mutex_lock(&journal->mutex);
    while (journal->bytes > WAIT_ABOVE_BYTES && !journal->stalled)
        journal->stalled = pthread_cond_timedwait(&journal->changed, &journal->mutex, &deadline) != 0;
    pthread_mutex_unlock(&journal->mutex);
}

void txf_journal_accept(txf_journal *journal, bool accepting) {
    pthread_mutex_lock(&journal->mutex);
    journal->accepting = accepting;
    while (journal->first)
        txf_journal_row_free(pop(journal));
    pthread_mutex_unlock(&journal->mutex);
}

txf_journal_row *txf_journal_collect(txf_journal *journal, uint64_t seq, txf_time wait, bool *later) {
    struct timespec deadline = txf_deadline_after(wait);
    pthread_mutex_lock(&journal->mutex);
    do {
        while (journal->first && journal->first->position.major < seq)
            txf_journal_row_free(pop(journal));
    } while ((!journal->first || (!later && journal->first->position.major > seq)) && wait > 0 &&
             pthread_cond_timedwait(&journal->changed, &journal->mutex, &deadline) == 0);
    txf_journal_row *row = journal->first && journal->first->position.major == seq ? pop(journal) : NULL;
    if (later)
        *later = journal->first != NULL;
    pthread_mutex_unlock(&journal->mutex);
    return row;
}
