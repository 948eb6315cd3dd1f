#include "base/host.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

static txf_time read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * TXF_SECOND + now.tv_nsec / 1000;
}

txf_time txf_steady_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

static txf_time system_now(txf_host *) {
    return txf_steady_now();
}

static uint64_t system_random(txf_host *) {
    uint64_t value = 0;
    int failed = getentropy(&value, sizeof value);
    TXF_CHECK(!failed);
    return value;
}

void txf_host_init(txf_host *host) {
    *host = (txf_host){.now = system_now, .random = system_random, .sleep = txf_sleep, .log = {.level = TXF_LOG_INFO}};
}

int64_t txf_wall_milliseconds(void) {
    return read_clock(CLOCK_REALTIME) / TXF_MILLISECOND;
}

void txf_format_wall_time(char out[TXF_TIMESTAMP_SIZE]) {
    txf_time now = read_clock(CLOCK_REALTIME);
    struct tm fields;
    size_t size =
        strftime(out, TXF_TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", gmtime_r(&(time_t){now / TXF_SECOND}, &fields));
    snprintf(out + size, TXF_TIMESTAMP_SIZE - size, ".%03dZ", (int)(now % TXF_SECOND / TXF_MILLISECOND));
}

const char *txf_resolve_path(const txf_host *host, const char *path, txf_arena *arena) {
    return path[0] == '/' || !host->directory ? path : txf_arena_printf(arena, "%s/%s", host->directory, path);
}

void txf_sleep(txf_time duration) {
    if (duration > 0)
        nanosleep(&(struct timespec){duration / TXF_SECOND, duration % TXF_SECOND * 1000}, NULL);
}

void txf_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

struct timespec txf_deadline_after(txf_time wait) {
    txf_time at = read_clock(CLOCK_MONOTONIC) + wait;
    return (struct timespec){at / TXF_SECOND, at % TXF_SECOND * 1000};
}

txf_time txf_backoff(txf_time first, txf_time longest, uint32_t earlier_failures) {
    for (uint32_t i = 0; i < earlier_failures && first > 0 && first < longest; i++)
        first *= 2;
    return TXF_MIN(first, longest);
}

void txf_uuid(txf_host *host, char out[TXF_UUID_SIZE]) {
    uint64_t high = host->random(host);
    uint64_t low = host->random(host);
    snprintf(out, TXF_UUID_SIZE, "%08" PRIx64 "-%04" PRIx64 "-4%03" PRIx64 "-%04" PRIx64 "-%012" PRIx64, high >> 32,
             high >> 16 & 0xffff, high & 0xfff, (low >> 48 & 0x3fff) | 0x8000, low & 0xffffffffffffU);
}

locale_t txf_use_plain_numbers(void) {
    return uselocale(newlocale(LC_NUMERIC_MASK, "C", duplocale(LC_GLOBAL_LOCALE)));
}

void txf_restore_locale(locale_t earlier) {
    freelocale(uselocale(earlier));
}

pthread_t txf_start_thread(const char *name, void *(*run)(void *), void *argument) {
    static const int faults[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    sigset_t blocked;
    sigset_t earlier;
    sigfillset(&blocked);
    for (size_t i = 0; i < TXF_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &earlier);
    pthread_t thread;
    int failed = pthread_create(&thread, NULL, run, argument);
    TXF_CHECK(!failed);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    pthread_setname_np(thread, name);
    return thread;
}

/* ThreadSanitizer does not know pthread_clockjoin_np(). */
bool txf_join_thread(pthread_t thread, txf_time patience) {
    txf_time deadline = read_clock(CLOCK_MONOTONIC) + TXF_MAX(patience, 100 * TXF_MILLISECOND);
    for (; pthread_tryjoin_np(thread, NULL); txf_sleep(TXF_MILLISECOND))
        if (read_clock(CLOCK_MONOTONIC) > deadline)
            return false;
    return true;
}
