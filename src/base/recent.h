/* The latest warnings and errors of the log, for the status page. Safe on any thread. */
#ifndef TXF_BASE_RECENT_H
#define TXF_BASE_RECENT_H

#include <pthread.h>

#include "base/bytes.h"

enum { TXF_RECENT_LINES = 200 };

typedef struct txf_line {
    int64_t time; /* Milliseconds since 1970. */
    char *who, *text;
} txf_line;

typedef struct txf_recent {
    pthread_mutex_t mutex; /* A reader takes it too. */
    txf_line lines[TXF_RECENT_LINES];
    size_t count; /* Ever added. */
} txf_recent;

txf_recent *txf_recent_new(void);
void txf_recent_free(txf_recent *recent); /* It may be NULL. */
void txf_recent_add(txf_recent *recent, const char *who, txf_bytes text);

/* 0 is the latest. NULL past the oldest. */
const txf_line *txf_recent_at(const txf_recent *recent, size_t age);

#endif
