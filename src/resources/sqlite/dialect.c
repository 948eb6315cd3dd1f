#include "resources/sqlite/driver.h"

const txf_dialect txf_sqlite_dialect = {
    .create_tables =
        "CREATE TABLE IF NOT EXISTS txflow_position (\n"
        "    flow TEXT, source TEXT, epoch INTEGER NOT NULL, origin TEXT,\n"
        "    major INTEGER NOT NULL DEFAULT 0, minor INTEGER NOT NULL DEFAULT 0, attempts INTEGER NOT NULL DEFAULT 0,\n"
        "    crashes INTEGER NOT NULL DEFAULT 0, deaths INTEGER NOT NULL DEFAULT 0,\n"
        "    PRIMARY KEY (flow, source)) WITHOUT ROWID;\n"
        "CREATE TABLE IF NOT EXISTS txflow_head (\n"
        "    flow TEXT, sink TEXT, id TEXT NOT NULL, seq INTEGER NOT NULL DEFAULT 0,\n"
        "    PRIMARY KEY (flow, sink)) WITHOUT ROWID;\n"
        "CREATE TABLE IF NOT EXISTS txflow_journal (\n"
        "    flow TEXT, sink TEXT, seq INTEGER NOT NULL, token INTEGER NOT NULL, size INTEGER NOT NULL, records BLOB,\n"
        "    PRIMARY KEY (flow, sink, seq));\n"
        "CREATE TABLE IF NOT EXISTS txflow_inbox (\n"
        "    flow TEXT, id BLOB, claimed TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (flow, id)) WITHOUT "
        "ROWID;\n"
        "CREATE TABLE IF NOT EXISTS txflow_sweep (flow TEXT PRIMARY KEY, place BLOB NOT NULL) WITHOUT ROWID;\n"
        "CREATE TABLE IF NOT EXISTS txflow_dead_letter (\n"
        "    id INTEGER PRIMARY KEY AUTOINCREMENT, flow TEXT NOT NULL, source TEXT NOT NULL,\n"
        "    key BLOB, value BLOB, headers BLOB NOT NULL, code TEXT NOT NULL, error TEXT NOT NULL,\n"
        "    failed TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);\n"
        "CREATE TABLE IF NOT EXISTS txflow_lease (\n"
        "    name TEXT PRIMARY KEY, owner TEXT NOT NULL, backend INTEGER NOT NULL, until INTEGER NOT NULL) WITHOUT "
        "ROWID;\n"
        "CREATE TABLE IF NOT EXISTS txflow_poll (\n"
        "    source TEXT PRIMARY KEY, flow TEXT NOT NULL, id TEXT NOT NULL, epoch INTEGER NOT NULL DEFAULT 0,\n"
        "    first_row INTEGER NOT NULL DEFAULT 0, token INTEGER NOT NULL DEFAULT 0,\n"
        "    cleaned INTEGER NOT NULL DEFAULT 0, sweeps INTEGER NOT NULL DEFAULT 0, bookmark TEXT, ids BLOB);\n"
        "CREATE TABLE IF NOT EXISTS txflow_queue (\n"
        "    id INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, due INTEGER NOT NULL DEFAULT 0,\n"
        "    key BLOB, value BLOB, headers BLOB);\n"
        "CREATE INDEX IF NOT EXISTS txflow_queue_order ON txflow_queue (queue, due);\n"
        "CREATE TABLE IF NOT EXISTS txflow_group (\n"
        "    flow TEXT, id BLOB, closed INTEGER NOT NULL DEFAULT 0, due INTEGER NOT NULL,\n"
        "    members INTEGER NOT NULL DEFAULT 0, wanted INTEGER, has_request INTEGER NOT NULL DEFAULT 0,\n"
        "    size INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (flow, id)) WITHOUT ROWID;\n"
        "CREATE INDEX IF NOT EXISTS txflow_group_due ON txflow_group (flow, closed, due);\n"
        "CREATE TABLE IF NOT EXISTS txflow_member (\n"
        "    flow TEXT, id BLOB, number INTEGER, member BLOB,\n"
        "    key BLOB, value BLOB NOT NULL, headers BLOB, PRIMARY KEY (flow, id, number));\n"
        "CREATE TABLE IF NOT EXISTS txflow_file (\n"
        "    flow TEXT, path TEXT, seq INTEGER NOT NULL, length INTEGER NOT NULL,\n"
        "    PRIMARY KEY (flow, path)) WITHOUT ROWID;\n"
        "CREATE TABLE IF NOT EXISTS txflow_decision (gid TEXT PRIMARY KEY, flow TEXT NOT NULL, branches TEXT NOT NULL) "
        "WITHOUT ROWID;\n"
        "CREATE TABLE IF NOT EXISTS txflow_heuristic (\n"
        "    gid TEXT, resource TEXT, decision TEXT NOT NULL, outcome TEXT NOT NULL, PRIMARY KEY (gid, resource)) "
        "WITHOUT ROWID;\n"
        "CREATE TABLE IF NOT EXISTS txflow_schema (version INTEGER PRIMARY KEY, id TEXT NOT NULL);\n"
        "INSERT INTO txflow_schema SELECT 1, lower(hex(randomblob(16))) WHERE NOT EXISTS (SELECT 1 FROM "
        "txflow_schema);\n",
    .has_tables = {"SELECT 1 FROM sqlite_master WHERE name = 'txflow_schema'", ""},
    .read_schema = {"SELECT version, id FROM txflow_schema", ""},

    .begin = {"BEGIN IMMEDIATE", ""},
    .commit = {"COMMIT", ""},
    .savepoint = {"SAVEPOINT txflow", ""},
    .release = {"RELEASE txflow", ""},
    .rollback_to = {"ROLLBACK TO txflow", ""},
    /* There is one writer at a time, and nobody to end a frozen one. */
    .ping = {"", ""},
    .share_turn = {"", "t"},
    .take_turn = {"", "t"},

    .claim_position = {"INSERT INTO txflow_position (flow, source, epoch) VALUES ($1, $2, 1) "
                       "ON CONFLICT DO UPDATE SET epoch = epoch + 1 "
                       "RETURNING epoch, origin, major, minor, attempts, crashes, deaths",
                       "tt"},
    .move_position = {"UPDATE txflow_position "
                      "SET origin = $6, major = $7, minor = $8, attempts = $9, crashes = $10, deaths = $11 "
                      "WHERE flow = $1 AND source = $2 AND epoch = $3 AND major = $4 AND minor = $5;"
                      "SELECT txflow_fenced() WHERE changes() <> 1",
                      "ttttttttttt"},

    .find_ids = {"SELECT :place FROM txflow_inbox WHERE flow = $1 AND id = $2", "tl"},
    .insert_id = {"INSERT INTO txflow_inbox (flow, id) VALUES ($1, $2)", "tb"},
    /* A place is an id. `claimed` has been rounded down to a second. */
    .expire_ids = {"DELETE FROM txflow_inbox WHERE flow = $1 AND id >= $2 "
                   "  AND id <= (SELECT max(id) FROM (SELECT id FROM txflow_inbox WHERE flow = $1 AND id >= $2 "
                   "    ORDER BY id LIMIT $3)) "
                   "  AND claimed < (SELECT datetime((txflow_now() - $4) / 1000, 'unixepoch'));"
                   "SELECT (SELECT id FROM txflow_inbox WHERE flow = $1 AND id >= $2 ORDER BY id "
                   "  LIMIT 1 OFFSET $3 - changes()), changes()",
                   "tbtt"},
    .read_sweep = {"SELECT place FROM txflow_sweep WHERE flow = $1", "t"},
    .save_sweep = {"INSERT OR REPLACE INTO txflow_sweep VALUES ($1, $2)", "tb"},

    .insert_dead_letter = {"INSERT INTO txflow_dead_letter (flow, source, key, value, headers, code, error) "
                           "VALUES ($1, $2, $3, $4, $5, $6, $7)",
                           "ttbbbtt"},

    .create_head = {"INSERT OR IGNORE INTO txflow_head (flow, sink, id) VALUES ($1, $2, $3)", "ttt"},
    .read_head = {"SELECT id, h.seq, oldest.seq, token FROM txflow_head h LEFT JOIN "
                  "  (SELECT seq, token, size FROM txflow_journal WHERE flow = $1 AND sink = $2 ORDER BY seq LIMIT 1) "
                  "  oldest ON size = 0 WHERE flow = $1 AND sink = $2",
                  "tt"},
    .append_journal =
        {"UPDATE txflow_head SET seq = seq + 1 WHERE flow = $1 AND sink = $2;"
         "INSERT INTO txflow_journal VALUES "
         "  ($1, $2, (SELECT seq FROM txflow_head WHERE flow = $1 AND sink = $2), $3, $4, $5) RETURNING seq",
         "ttttb"},
    .read_journal = {"SELECT seq, token, records FROM txflow_journal WHERE rowid IN (SELECT rowid FROM "
                     "  (SELECT rowid, sum(size) OVER (ORDER BY seq) - size AS earlier FROM txflow_journal "
                     "   WHERE flow = $1 AND sink = $2 AND seq >= $3 AND seq < $3 + 1000) "
                     "WHERE earlier < $4 + 0) ORDER BY seq",
                     "tttt"},
    .find_journal = {"SELECT token FROM txflow_journal WHERE flow = $1 AND sink = $2 AND seq = $3", "ttt"},
    .trim_journal = {"SAVEPOINT trim; DELETE FROM txflow_journal WHERE flow = $1 AND sink = $2 AND seq < $3;"
                     "UPDATE txflow_journal SET records = NULL, size = 0 WHERE flow = $1 AND sink = $2 AND seq = $3;"
                     "RELEASE trim",
                     "ttt"},
    .journal_depth = {"SELECT sink, count(*), sum(size) FROM txflow_journal WHERE flow = $1 AND size > 0 GROUP BY sink",
                      "t"},

    .insert_decision = {"INSERT INTO txflow_decision VALUES ($1, $2, $3)", "ttt"},
    .read_decisions = {"SELECT gid, flow, branches FROM txflow_decision", ""},
    .drop_decision = {"DELETE FROM txflow_decision WHERE gid = $1", "t"},
    .insert_heuristic = {"INSERT INTO txflow_heuristic VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING", "tttt"},
    .read_heuristics = {"SELECT gid, resource, decision, outcome FROM txflow_heuristic ORDER BY gid, resource", ""},
    .drop_heuristics = {"DELETE FROM txflow_heuristic WHERE gid = $1", "t"},

    .enqueue = {"INSERT INTO txflow_queue (queue, key, value, headers) VALUES ($1, $2, $3, $4)", "tbbb"},
    .enqueue_later =
        {"INSERT INTO txflow_queue (queue, key, value, headers, due) VALUES ($1, $2, $3, $4, txflow_now() + $5)",
         "tbbbt"},
    .read_queue =
        {"SELECT due || '/' || id, key, value, headers FROM txflow_queue "
         "WHERE queue = $1 AND due BETWEEN 1 AND txflow_now() ORDER BY due, id LIMIT $2;"
         "SELECT '0/' || id, key, value, headers FROM txflow_queue WHERE queue = $1 AND due = 0 ORDER BY id LIMIT $2",
         "ttt", .reads_within_size = true},
    .browse_queue = {"SELECT due || '/' || id, value FROM txflow_queue WHERE queue = $1 AND due = $2 AND id > $3 "
                     "  AND due <= $4 ORDER BY id LIMIT 100;"
                     "SELECT due || '/' || id, value FROM txflow_queue WHERE queue = $1 AND due > $2 AND due <= $4 "
                     "  AND NOT EXISTS (SELECT 1 FROM txflow_queue WHERE queue = $1 AND due = $2 AND id > $3) "
                     "  ORDER BY due, id LIMIT 100",
                     "tttt"},
    .dequeue = {"DELETE FROM txflow_queue WHERE id = CAST($3 AS INTEGER)", "ttl"},
    .queue_span = {"SELECT min(id), max(id) FROM (SELECT min(id) AS id FROM txflow_queue WHERE queue = $1 AND due = 0 "
                   "  UNION ALL SELECT max(id) FROM txflow_queue WHERE queue = $1 AND due = 0 "
                   "  UNION ALL SELECT id FROM txflow_queue WHERE queue = $1 AND due BETWEEN 1 AND txflow_now())",
                   "t"},

    .plan_append = {"INSERT INTO txflow_file VALUES ($1, $2, $3, $4) ON CONFLICT DO UPDATE "
                    "SET seq = max(seq, excluded.seq), length = CASE WHEN seq < excluded.seq THEN $4 ELSE length END "
                    "RETURNING seq, length",
                    "tttt"},

    /* The file is on this machine, so a lease lasts as long as its owner's process. A frozen owner would keep the
     * write lock from a successor anyway. Renewing is a read, and so never waits for a writer. */
    .keep_lease = {"SELECT owner = $2 FROM txflow_lease WHERE name = $1 AND txflow_alive(backend) "
                   "AND (owner = $2 OR backend <> txflow_pid())",
                   "ttt"},
    .take_lease = {"INSERT INTO txflow_lease VALUES ($1, $2, txflow_pid(), 0) ON CONFLICT DO UPDATE "
                   "SET owner = $2, backend = txflow_pid() WHERE backend = txflow_pid() OR NOT txflow_alive(backend) "
                   "RETURNING 1",
                   "ttt"},
    .drop_lease = {"DELETE FROM txflow_lease WHERE name = $1 AND owner = $2", "tt"},

    .poll = &txf_sqlite_poll_dialect,
    .groups = &txf_sqlite_group_dialect,
};
