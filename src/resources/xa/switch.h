/* The binary interface of the X/Open XA specification, with the platform's own `long`. */
#ifndef TXF_RESOURCES_XA_SWITCH_H
#define TXF_RESOURCES_XA_SWITCH_H

#include <txflow/error.h>

typedef struct txf_xa_id {
    long format; /* -1 in the null id. */
    long global_size, branch_size;
    char data[128];
} txf_xa_id;

typedef int txf_xa_entry(txf_xa_id *id, int manager, long flags);

typedef struct txf_xa_switch {
    char name[32];
    long flags, version;
    int (*open)(char *information, int manager, long flags);
    int (*close)(char *information, int manager, long flags);
    txf_xa_entry *start, *end, *rollback, *prepare, *commit;
    int (*recover)(txf_xa_id *ids, long count, int manager, long flags);
    txf_xa_entry *forget;
    int (*complete)(int *handle, int *result, int manager, long flags);
} txf_xa_switch;

enum {
    TMNOFLAGS = 0,
    TMREGISTER = 1, /* A switch's. */
    TMENDRSCAN = 0x00800000,
    TMSTARTRSCAN = 0x01000000,
    TMSUSPEND = 0x02000000,
    TMSUCCESS = 0x04000000,
    TMRESUME = 0x08000000,
    TMFAIL = 0x20000000,
    TMONEPHASE = 0x40000000,
};

enum {
    XAER_OUTSIDE = -9,
    XAER_DUPID = -8,
    XAER_RMFAIL = -7,
    XAER_PROTO = -6,
    XAER_INVAL = -5,
    XAER_NOTA = -4,
    XAER_RMERR = -3,
    XAER_ASYNC = -2,
    XA_OK = 0,
    XA_RDONLY = 3,
    XA_RETRY = 4,
    XA_HEURMIX = 5,
    XA_HEURRB = 6,
    XA_HEURCOM = 7,
    XA_HEURHAZ = 8,
    XA_RBROLLBACK = 100,
    XA_RBCOMMFAIL = 101,
    XA_RBDEADLOCK = 102,
    XA_RBINTEGRITY = 103,
    XA_RBOTHER = 104,
    XA_RBPROTO = 105,
    XA_RBTIMEOUT = 106,
    XA_RBTRANSIENT = 107,
};

/* A resource manager with TMREGISTER calls these, and gets the results below. */
TXF_API int ax_reg(int manager, txf_xa_id *id, long flags);
TXF_API int ax_unreg(int manager, long flags);

enum { TMER_PROTO = -3, TMER_INVAL = -2, TM_OK = 0, TM_RESUME = 1 };

#endif
