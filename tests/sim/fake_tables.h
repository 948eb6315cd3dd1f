/* The fake database's storage: rows, transactions at READ COMMITTED, and row locks.
 *
 * One thread runs everything, so nobody can wait for a lock. The holder is made to finish instead: its COMMIT
 * arrives if one is on its way, and otherwise its connection is ended, as txflow ends a frozen instance's. */
#ifndef SIM_FAKE_TABLES_H
#define SIM_FAKE_TABLES_H

#include "txn/branch.h"

#include "base/memory.h"

typedef enum fake_table {
    TABLE_POSITION,
    TABLE_HEAD,
    TABLE_JOURNAL,
    TABLE_INBOX,
    TABLE_DEAD_LETTER,
    TABLE_LEASE,
    TABLE_BOOKMARK,
    TABLE_POLL,
    TABLE_EVENT,
    TABLE_DECISION,
    TABLE_USER
} fake_table;

typedef struct fake_key {
    fake_table table;
    txf_bytes name, part;
    int64_t seq;
} fake_key;

/* The columns of all tables. Each uses a few. */
typedef struct fake_row {
    fake_key key;
    txf_bytes value, note;
    int64_t number, size, until;
    txf_checkpoint checkpoint;
    bool deleted;
    size_t committed_at; /* The number of the call. */
} fake_row;

typedef TXF_LIST(fake_row *) fake_rows;

/* A server process. */
typedef struct fake_backend {
    struct sim_world *world;
    struct fake_tables *tables;
    int64_t id;
    fake_rows writes; /* Not yet committed, and so locked. */
    bool ended;
    bool commit_on_its_way;
    txf_xid prepared_as; /* With a gid it belongs to no connection, and nothing makes it finish. */
    bool timed_out;      /* The last statement met such a one's lock. */
} fake_backend;

typedef struct fake_tables {
    bool created;
    fake_rows rows; /* In the order in which they were first committed. */
    TXF_LIST(fake_backend *) backends;
} fake_tables;

fake_backend *fake_backend_start(struct sim_world *world, fake_tables *tables);
void fake_backend_commit(fake_backend *backend);
void fake_backend_end(fake_backend *backend); /* Rolls back, unless its COMMIT is on its way. */

const fake_row *fake_read(const fake_backend *backend, fake_key key); /* NULL if there is none. */
/* Locks a row, and gives this transaction's version of it, which is `deleted` if there was none. */
fake_row *fake_lock(fake_backend *backend, fake_key key);

void fake_tables_deliver_commits(fake_tables *tables);
void fake_tables_free(fake_tables *tables);

#endif
