#include "store/errand.h"

static void *run(void *context) {
    txf_errand *errand = context;
    errand->status = txf_db_ensure(&errand->db, errand->resource, &errand->error);
    if (errand->status == TXF_OK)
        errand->status = errand->work(errand->context, errand->db, &errand->error);
    errand->over = true;
    return NULL;
}

void txf_errand_start(txf_errand *errand, txf_resource *resource, txf_errand_work *work, void *context) {
    TXF_CHECK(!errand->started);
    *errand = (txf_errand){.started = true, .db = errand->db, .resource = resource, .work = work, .context = context};
    errand->thread = txf_start_thread("txf:errand", run, errand);
}

txf_status txf_errand_finish(txf_errand *errand, txf_error *error) {
    if (!errand->started)
        return TXF_OK;
    pthread_join(errand->thread, NULL);
    errand->started = false;
    if (errand->status != TXF_OK)
        *error = errand->error;
    return errand->status;
}

void txf_errand_close(txf_errand *errand) {
    txf_error ignored;
    txf_errand_finish(errand, &ignored);
    txf_db_close(&errand->db);
}
