/* Lines to a topic. What has been read is committed whenever the input pauses. */
#include "app/app.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/text.h"

enum { READ_SIZE = 256 * 1024, BATCH_SIZE = 2 << 20, LONGEST_LINE = 64 << 20, MOST_TRIES = 3 };

typedef struct sender {
    txf_txn txn;
    txf_resource *broker;
    txf_bytes topic;
    size_t lines_sent; /* Blank ones too. */
} sender;

/* Stages whole lines, up to the first that is refused. *text is left as what has been staged. */
static txf_status stage(sender *self, txf_bytes *text, size_t *lines, txf_error *error) {
    const char *end = text->data + text->size;
    *lines = 0;
    for (const char *at = text->data, *next; at < end; at = next + 1, ++*lines) {
        next = memchr(at, '\n', (size_t)(end - at));
        txf_bytes line = txf_bytes_between(at, next - (next > at && next[-1] == '\r'));
        txf_record record = {.topic = self->topic, .partition = TXF_ANY_PARTITION, .topic_is_literal = true};
        record.value = self->lines_sent + *lines ? line : txf_without_bom(line);
        if (txf_trim(record.value).size && txf_txn_send(&self->txn, self->broker, &record, error)) {
            *text = txf_bytes_between(text->data, at);
            return error->status;
        }
    }
    return TXF_OK;
}

static txf_status commit_lines(sender *self, txf_bytes text, txf_error *error) {
    txf_status refusal = TXF_OK;
    txf_error why;
    for (int tries = 1;; tries++) {
        if (!self->txn.claimed)
            TXF_RETURN_ON_ERROR(txf_txn_claim(&self->txn, NULL, error));
        size_t lines = 0;
        txf_status status = txf_txn_begin(&self->txn, false, error);
        if (status == TXF_OK) {
            txf_status staged = stage(self, &text, &lines, &why);
            refusal = staged ? staged : refusal;
            status = txf_txn_end(&self->txn, TXF_OK, error);
        }
        if (status == TXF_OK) {
            self->lines_sent += lines;
            if (refusal)
                *error = why;
            return refusal;
        }
        if (status != TXF_RERUN && (status != TXF_OUTAGE || tries > MOST_TRIES))
            return status;
    }
}

static bool is_readable(int input, int timeout_ms) {
    return poll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, timeout_ms) > 0;
}

static txf_status send_all(sender *self, int input, txf_buffer *pending, txf_error *error) {
    for (bool ended = false; !ended;) {
        if (self->broker->host->stopping)
            return txf_fail(error, TXF_FAILED, "interrupted");
        if (!is_readable(input, 100))
            continue;
        ssize_t size = read(input, txf_buffer_reserve(pending, READ_SIZE), READ_SIZE);
        if (size < 0 && errno != EINTR && errno != EAGAIN)
            return txf_fail(error, TXF_FAILED, "could not read the input: %m");
        pending->size += size > 0 ? (size_t)size : 0;
        ended = size == 0;
        if (ended && pending->size && pending->data[pending->size - 1] != '\n')
            txf_buffer_add_char(pending, '\n');
        if (!ended && pending->size < BATCH_SIZE && is_readable(input, 2))
            continue;
        if (self->lines_sent == 0 && pending->size >= 2 &&
            txf_is_one_of((txf_bytes){pending->data, 2}, "\xff\xfe \xfe\xff"))
            return txf_fail(error, TXF_FAILED, "the input is UTF-16, and must be UTF-8");
        const char *last = memrchr(pending->data, '\n', pending->size);
        if (!last && pending->size > LONGEST_LINE)
            return txf_fail(error, TXF_FAILED, "the line is longer than 64 MB");
        if (!last)
            continue;
        size_t whole = (size_t)(last + 1 - pending->data);
        TXF_RETURN_ON_ERROR(commit_lines(self, (txf_bytes){pending->data, whole}, error));
        memmove(pending->data, last + 1, pending->size -= whole);
    }
    return TXF_OK;
}

txf_status txf_app_send(txf_app *app, const char *resource, const char *topic, int input, txf_error *error) {
    sender self = {.topic = txf_bytes_of(topic)};
    TXF_RETURN_ON_ERROR(txf_app_broker(app, resource, topic, &self.broker, error));
    txf_plan plan;
    txf_needs needs = {.flow = "send", .writes = &(txf_write){self.broker, NULL}, .write_count = 1};
    TXF_RETURN_ON_ERROR(txf_plan_make(&plan, &needs, error));
    plan.is_part = true; /* It writes to no journal. */
    txf_txn_init(&self.txn, &plan);
    txf_buffer pending = {0};
    txf_status status = send_all(&self, input, &pending, error);
    txf_txn_free(&self.txn);
    txf_buffer_free(&pending);
    if (status == TXF_OK)
        return TXF_OK;
    txf_error_prefix(error,
                     status == TXF_UNKNOWN ? "some lines from line %zu on may have been sent"
                     : self.lines_sent     ? "line %zu and those after it were not sent"
                                           : "nothing was sent, from line %zu on",
                     self.lines_sent + 1);
    return txf_error_reclass(error, TXF_FAILED);
}
