/* A progress bar on standard error, if that is a terminal. Zero is one that has not been shown. */
#ifndef TXF_BASE_PROGRESS_H
#define TXF_BASE_PROGRESS_H

#include "base/host.h"

typedef struct txf_progress {
    txf_time show_at;
    bool shown;
} txf_progress;

void txf_progress_show_share(txf_progress *progress, txf_host *host, double share, const char *whole);
/* For the bytes of a file. */
void txf_progress_show(txf_progress *progress, txf_host *host, const char *name, uint64_t done, uint64_t total);
void txf_progress_end(txf_progress *progress);

#endif
