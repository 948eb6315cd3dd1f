/* What each statement does. store/db.h gives their parameters and columns. */
#include "fake_db.h"

#include "fake_poll.h"

const txf_dialect fake_dialect = {
    .create_tables = "create_tables",
    .has_tables = {"has_tables", ""},
    .read_schema = {"read_schema", ""},
    .begin = {"BEGIN", ""},
    .commit = {"COMMIT", ""},
    .share_turn = {"share_turn", "t"},
    .take_turn = {"take_turn", "t"},
    .claim_position = {"claim_position", "tt"},
    .move_position = {"move_position", "ttttttttttt"},
    .find_ids = {"find_ids", "tl"},
    .insert_id = {"insert_id", "tb"},
    .insert_dead_letter = {"insert_dead_letter", "ttbbbtt"},
    .create_head = {"create_head", "ttt"},
    .read_head = {"read_head", "tt"},
    .append_journal = {"append_journal", "ttttb"},
    .read_journal = {"read_journal", "tttt"},
    .find_journal = {"find_journal", "ttt"},
    .trim_journal = {"trim_journal", "ttt"},
    .journal_depth = {"journal_depth", "t"},
    .insert_decision = {"insert_decision", "ttt"},
    .read_decisions = {"read_decisions", ""},
    .drop_decision = {"drop_decision", "t"},
    .take_lease = {"take_lease", "ttt"},
    .drop_lease = {"drop_lease", "tt"},
    .poll = &fake_poll_dialect,
};

const txf_statement fake_insert_item = {"INSERT INTO items (key, value, parent) VALUES ($1, $2, $3)", "ttt",
                                        "flow.yaml:1:1"};
const txf_statement fake_read_bookmark = {"read_bookmark", "t"};
const txf_statement fake_write_bookmark = {"write_bookmark", "tttt"};

static void has_tables(const query *q) {
    if (q->backend->tables->created)
        GIVE(q, cell(q, 1));
}

static void read_schema(const query *q) {
    GIVE(q, cell(q, TXF_SCHEMA_VERSION),
         txf_bytes_of(q->backend->tables == &q->world->tables ? "fake-database" : "fake-branch"));
}

/* Turns only keep deadlocks from recurring. */
static void wait_for_turn(const query *) {
}

static void claim_position(const query *q) {
    fake_row *row = upsert(q, key_in(q, TABLE_POSITION, 0));
    const txf_checkpoint *at = &row->checkpoint;
    row->number++;
    GIVE(q, cell(q, row->number), row->value, cell(q, (int64_t)at->position.major),
         cell(q, (int64_t)at->position.minor), cell(q, at->attempts), cell(q, at->crashes), cell(q, at->deaths));
}

static void move_position(const query *q) {
    fake_row *row = fake_lock(q->backend, key_in(q, TABLE_POSITION, 0));
    txf_position expected = {(uint64_t)integer(q, 3), (uint64_t)integer(q, 4)};
    bool fenced =
        row->deleted || row->number != integer(q, 2) || txf_position_compare(row->checkpoint.position, expected) != 0;
    if (fenced && q->world->missing_fence != FENCE_POSITION)
        txf_error_set(q->error, TXF_INVALID, "22P02", "fenced");
    row->value = stored(q, 5);
    row->checkpoint = (txf_checkpoint){.position = {(uint64_t)integer(q, 6), (uint64_t)integer(q, 7)},
                                       .attempts = (uint32_t)integer(q, 8),
                                       .crashes = (uint32_t)integer(q, 9),
                                       .deaths = (uint32_t)integer(q, 10)};
}

static void find_ids(const query *q) {
    const txf_bytes *ids = (const txf_bytes *)q->arguments[1].data;
    for (size_t i = 0; i < q->arguments[1].size / sizeof *ids; i++)
        if (fake_read(q->backend, (fake_key){TABLE_INBOX, q->arguments[0], ids[i]}))
            GIVE(q, cell(q, (int64_t)i + 1));
}

static void insert_id(const query *q) {
    insert(q, key_in(q, TABLE_INBOX, 0));
}

