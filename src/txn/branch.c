#include "txn/branch.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

/* A gid is PREFIX DECIDER - TIME - TOKEN. */
enum { DECIDER_DIGITS = 24, TIME_DIGITS = 11, TOKEN_DIGITS = 15, TAIL = TIME_DIGITS + 1 + TOKEN_DIGITS };

static size_t write_head(char out[TXF_GID_SIZE], const char *decider) {
    size_t size = (size_t)snprintf(out, TXF_GID_SIZE, TXF_GID_PREFIX);
    for (size_t end = size + DECIDER_DIGITS; *decider && size < end; decider++)
        if (txf_is_name_part(*decider))
            out[size++] = *decider;
    out[size++] = '-';
    return size;
}

void txf_gid_make(char out[TXF_GID_SIZE], const char *decider, txf_host *host) {
    size_t size = write_head(out, decider);
    snprintf(out + size, TXF_GID_SIZE - size, "%0*" PRIx64 "-%0*" PRIx64, TIME_DIGITS,
             (uint64_t)txf_wall_milliseconds(), TOKEN_DIGITS, host->random(host) % TXF_GID_TOKENS);
}

bool txf_gid_names(const char *gid, const char *decider) {
    char head[TXF_GID_SIZE];
    size_t size = write_head(head, decider);
    return strlen(gid) == size + TAIL && memcmp(gid, head, size) == 0;
}

static uint64_t number_before_end(const char *gid, size_t distance) {
    return strlen(gid) < distance ? 0 : strtoull(gid + strlen(gid) - distance, NULL, 16);
}

int64_t txf_gid_time(const char *gid) {
    return (int64_t)number_before_end(gid, TAIL);
}

uint64_t txf_gid_token(const char *gid) {
    return number_before_end(gid, TOKEN_DIGITS);
}

static bool is_plain(txf_bytes text) {
    for (size_t i = 0; i < text.size; i++)
        if (!txf_is_name_part(text.data[i]) && text.data[i] != '-')
            return false;
    return text.size > 0 && text.size < TXF_GID_SIZE;
}

void txf_xids_add(txf_xids *list, txf_bytes gid, txf_bytes qualifier) {
    if (!is_plain(gid) || !is_plain(qualifier) || !txf_bytes_start_with(gid, TXF_LITERAL(TXF_GID_PREFIX)))
        return;
    txf_xid *xid = TXF_APPEND(*list);
    *xid = (txf_xid){};
    memcpy(xid->gid, gid.data, gid.size);
    memcpy(xid->qualifier, qualifier.data, qualifier.size);
}
