/* The `admin` listener. It only reads, and never waits for a server. */
#ifndef TXF_ADMIN_SERVER_H
#define TXF_ADMIN_SERVER_H

#include "admin/report.h"

typedef struct txf_admin_source {
    void (*report)(void *context, txf_report *out); /* Fills `flows`, which is there, and the rest. */
    bool (*is_ready)(void *context);
    void *context;
} txf_admin_source;

typedef struct txf_admin txf_admin;

txf_status txf_admin_start(txf_admin **out, txf_file *file, txf_admin_source source, txf_error *error);
void txf_admin_stop(txf_admin *admin); /* Frees it. It may be NULL. */

#endif
