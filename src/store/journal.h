/* A flow's output for one broker, between the database's commit and the broker's. */
#ifndef TXF_STORE_JOURNAL_H
#define TXF_STORE_JOURNAL_H

#include "store/db.h"
#include "txn/plan.h"

typedef struct txf_journal_row {
    struct txf_journal_row *next;
    txf_position position; /* seq, and a random token that tells this row from one that a restore put in its place. */
    txf_buffer records;
} txf_journal_row;

/* Hands rows from this process's workers to its publisher, which is spared reading them back.
 * The table stays the authority: a row that is dropped here is read from there. Safe on any thread. */
typedef struct txf_journal txf_journal;

txf_journal *txf_journal_new(void);
void txf_journal_free(txf_journal *journal);
void txf_journal_row_free(txf_journal_row *row);

/* The workers' side. `post` takes the row. `wait_for_room` lets a publisher that is at work catch up. */
void txf_journal_post(txf_journal *journal, txf_journal_row *row);
void txf_journal_wait_for_room(txf_journal *journal);

/* The publisher's side. `collect` gives the row with that seq, or NULL; `*later` says whether a later one is here.
 * If `later` is NULL, a later one does not end the wait. */
void txf_journal_accept(txf_journal *journal, bool accepting);
txf_journal_row *txf_journal_collect(txf_journal *journal, uint64_t seq, txf_time wait, bool *later);

/* The journal as an input. Each message is one row, in the form of store/codec.h. */
txf_input *txf_journal_open_input(const txf_plan *plan, const txf_sink *sink);
txf_db *txf_journal_connection(const txf_input *input);

#endif
