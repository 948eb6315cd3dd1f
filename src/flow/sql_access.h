#ifndef TXF_FLOW_SQL_ACCESS_H
#define TXF_FLOW_SQL_ACCESS_H

#include "txn/demand.h"

/* Appends the tables and sequences that a statement names, with the privileges that it needs on each. It goes by the
 * text alone, so it cannot see what a function or a trigger does. */
void txf_sql_find_accesses(txf_accesses *out, const txf_statement *statement, txf_arena *arena);

#endif
