/* Work that runs on a thread and a connection of its own, while its owner does something else. */
#ifndef TXF_STORE_ERRAND_H
#define TXF_STORE_ERRAND_H

#include "store/db.h"

typedef txf_status txf_errand_work(void *context, txf_db *db, txf_error *error);

/* Zero is an errand that has never run. */
typedef struct txf_errand {
    bool started; /* And not yet finished by its owner. */
    atomic_bool over;
    txf_db *db;
    txf_resource *resource;
    txf_errand_work *work;
    void *context;
    pthread_t thread;
    txf_status status;
    txf_error error;
} txf_errand;

void txf_errand_start(txf_errand *errand, txf_resource *resource, txf_errand_work *work, void *context);

/* Waits for the work and gives its outcome, or TXF_OK if none has been started. */
txf_status txf_errand_finish(txf_errand *errand, txf_error *error);

/* Waits for the work, whatever its outcome, and closes the connection. */
void txf_errand_close(txf_errand *errand);

#endif
