/* Before a journal row's lines are appended to a file, the file's length is noted in the database. A second delivery
 * of that row finds the note, sees how much is there already, and appends only the rest. */
#include "resources/file/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/text.h"
#include "store/db.h"
#include "txn/txn.h"

typedef struct output {
    const char *path;
    txf_buffer lines;
} output;

typedef struct delivery {
    txf_resource *resource;
    txf_db *db; /* NULL if the lines are appended without a note. */
    const char *flow;
    uint64_t seq;
    txf_arena arena;
} delivery;

static txf_status fail(const char *path, txf_error *error) {
    return txf_fail(error, TXF_BLOCKED, "could not append to \"%s\": %m", path);
}

/* The bytes of `lines` that are at `from` already, or 0 if something else is there. */
static size_t count_written(int file, off_t from, txf_bytes lines) {
    char chunk[16384];
    size_t same = 0;
    for (ssize_t size; same < lines.size; same += (size_t)size) {
        size = pread(file, chunk, TXF_MIN(sizeof chunk, lines.size - same), from + (off_t)same);
        if (size == 0)
            break;
        if (size < 0 || memcmp(chunk, lines.data + same, (size_t)size) != 0)
            return 0;
    }
    return same;
}

/* `text` starts with a line break, which is needed only if the file's last line before `from` has none. */
static txf_bytes lines_at(int file, off_t from, txf_bytes text) {
    char last = '\n';
    bool unfinished = from > 0 && pread(file, &last, 1, from - 1) == 1 && last != '\n';
    return (txf_bytes){text.data + !unfinished, text.size - !unfinished};
}

static txf_status skip_written(delivery *self, const output *to, int file, txf_bytes *lines, txf_error *error) {
    txf_rows noted;
    txf_bytes arguments[] = {txf_bytes_of(self->flow), txf_bytes_of(to->path),
                             txf_arena_integer(&self->arena, (int64_t)self->seq),
                             txf_arena_integer(&self->arena, lseek(file, 0, SEEK_END))};
    TXF_RETURN_ON_ERROR(
        txf_db_query(self->db, &self->db->dialect->plan_append, arguments, &noted, &self->arena, error));
    bool overtaken = (uint64_t)txf_cell_integer(&noted, 0, 0) > self->seq; /* By a successor, while this was frozen. */
    off_t from = txf_cell_integer(&noted, 0, 1);
    txf_bytes planned = lines_at(file, from, txf_buffer_bytes(&to->lines));
    size_t written = overtaken ? planned.size : count_written(file, from, planned);
    if (written)
        *lines = (txf_bytes){planned.data + written, planned.size - written};
    return TXF_OK;
}

static txf_status write_lines(delivery *self, const output *to, int file, txf_error *error) {
    if (flock(file, self->db ? LOCK_EX | LOCK_NB : LOCK_EX))
        return txf_fail(error, TXF_RERUN, "another writer has locked \"%s\"", to->path);
    txf_bytes lines = lines_at(file, lseek(file, 0, SEEK_END), txf_buffer_bytes(&to->lines));
    if (self->db)
        TXF_RETURN_ON_ERROR(skip_written(self, to, file, &lines, error));
    while (lines.size) {
        ssize_t written = write(file, lines.data, lines.size);
        if (written < 0 && errno != EINTR)
            return fail(to->path, error);
        lines = written > 0 ? (txf_bytes){lines.data + written, lines.size - (size_t)written} : lines;
    }
    return fdatasync(file) ? fail(to->path, error) : TXF_OK;
}

static const char *folder_of(const char *path, txf_arena *arena) {
    const char *slash = strrchr(path, '/');
    return slash ? txf_arena_text(arena, txf_bytes_between(path, slash + 1)) : ".";
}

