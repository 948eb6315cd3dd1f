/* A decider's tables of decisions and of heuristic outcomes. Each call is a transaction of its own. */
#ifndef TXF_STORE_DECISIONS_H
#define TXF_STORE_DECISIONS_H

#include "store/db.h"

enum { TXF_DECISION_GID, TXF_DECISION_FLOW, TXF_DECISION_BRANCHES }; /* The columns of `read_decisions`. */

typedef enum txf_decision { TXF_UNDECIDED, TXF_DECIDED_COMMIT, TXF_DECIDED_ROLLBACK } txf_decision;

/* A row that cannot be seen may be about to commit, so this tries to insert it, and takes that back.
 * It waits for the transaction's owner until `deadline`. */
txf_status txf_decision_probe(txf_db *db, txf_host *host, const char *gid, txf_time deadline, txf_decision *out,
                              txf_error *error);

/* Runs `drop_decision` or `drop_heuristics`. */
txf_status txf_decision_drop(txf_db *db, const txf_statement *statement, const char *gid, txf_error *error);

txf_status txf_heuristic_store(txf_db *db, const txf_heuristic *heuristic, txf_error *error);
txf_heuristic txf_heuristic_at(const txf_rows *rows, size_t row);

#endif
