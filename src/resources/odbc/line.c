#include "resources/odbc/line.h"

#include "resources/odbc/handles.h"

#define LONGEST_GOODBYE TXF_SECOND
enum { MOST_KEPT_BYTES = 4 * 1024 * 1024 };

struct txf_odbc_line {
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool busy, closing;
    txf_odbc_request request;
};

static bool await_request(txf_odbc_line *line) {
    pthread_mutex_lock(&line->mutex);
    while (!line->busy && !line->closing)
        pthread_cond_wait(&line->changed, &line->mutex);
    bool closing = line->closing;
    pthread_mutex_unlock(&line->mutex);
    return !closing;
}

static void set_busy(txf_odbc_line *line, bool busy) {
    pthread_mutex_lock(&line->mutex);
    line->busy = busy;
    pthread_mutex_unlock(&line->mutex);
    pthread_cond_signal(&line->changed);
}

static void *serve(void *argument) {
    txf_odbc_line *line = argument;
    txf_odbc_handles *handles = NULL;
    txf_use_plain_numbers();
    while (await_request(line)) {
        txf_odbc_perform(&handles, &line->request);
        set_busy(line, false);
    }
    txf_odbc_disconnect(handles);
    txf_restore_locale(LC_GLOBAL_LOCALE);
    txf_arena_free(&line->request.arena);
    pthread_cond_destroy(&line->changed);
    pthread_mutex_destroy(&line->mutex);
    free(line);
    return NULL;
}

txf_odbc_line *txf_odbc_line_open(void) {
    txf_odbc_line *line = txf_alloc(sizeof *line);
    pthread_mutex_init(&line->mutex, NULL);
    txf_condition_init(&line->changed);
    line->thread = txf_start_thread("txf:odbc", serve, line);
    return line;
}

txf_odbc_request *txf_odbc_line_request(txf_odbc_line *line, txf_odbc_action action, txf_bytes text) {
    txf_odbc_request *request = &line->request;
    (request->arena.size > MOST_KEPT_BYTES ? txf_arena_free : txf_arena_reset)(&request->arena);
    *request = (txf_odbc_request){.action = action, .row_count = 1, .arena = request->arena};
    request->text = txf_arena_text(&request->arena, text);
    return request;
}

void txf_odbc_line_send(txf_odbc_line *line) {
    set_busy(line, true);
}

bool txf_odbc_line_wait(txf_odbc_line *line, txf_time wait) {
    struct timespec deadline = txf_deadline_after(wait);
    pthread_mutex_lock(&line->mutex);
    for (bool late = false; line->busy && !late;)
        late = pthread_cond_timedwait(&line->changed, &line->mutex, &deadline) != 0;
    bool done = !line->busy;
    pthread_mutex_unlock(&line->mutex);
    return done;
}

void txf_odbc_line_close(txf_odbc_line *line) {
    pthread_t thread = line->thread;
    pthread_mutex_lock(&line->mutex);
    bool busy = line->busy;
    line->closing = true;
    pthread_cond_signal(&line->changed);
    pthread_mutex_unlock(&line->mutex);
    struct timespec deadline = txf_deadline_after(LONGEST_GOODBYE);
    if (busy || pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline))
        pthread_detach(thread);
}
