#include "base/progress.h"

#include <stdio.h>
#include <unistd.h>

#define CLEAR_LINE "\033[K"
enum { WIDTH = 30 };

/* The cursor is left at the start of the line, so that a line of the log covers the bar. */
void txf_progress_show(txf_progress *progress, txf_host *host, const char *name, uint64_t done, uint64_t total) {
    if (txf_now(host) < progress->show_at)
        return;
    progress->shown = isatty(STDERR_FILENO);
    progress->show_at = progress->shown ? txf_now(host) + 100 * TXF_MILLISECOND : TXF_NEVER;
    if (!progress->shown)
        return;
    double share = total ? (double)done / (double)total : 1;
    txf_buffer clean = {0};
    txf_log_redact(&host->log, &clean, txf_bytes_of(name));
    fprintf(stderr, CLEAR_LINE "[%-*.*s] %3d%% of %.1f MB  %.24s\r", WIDTH, (int)(share * (double)WIDTH),
            "##############################", (int)(share * 100), (double)total / 1e6, txf_buffer_text(&clean));
    txf_buffer_free(&clean);
}

void txf_progress_end(txf_progress *progress) {
    if (progress->shown)
        fputs(CLEAR_LINE, stderr);
    *progress = (txf_progress){0};
}
