#ifndef TXF_BASE_CHECK_H
#define TXF_BASE_CHECK_H

/* A broken invariant aborts, in release builds too: recovery is the path known to be safe. */
#define TXF_CHECK(condition) ((condition) ? (void)0 : txf_abort(__FILE__, __LINE__, #condition))

#define TXF_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TXF_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TXF_MAX(a, b) ((a) > (b) ? (a) : (b))
#define TXF_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

[[noreturn]] void txf_abort(const char *file, int line, const char *condition);

#endif
