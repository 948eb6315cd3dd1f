/* The groups of an `aggregate` step, as one transaction sees them.
 *
 * G1  A group is read and changed only under its row's lock, which is held until the transaction ends.
 * G2  A group closes once, in the transaction that passes its members on. Its row stays, so that what is late is known.
 */
#ifndef TXF_STORE_GROUPS_GROUP_H
#define TXF_STORE_GROUPS_GROUP_H

#include "base/map.h"
#include "txn/txn.h"

enum { TXF_LONGEST_GROUP_ID = 256, TXF_MOST_MEMBERS = 10'000, TXF_LARGEST_GROUP = 8 << 20, TXF_NO_COUNT = -1 };

typedef struct txf_group_rules {
    txf_resource *database;
    txf_time timeout, keep;
} txf_group_rules;

typedef struct txf_member {
    int64_t number; /* From 1 in the order of arrival, or 0 for the request. */
    txf_bytes id;   /* May be null. */
    txf_bytes key, json, encoded_headers;
    struct txf_member *next;
} txf_member;

typedef struct txf_group {
    txf_bytes id;
    int64_t count, wanted; /* Of members, among which the request is not. */
    int64_t size;
    bool has_request, is_closed;
    bool is_stored, is_due, was_closed, has_stored_members; /* When it was locked. */
    txf_member *stored;                                     /* NULL until they are read. */
    txf_member *added;
} txf_group;

/* The groups that a transaction has locked. They live in its arena. */
typedef struct txf_groups {
    const txf_group_rules *rules;
    txf_txn *txn; /* On the rules' database. */
    txf_map by_id;
    TXF_LIST(txf_group *) all;
} txf_groups;

/* The ids are distinct, and none is locked yet. It sorts them. */
txf_status txf_groups_lock(txf_groups *groups, txf_bytes *ids, size_t count, txf_error *error);

/* Reads the members of the small groups in one query, ahead of need. */
txf_status txf_groups_read_ahead(txf_groups *groups, txf_error *error);

txf_status txf_groups_save(txf_groups *groups, txf_error *error);
void txf_groups_free(txf_groups *groups); /* Leaves it empty and usable. */

txf_status txf_group_has_member(txf_groups *groups, txf_group *group, txf_bytes id, bool *found, txf_error *error);

/* The member must live as long as the transaction. */
txf_status txf_group_add(txf_group *group, txf_member *member, bool is_request, txf_error *error);

/* Gives the group as a message: the key and headers of its request or else its last member, and the value
 * {"by": ID, "count": WANTED, "request": REQUEST, "members": [...]}. */
txf_status txf_group_close(txf_groups *groups, txf_group *group, txf_record *out, txf_error *error);

#endif