static void insert_dead_letter(const query *q) {
    fake_row *row = insert(q, key_in(q, TABLE_DEAD_LETTER, (int64_t)q->world->calls));
    row->value = stored(q, 3);
    row->note = stored(q, 5);
}

static void create_head(const query *q) {
    if (!fake_read(q->backend, key_in(q, TABLE_HEAD, 0)))
        insert(q, key_in(q, TABLE_HEAD, 0))->value = stored(q, 2);
}

static void read_head(const query *q) {
    const fake_row *head = fake_read(q->backend, key_in(q, TABLE_HEAD, 0));
    const fake_row *oldest = NULL;
    for (int64_t seq = 1; head && seq <= head->number && !oldest; seq++)
        oldest = fake_read(q->backend, key_in(q, TABLE_JOURNAL, seq));
    if (oldest && oldest->size == 0)
        GIVE(q, head->value, cell(q, head->number), cell(q, oldest->key.seq), cell(q, oldest->number));
    else if (head)
        GIVE(q, head->value, cell(q, head->number), TXF_NULL_BYTES, TXF_NULL_BYTES);
}

static void append_journal(const query *q) {
    fake_row *head = fake_lock(q->backend, key_in(q, TABLE_HEAD, 0));
    TXF_CHECK(!head->deleted);
    fake_row *row = insert(q, key_in(q, TABLE_JOURNAL, ++head->number));
    row->number = integer(q, 2);
    row->size = integer(q, 3);
    row->value = stored(q, 4);
    GIVE(q, cell(q, head->number));
}

static void read_journal(const query *q) {
    const fake_row *head = fake_read(q->backend, key_in(q, TABLE_HEAD, 0));
    for (int64_t seq = integer(q, 2), bytes = 0; head && seq <= head->number && bytes < integer(q, 3); seq++) {
        const fake_row *row = fake_read(q->backend, key_in(q, TABLE_JOURNAL, seq));
        if (row) {
            GIVE(q, cell(q, seq), cell(q, row->number), row->value);
            bytes += row->size;
        }
    }
}

static void find_journal(const query *q) {
    const fake_row *row = fake_read(q->backend, key_in(q, TABLE_JOURNAL, integer(q, 2)));
    if (row)
        GIVE(q, cell(q, row->number));
}

static void trim_journal(const query *q) {
    for (int64_t seq = 1, published = integer(q, 2); seq <= published; seq++) {
        if (!fake_read(q->backend, key_in(q, TABLE_JOURNAL, seq)))
            continue;
        fake_row *row = fake_lock(q->backend, key_in(q, TABLE_JOURNAL, seq));
        row->deleted |= seq < published;
        row->value = TXF_NULL_BYTES;
        row->size = 0;
    }
}

/* The fake world has one broker, and so one sink. */
static void journal_depth(const query *q) {
    txf_bytes sink = TXF_NULL_BYTES;
    int64_t count = 0;
    int64_t bytes = 0;
    for (size_t i = 0; i < q->world->tables.rows.count; i++) {
        const fake_row *row = q->world->tables.rows.items[i];
        if (row->key.table == TABLE_JOURNAL && row->size && txf_bytes_equal(row->key.name, q->arguments[0])) {
            sink = row->key.part;
            count++;
            bytes += row->size;
        }
    }
    if (count)
        GIVE(q, sink, cell(q, count), cell(q, bytes));
}

static void insert_decision(const query *q) {
    fake_key key = {TABLE_DECISION, q->arguments[0]};
    bool is_probe = q->arguments[1].size == 0;
    if (is_probe && q->world->missing_fence == FENCE_DECISION && !fake_read(q->backend, key))
        return;
    fake_row *row = insert(q, key);
    row->value = stored(q, 1);
    row->note = stored(q, 2);
}

static void read_decisions(const query *q) {
    for (size_t i = 0; i < q->backend->tables->rows.count; i++) {
        const fake_row *row = q->backend->tables->rows.items[i];
        if (row->key.table == TABLE_DECISION && !row->deleted)
            GIVE(q, row->key.name, row->value, row->note);
    }
}

static void drop_decision(const query *q) {
    fake_lock(q->backend, (fake_key){TABLE_DECISION, q->arguments[0]})->deleted = true;
}

