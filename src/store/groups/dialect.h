/* The SQL of `aggregate`. The comments give the parameters, and after the arrow the columns returned. */
#ifndef TXF_STORE_GROUPS_DIALECT_H
#define TXF_STORE_GROUPS_DIALECT_H

#include "store/db.h"

typedef struct txf_group_dialect {
    /* flow, ids. Locks them in the list's order, and adds a row whose `due` is 0 for each that is missing.
     * No text if a transaction has the database to itself. */
    txf_statement lock_groups;
    txf_statement read_groups; /* flow, ids -> id, closed, 1 if it is due, members, wanted, has_request, size */
    /* flow, id, members, wanted, has_request, size, milliseconds. Only a new group takes its `due` from those. */
    txf_statement save_group;
    txf_statement close_groups; /* flow, ids, milliseconds to remember them */
    txf_statement drop_groups;  /* flow, ids */
    txf_statement find_due;     /* flow, closed, most rows -> id, the oldest first */

    txf_statement read_members; /* flow, ids -> id, number, member, key, value, headers */
    txf_statement add_member;   /* flow, id, number, member, key, value, headers */
    txf_statement drop_members; /* flow, ids */
} txf_group_dialect;

#endif
