#include "base/recent.h"

#include "base/host.h"

txf_recent *txf_recent_new(void) {
    txf_recent *recent = txf_alloc(sizeof *recent);
    pthread_mutex_init(&recent->mutex, NULL);
    return recent;
}

static void clear(txf_line *line) {
    free(line->who);
    free(line->text);
}

void txf_recent_free(txf_recent *recent) {
    for (size_t i = 0; recent && i < TXF_RECENT_LINES; i++)
        clear(&recent->lines[i]);
    free(recent);
}

void txf_recent_add(txf_recent *recent, const char *who, txf_bytes text) {
    pthread_mutex_lock(&recent->mutex);
    txf_line *line = &recent->lines[recent->count++ % TXF_RECENT_LINES];
    clear(line);
    *line = (txf_line){txf_wall_milliseconds(), txf_copy_text(txf_bytes_of(who)), txf_copy_text(text)};
    pthread_mutex_unlock(&recent->mutex);
}

const txf_line *txf_recent_at(const txf_recent *recent, size_t age) {
    return age < TXF_MIN(recent->count, (size_t)TXF_RECENT_LINES)
               ? &recent->lines[(recent->count - 1 - age) % TXF_RECENT_LINES]
               : NULL;
}
