/* XA's calls carry no handle, so a resource manager's state belongs to the thread that calls it.
 *
 * X1  A thread opens a manager before any other call, and closes it when it exits.
 * X2  Only a thread's latest association is active. Those before it are suspended. */
#ifndef TXF_RESOURCES_XA_THREAD_H
#define TXF_RESOURCES_XA_THREAD_H

#include "resources/xa/switch.h"
#include "resources/xa/xa.h"

enum { TXF_XA_LONGEST_INFORMATION = 255 };

typedef struct txf_xa_config {
    const char *library, *symbol, *open, *close;
} txf_xa_config;

/* A resource's `shared`. */
typedef struct txf_xa_manager {
    int number;
    pthread_rwlock_t ending; /* Recovery takes it alone, so that no two threads end one branch at once. */
} txf_xa_manager;

/* One thread's use of one manager. It needs nothing of the resource, which it may outlive. */
typedef struct txf_xa_thread {
    struct txf_xa_thread *next;
    const txf_xa_switch *entries;
    int manager;
    char close[TXF_XA_LONGEST_INFORMATION + 1];
    bool open;
    bool failed;  /* It has to be opened again. */
    bool outside; /* The manager has registered for work outside any transaction. */
    struct txf_xa_association *latest;
} txf_xa_thread;

typedef struct txf_xa_association txf_xa_association;

int txf_xa_next_number(void);

txf_status txf_xa_thread_of(txf_xa_thread **out, txf_resource *resource, txf_error *error);
txf_xa_thread *txf_xa_find_thread(const txf_resource *resource); /* NULL if this thread has not used it. */
void txf_xa_close_here(const txf_resource *resource);

int txf_xa_call(txf_xa_thread *thread, txf_xa_entry *entry, const txf_xa_id *id, long flags);

/* Gives XA_OK, or else the result that has stopped it. */
int txf_xa_scan(txf_xa_thread *thread, txf_xids *prepared);

/* Makes the thread's work on the manager a part of this branch. *out is NULL unless it gives XA_OK. */
int txf_xa_associate(txf_xa_association **out, txf_xa_thread *thread, const txf_xa_id *id);
bool txf_xa_has_begun(const txf_xa_association *association); /* False until a dynamic manager has registered. */

/* Both free it. One that is another thread's can only be abandoned, and that thread rolls it back. */
bool txf_xa_is_here(const txf_xa_association *association, const txf_xa_thread *thread);
int txf_xa_dissociate(txf_xa_association *association, txf_xa_thread *thread, long flags);
void txf_xa_abandon(txf_xa_association *association);

/* Takes up the latest association again, once the branch that suspended it has ended. */
void txf_xa_resume(txf_xa_thread *thread);

/* results.c */
txf_xa_id txf_xa_id_of(const txf_xid *xid);
void txf_xa_add_id(txf_xids *list, const txf_xa_id *id);
const char *txf_xa_heuristic(int result); /* NULL unless it is a heuristic outcome. */
txf_status txf_xa_fail(const txf_resource *resource, const char *call, int result, txf_error *error);

static inline bool txf_xa_rolled_back(int result) {
    return result >= XA_RBROLLBACK && result <= XA_RBTRANSIENT;
}

#endif