static void take_lease(const query *q) {
    fake_key key = {TABLE_LEASE, q->arguments[0]};
    const fake_row *seen = fake_read(q->backend, key);
    if (seen && !txf_bytes_equal(seen->value, q->arguments[1]) && seen->until > q->world->now &&
        !q->world->tables.backends.items[seen->number]->ended)
        return;
    int64_t seen_until = seen ? seen->until : 0;
    fake_row *row = upsert(q, key);
    if (row->until != seen_until) /* Another's commit came first. */
        return;
    row->value = stored(q, 1);
    row->number = q->backend->id;
    row->until = q->world->now + integer(q, 2) * TXF_SECOND;
    GIVE(q, cell(q, 1));
}

static void drop_lease(const query *q) {
    fake_row *row = fake_lock(q->backend, (fake_key){TABLE_LEASE, q->arguments[0]});
    row->deleted |= txf_bytes_equal(row->value, q->arguments[1]);
}

static void insert_item(const query *q) {
    fake_row *row = insert(q, (fake_key){TABLE_USER, q->arguments[0]});
    row->value = stored(q, 1);
    row->note = stored(q, 2);
}

static void read_bookmark(const query *q) {
    const fake_row *row = fake_read(q->backend, (fake_key){TABLE_BOOKMARK, q->arguments[0]});
    GIVE(q, row ? row->value : TXF_NULL_BYTES);
}

static void write_bookmark(const query *q) {
    const fake_row *lease = fake_lock(q->backend, (fake_key){TABLE_LEASE, q->arguments[2]});
    if (!txf_bytes_equal(lease->value, q->arguments[3]))
        return;
    upsert(q, (fake_key){TABLE_BOOKMARK, q->arguments[0]})->value = stored(q, 1);
    GIVE(q, cell(q, 1));
}

static const struct meaning {
    const txf_statement *statement;
    void (*run)(const query *q);
} meanings[] = {
    {&fake_dialect.has_tables, has_tables},
    {&fake_dialect.read_schema, read_schema},
    {&fake_dialect.share_turn, wait_for_turn},
    {&fake_dialect.take_turn, wait_for_turn},
    {&fake_dialect.claim_position, claim_position},
    {&fake_dialect.move_position, move_position},
    {&fake_dialect.find_ids, find_ids},
    {&fake_dialect.insert_id, insert_id},
    {&fake_dialect.insert_dead_letter, insert_dead_letter},
    {&fake_dialect.create_head, create_head},
    {&fake_dialect.read_head, read_head},
    {&fake_dialect.append_journal, append_journal},
    {&fake_dialect.read_journal, read_journal},
    {&fake_dialect.find_journal, find_journal},
    {&fake_dialect.trim_journal, trim_journal},
    {&fake_dialect.journal_depth, journal_depth},
    {&fake_dialect.insert_decision, insert_decision},
    {&fake_dialect.read_decisions, read_decisions},
    {&fake_dialect.drop_decision, drop_decision},
    {&fake_dialect.take_lease, take_lease},
    {&fake_dialect.drop_lease, drop_lease},
    {&fake_insert_item, insert_item},
    {&fake_read_bookmark, read_bookmark},
    {&fake_write_bookmark, write_bookmark},
};

txf_status fake_execute(fake_backend *backend, const txf_call *call, txf_rows *rows, txf_arena *arena,
                        txf_error *error) {
    size_t i = 0;
    while (i < TXF_COUNT(meanings) && meanings[i].statement != call->statement)
        i++;
    *rows = (txf_rows){0};
    error->status = TXF_OK;
    query q = {backend, backend->world, call->arguments, rows, arena, error};
    if (i < TXF_COUNT(meanings))
        meanings[i].run(&q);
    bool known = i < TXF_COUNT(meanings) || fake_poll_execute(&q, call->statement);
    TXF_CHECK(known);       /* A statement that is new in the dialect needs a meaning here. */
    if (backend->timed_out) /* In a real server it would wait for recovery, which is nobody's fault. */
        txf_error_set(error, TXF_OUTAGE, "", "a prepared transaction has the lock");
    backend->timed_out = false;
    return error->status;
}
