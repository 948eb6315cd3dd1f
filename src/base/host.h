/* What the engine takes from its surroundings: time, randomness, a log and the request to stop. */
#ifndef TXF_BASE_HOST_H
#define TXF_BASE_HOST_H

#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/log.h"

typedef int64_t txf_time; /* Microseconds, on a clock that never goes back. */

#define TXF_MILLISECOND ((txf_time)1000)
#define TXF_SECOND ((txf_time)1000000)
#define TXF_NEVER INT64_MAX

struct txf_record;
struct txf_reply;

typedef struct txf_host {
    txf_time (*now)(struct txf_host *host);
    uint64_t (*random)(struct txf_host *host);
    void (*sleep)(txf_time duration);
    /* If it is set, `http` steps ask it and make no call. The record's topic is METHOD URL. */
    txf_status (*answer_http)(struct txf_host *host, const struct txf_record *call, struct txf_reply *answer,
                              txf_error *error);
    txf_log log;
    const char *directory; /* The flow file's. */
    atomic_bool stopping;
} txf_host;

void txf_host_init(txf_host *host); /* The real clock and the system's randomness. */

static inline txf_time txf_now(txf_host *host) {
    return host->now(host);
}

txf_time txf_steady_now(void); /* The real clock. */
int64_t txf_wall_milliseconds(void);

enum { TXF_TIMESTAMP_SIZE = 32 };
void txf_format_wall_time(char out[TXF_TIMESTAMP_SIZE]); /* As in 2027-01-02T15:04:05.678Z. */

/* A relative path is taken from the flow file's directory. */
const char *txf_resolve_path(const txf_host *host, const char *path, txf_arena *arena);

void txf_sleep(txf_time duration);

/* A condition, and a deadline for waiting on it, that do not follow the wall clock. */
void txf_condition_init(pthread_cond_t *condition);
struct timespec txf_deadline_after(txf_time wait);

/* A program's locale may write a half as 0,5. These give the calling thread C's numbers, and take that back. */
locale_t txf_use_plain_numbers(void);
void txf_restore_locale(locale_t earlier);

/* Starts a thread that takes none of the program's signals. */
pthread_t txf_start_thread(const char *name, void *(*run)(void *), void *argument);

/* False if it has not ended within `patience`, or a few ticks if that is less. */
bool txf_join_thread(pthread_t thread, txf_time patience);

/* `first`, doubled for each earlier failure, up to `longest`. */
txf_time txf_backoff(txf_time first, txf_time longest, uint32_t earlier_failures);

enum { TXF_UUID_SIZE = 37 };
void txf_uuid(txf_host *host, char out[TXF_UUID_SIZE]);

#endif
