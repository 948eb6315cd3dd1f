/* XA's ids and results, in txflow's terms. */
#include "resources/xa/thread.h"

enum { FORMAT = 0x74786601, GID_LENGTH = 60 };

txf_xa_id txf_xa_id_of(const txf_xid *xid) {
    txf_xa_id id = {FORMAT, (long)strlen(xid->gid), (long)strlen(xid->qualifier)};
    memcpy(id.data, xid->gid, (size_t)id.global_size);
    memcpy(id.data + id.global_size, xid->qualifier, (size_t)id.branch_size);
    return id;
}

void txf_xa_add_id(txf_xids *list, const txf_xa_id *id) {
    txf_xa_id whole = *id;
    /* After a crash Berkeley DB remembers only the data. Overlooking the branch would pass it for committed. */
    if (id->format == 0 && id->global_size == 0)
        whole = (txf_xa_id){FORMAT, GID_LENGTH, (long)strnlen(id->data + GID_LENGTH, TXF_GID_SIZE - 1)};
    if (whole.format == FORMAT && (size_t)whole.global_size < TXF_GID_SIZE && (size_t)whole.branch_size < TXF_GID_SIZE)
        txf_xids_add(list, (txf_bytes){id->data, (size_t)whole.global_size},
                     (txf_bytes){id->data + whole.global_size, (size_t)whole.branch_size});
}

const char *txf_xa_heuristic(int result) {
    static const char *const outcomes[] = {"mixed", "rolled back", "committed", "unknown"};
    return result >= XA_HEURMIX && result <= XA_HEURHAZ ? outcomes[result - XA_HEURMIX] : NULL;
}

#define RESULT(name, status, meaning) {#name, meaning, name, status}

txf_status txf_xa_fail(const txf_resource *resource, const char *call, int result, txf_error *error) {
    static const struct {
        const char *name, *meaning;
        int result;
        txf_status status;
    } results[] = {
        RESULT(XAER_OUTSIDE, TXF_BLOCKED, "the thread has work outside the transaction"),
        RESULT(XAER_DUPID, TXF_OUTAGE, "the branch exists already"),
        RESULT(XAER_RMFAIL, TXF_OUTAGE, "it is unavailable"),
        RESULT(XAER_PROTO, TXF_BLOCKED, "it did not expect the call"),
        RESULT(XAER_INVAL, TXF_BLOCKED, "it refused the arguments"),
        RESULT(XAER_NOTA, TXF_OUTAGE, "it does not know the branch"),
        RESULT(XAER_RMERR, TXF_OUTAGE, "it had an error"),
        RESULT(XAER_ASYNC, TXF_BLOCKED, "it has a call outstanding"),
        RESULT(XA_RETRY, TXF_OUTAGE, "it cannot do that now"),
        RESULT(XA_HEURMIX, TXF_UNKNOWN, "it has committed only a part"),
        RESULT(XA_HEURRB, TXF_FAILED, "it has rolled back on its own"),
        RESULT(XA_HEURCOM, TXF_UNKNOWN, "it has committed on its own"),
        RESULT(XA_HEURHAZ, TXF_UNKNOWN, "it may have ended the branch on its own"),
        RESULT(XA_RBROLLBACK, TXF_FAILED, "it has rolled back"),
        RESULT(XA_RBCOMMFAIL, TXF_OUTAGE, "it has rolled back after losing a connection"),
        RESULT(XA_RBDEADLOCK, TXF_RERUN, "it has rolled back after a deadlock"),
        RESULT(XA_RBINTEGRITY, TXF_FAILED, "it has rolled back for a constraint"),
        RESULT(XA_RBOTHER, TXF_FAILED, "it has rolled back"),
        RESULT(XA_RBPROTO, TXF_FAILED, "it has rolled back after an error in its protocol"),
        RESULT(XA_RBTIMEOUT, TXF_FAILED, "it has rolled back after a timeout"),
        RESULT(XA_RBTRANSIENT, TXF_RERUN, "it has rolled back, and another try may pass"),
    };
    for (size_t i = 0; i < TXF_COUNT(results); i++)
        if (results[i].result == result)
            return txf_fail_coded(error, results[i].status, results[i].name, "%s on \"%s\" gave %s: %s", call,
                                  resource->name, results[i].name, results[i].meaning);
    return txf_fail(error, TXF_OUTAGE, "%s on \"%s\" gave %d, which XA does not define there", call, resource->name,
                    result);
}