static txf_status append(delivery *self, const output *to, txf_error *error) {
    const char *path = txf_resolve_path(self->resource->host, to->path, &self->arena);
    bool is_new = access(path, F_OK) != 0;
    int file = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0)
        return fail(to->path, error);
    int folder = is_new ? open(folder_of(path, &self->arena), O_RDONLY | O_CLOEXEC) : -1;
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    txf_status status = write_lines(self, to, file, error);
    close(file);
    return status;
}

static txf_status deliver(txf_resource *resource, txf_db *db, const char *flow, txf_position row,
                          const txf_records *records, txf_error *error) {
    delivery self = {.resource = resource, .db = db, .flow = flow, .seq = row.major};
    txf_map by_path = {0};
    for (const txf_record *record = records->items; record < records->items + records->count; record++) {
        output *to = txf_map_get(&by_path, record->topic);
        if (!to) {
            to = txf_arena_zeroed(&self.arena, sizeof *to);
            to->path = txf_arena_text(&self.arena, record->topic);
            txf_buffer_add_char(&to->lines, '\n');
            txf_map_put(&by_path, record->topic, to);
        }
        txf_add_line(&to->lines, record->value);
    }
    txf_status status = TXF_OK;
    for (size_t i = 0; i < by_path.capacity; i++) {
        output *to = by_path.entries[i].value;
        if (to && status == TXF_OK)
            status = append(&self, to, error);
        if (to)
            txf_buffer_free(&to->lines);
    }
    txf_map_free(&by_path);
    txf_arena_free(&self.arena);
    return status;
}

typedef struct file_session {
    txf_session base;
    txf_resource *resource;
    txf_map admitted; /* In this transaction. */
    txf_arena arena;
} file_session;

static void forget(txf_session *session) {
    txf_map_free(&((file_session *)session)->admitted);
    txf_arena_free(&((file_session *)session)->arena);
}

static txf_status prepare(txf_session *session, txf_error *) {
    forget(session);
    return TXF_OK;
}

/* A line that cannot be written would hold up the journal, so its path is tried before the commit. */
static txf_status admit(txf_session *session, const txf_record *record, txf_error *error) {
    file_session *self = (file_session *)session;
    if (txf_map_get(&self->admitted, record->topic))
        return TXF_OK;
    const char *given = txf_arena_text(&self->arena, record->topic);
    const char *path = txf_resolve_path(self->resource->host, given, &self->arena);
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    if (exists && !S_ISREG(facts.st_mode))
        errno = S_ISDIR(facts.st_mode) ? EISDIR : EINVAL;
    if (exists ? !S_ISREG(facts.st_mode) || access(path, R_OK | W_OK)
               : errno != ENOENT || access(folder_of(path, &self->arena), W_OK | X_OK)) {
        fail(given, error);
        return txf_error_reclass(error, record->topic_is_literal ? TXF_BLOCKED : TXF_FAILED);
    }
    txf_map_put(&self->admitted, txf_bytes_of(given), self);
    return TXF_OK;
}

/* It decides only for a step that commits at once, or in an ordered commit. */
static txf_status commit(txf_session *session, txf_txn *txn, txf_error *error) {
    return deliver(((file_session *)session)->resource, NULL, NULL, (txf_position){0}, &txn->staged[0], error);
}

static void close_session(txf_session *session) {
    forget(session);
    free(session);
}

static txf_session *open_session(txf_resource *resource, const txf_plan *plan) {
    static const txf_session_ops ops = {
        .prepare = prepare,
        .shrink = forget,
        .close = close_session,
        .admit = admit,
        .vouch = txf_session_agree,
        .claim = txf_session_claim_nothing,
        .commit = commit,
        .rollback = forget,
    };
    (void)plan;
    file_session *self = txf_alloc(sizeof *self);
    *self = (file_session){.base.ops = &ops, .resource = resource};
    return &self->base;
}

const txf_resource_type txf_file_sink_type = {
    .name = "file",
    .role = TXF_BROKER,
    .open_session = open_session,
    .deliver = deliver,
};
