#include "base/progress.h"

#include <stdio.h>
#include <unistd.h>

#define CLEAR_LINE "\033[K"
enum { WIDTH = 30 };

static bool is_due(txf_progress *progress, txf_host *host) {
    if (txf_now(host) < progress->show_at)
        return false;
    progress->shown = isatty(STDERR_FILENO) && !host->log.json;
    progress->show_at = progress->shown ? txf_now(host) + 100 * TXF_MILLISECOND : TXF_NEVER;
    return progress->shown;
}

/* The cursor is left at the start of the line, so that a line of the log covers the bar. */
static void draw(double share, const char *whole) {
    fprintf(stderr, CLEAR_LINE "[%-*.*s] %3d%% of %s\r", WIDTH, (int)(share * (double)WIDTH),
            "##############################", (int)(share * 100), whole);
}

void txf_progress_show_share(txf_progress *progress, txf_host *host, double share, const char *whole) {
    if (is_due(progress, host))
        draw(share, whole);
}

void txf_progress_show(txf_progress *progress, txf_host *host, const char *name, uint64_t done, uint64_t total) {
    if (!is_due(progress, host))
        return;
    txf_buffer clean = {0};
    txf_log_redact(&host->log, &clean, txf_bytes_of(name));
    char whole[64];
    snprintf(whole, sizeof whole, "%.1f MB  %.24s", (double)total / 1e6, txf_buffer_text(&clean));
    draw(total ? (double)done / (double)total : 1, whole);
    txf_buffer_free(&clean);
}

void txf_progress_end(txf_progress *progress) {
    if (progress->shown)
        fputs(CLEAR_LINE, stderr);
    *progress = (txf_progress){0};
}
