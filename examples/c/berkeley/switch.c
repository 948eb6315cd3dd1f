/* Berkeley DB 5.3's db_xa_switch does not survive a crash. Its xa_commit does not flush the log, and it answers
 * XAER_PROTO for a branch that was prepared before the crash. This switch is the same, with those two mended.
 *
 *     cc -shared -fPIC -o libberkeley-switch.so switch.c -ldb
 */
#include <db.h>
#include <string.h>

enum { XA_OK = 0, XAER_RMFAIL = -7, XAER_PROTO = -6, MOST_BRANCHES = 1024 };

typedef struct xid {
    long format, global_size, branch_size;
    char data[DB_GID_SIZE];
} xid;

typedef int xa_entry(xid *id, int manager, long flags);

typedef struct xa_switch {
    char name[32];
    long flags, version;
    xa_entry *open, *close, *start, *end, *rollback, *prepare, *commit;
    int (*recover)(xid *ids, long count, int manager, long flags);
    xa_entry *forget, *complete;
} xa_switch;

extern const xa_switch db_xa_switch;
/* NOLINTNEXTLINE(misc-use-internal-linkage): txflow finds it by name. */
[[gnu::visibility("default")]] xa_switch berkeley_switch;

static int end_recovered(DB_ENV *environment, const xid *id, bool commits) {
    DB_PREPLIST branches[MOST_BRANCHES];
    long count = 0;
    int result =
        environment->txn_recover(environment, branches, MOST_BRANCHES, &count, DB_FIRST) ? XAER_RMFAIL : XAER_PROTO;
    for (long i = 0; i < count; i++) {
        DB_TXN *branch = branches[i].txn;
        if (memcmp(branches[i].gid, id->data, DB_GID_SIZE) != 0)
            branch->discard(branch, 0);
        else
            result = (commits ? branch->commit(branch, 0) : branch->abort(branch)) ? XAER_RMFAIL : XA_OK;
    }
    return result;
}

static DB_ENV *find_environment(void) {
    DB *db; /* The only way to the switch's. */
    if (db_create(&db, NULL, DB_XA_CREATE))
        return NULL;
    DB_ENV *environment = db->get_env(db);
    db->close(db, 0);
    return environment;
}

/* A branch that the scan lacks must not come back after a crash. */
static int recover(xid *ids, long count, int manager, long flags) {
    int result = db_xa_switch.recover(ids, count, manager, flags);
    DB_ENV *environment = find_environment();
    return environment && environment->log_flush(environment, NULL) == 0 ? result : XAER_RMFAIL;
}

static int finish(xid *id, int manager, long flags, bool commits) {
    DB_ENV *environment = find_environment();
    if (!environment)
        return XAER_RMFAIL;
    int result = (commits ? db_xa_switch.commit : db_xa_switch.rollback)(id, manager, flags);
    if (result == XAER_PROTO && !flags)
        result = end_recovered(environment, id, commits);
    return result == XA_OK && commits && environment->log_flush(environment, NULL) ? XAER_RMFAIL : result;
}

static int commit(xid *id, int manager, long flags) {
    return finish(id, manager, flags, true);
}

static int rollback(xid *id, int manager, long flags) {
    return finish(id, manager, flags, false);
}

[[gnu::constructor]] static void fill_switch(void) {
    berkeley_switch = db_xa_switch;
    berkeley_switch.recover = recover;
    berkeley_switch.commit = commit;
    berkeley_switch.rollback = rollback;
}
