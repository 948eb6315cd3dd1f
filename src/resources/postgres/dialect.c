#include "resources/postgres/driver.h"

/* Queues and journals swing between empty and huge, so their statistics are always wrong. Hence the values written as
 * (SELECT $1), which the planner cannot see. It takes a range between two of them to be narrow, and uses the index.
 * Under such a limit it picks the plan that starts soonest: the index, and no sort. The plain limit around that keeps
 * the estimate too low for JIT. */
const txf_dialect txf_pg_dialect = {
    .create_tables =
        "CREATE TABLE IF NOT EXISTS txflow_position (\n"
        "    flow text, source text, epoch bigint NOT NULL, origin text,\n"
        "    major bigint NOT NULL DEFAULT 0, minor bigint NOT NULL DEFAULT 0, attempts bigint NOT NULL DEFAULT 0,\n"
        "    crashes bigint NOT NULL DEFAULT 0, deaths bigint NOT NULL DEFAULT 0,\n"
        "    PRIMARY KEY (flow, source)) WITH (fillfactor = 20);\n"
        "CREATE TABLE IF NOT EXISTS txflow_head (\n"
        "    flow text, sink text, id uuid NOT NULL, seq bigint NOT NULL DEFAULT 0,\n"
        "    PRIMARY KEY (flow, sink)) WITH (fillfactor = 20);\n"
        "CREATE TABLE IF NOT EXISTS txflow_journal (\n"
        "    flow text, sink text, seq bigint, token bigint NOT NULL, size bigint NOT NULL, records bytea,\n"
        "    PRIMARY KEY (flow, sink, seq));\n"
        "ALTER TABLE txflow_journal ALTER records SET STORAGE EXTERNAL;\n"
        "CREATE TABLE IF NOT EXISTS txflow_inbox (\n"
        "    flow text COLLATE \"C\", id bytea, claimed timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (flow, id));\n"
        "CREATE TABLE IF NOT EXISTS txflow_sweep (flow text PRIMARY KEY, place text NOT NULL);\n"
        "CREATE TABLE IF NOT EXISTS txflow_dead_letter (\n"
        "    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, flow text NOT NULL, source text NOT NULL,\n"
        "    key bytea, value bytea, headers bytea NOT NULL, code text NOT NULL, error text NOT NULL,\n"
        "    failed timestamptz NOT NULL DEFAULT now());\n"
        "CREATE TABLE IF NOT EXISTS txflow_lease (\n"
        "    name text PRIMARY KEY, owner uuid NOT NULL, backend integer NOT NULL, until timestamptz NOT NULL);\n"
        "CREATE TABLE IF NOT EXISTS txflow_slot (\n"
        "    flow text PRIMARY KEY, slot text NOT NULL UNIQUE, maker uuid, start_lsn pg_lsn, membership text,\n"
        "    snapshot_rows bigint NOT NULL DEFAULT 0, snapshot_relation bytea, bookmark text,\n"
        "    start_events bigint NOT NULL DEFAULT 0,\n"
        "    cleaned_major bigint NOT NULL DEFAULT 0, cleaned_minor bigint NOT NULL DEFAULT 0);\n"
        "CREATE TABLE IF NOT EXISTS txflow_snapshot (\n"
        "    flow text COLLATE \"C\", number bigint, tuple bytea NOT NULL, PRIMARY KEY (flow, number));\n"
        "CREATE TABLE IF NOT EXISTS txflow_poll (\n"
        "    source text PRIMARY KEY, flow text NOT NULL, id uuid NOT NULL, epoch bigint NOT NULL DEFAULT 0,\n"
        "    first_row bigint NOT NULL DEFAULT 0, token bigint NOT NULL DEFAULT 0, cleaned bigint NOT NULL DEFAULT 0,\n"
        "    sweeps bigint NOT NULL DEFAULT 0, bookmark text, ids bytea);\n"
        "ALTER TABLE txflow_poll ALTER ids SET STORAGE EXTERNAL;\n"
        "CREATE TABLE IF NOT EXISTS txflow_queue (\n"
        "    queue text COLLATE \"C\", due bigint DEFAULT 0, id bigint GENERATED ALWAYS AS IDENTITY,\n"
        "    key bytea, value bytea, headers bytea, PRIMARY KEY (queue, due, id));\n"
        "CREATE TABLE IF NOT EXISTS txflow_group (\n"
        "    flow text COLLATE \"C\", id bytea, closed smallint NOT NULL DEFAULT 0, due bigint NOT NULL DEFAULT 0,\n"
        "    members integer NOT NULL DEFAULT 0, wanted integer, has_request smallint NOT NULL DEFAULT 0,\n"
        "    size integer NOT NULL DEFAULT 0, PRIMARY KEY (flow, id));\n"
        "CREATE INDEX IF NOT EXISTS txflow_group_due ON txflow_group (flow, closed, due) WHERE due > 0;\n"
        "CREATE TABLE IF NOT EXISTS txflow_member (\n"
        "    flow text COLLATE \"C\", id bytea, number integer, member bytea,\n"
        "    key bytea, value bytea NOT NULL, headers bytea, PRIMARY KEY (flow, id, number));\n"
        "CREATE TABLE IF NOT EXISTS txflow_file (\n"
        "    flow text, path text, seq bigint NOT NULL, length bigint NOT NULL, PRIMARY KEY (flow, path));\n"
        "CREATE TABLE IF NOT EXISTS txflow_decision (gid text PRIMARY KEY, flow text NOT NULL, branches text NOT "
        "NULL);\n"
        "CREATE TABLE IF NOT EXISTS txflow_heuristic (\n"
        "    gid text, resource text, decision text NOT NULL, outcome text NOT NULL, PRIMARY KEY (gid, resource));\n"
        "CREATE TABLE IF NOT EXISTS txflow_schema (version integer PRIMARY KEY, id uuid NOT NULL);\n"
        "INSERT INTO txflow_schema SELECT 1, gen_random_uuid() WHERE NOT EXISTS (SELECT FROM txflow_schema);\n",
    .has_tables = {"SELECT 1 WHERE to_regclass('txflow_schema') IS NOT NULL", ""},
    .read_schema = {"SELECT version, id FROM txflow_schema", ""},
    .read_site = {"SELECT system_identifier || '/' || oid FROM pg_control_system(), pg_database WHERE datname = "
                  "current_database()",
                  ""},

    .begin = {"BEGIN", ""},
    .commit = {"COMMIT", ""},
    .savepoint = {"SAVEPOINT txflow", ""},
    .release = {"RELEASE txflow", ""},
    .rollback_to = {"ROLLBACK TO txflow", ""},
    .ping = {"SELECT", ""},
    .limit_time = {"SELECT set_config('application_name', 'txflow program', true), "
                   "  CASE WHEN $1::text <> '0' THEN set_config('statement_timeout', $1, true) END, "
                   "  CASE WHEN $2::text <> '0' THEN set_config('idle_in_transaction_session_timeout', $2, true) END",
                   "tt"},
    .share_turn = {"SELECT pg_advisory_xact_lock_shared(hashtext('txflow'), hashtext($1))", "t"},
    .take_turn = {"SELECT pg_advisory_xact_lock(hashtext('txflow'), hashtext($1))", "t"},

    .claim_position = {"INSERT INTO txflow_position AS p (flow, source, epoch) VALUES ($1, $2, 1) "
                       "ON CONFLICT (flow, source) DO UPDATE SET epoch = p.epoch + 1 "
                       "RETURNING epoch, origin, major, minor, attempts, crashes, deaths",
                       "tt"},
    /* An update that matches no row is no error, and the COMMIT behind it would go through. The cast makes it one. */
    .move_position = {"WITH moved AS (UPDATE txflow_position "
                      "  SET origin = $6, major = $7, minor = $8, attempts = $9, crashes = $10, deaths = $11 "
                      "  WHERE flow = $1 AND source = $2 AND epoch = $3 AND major = $4 AND minor = $5 RETURNING 1) "
                      "SELECT (CASE count(*) WHEN 1 THEN '1' ELSE 'txflow: fenced' END)::integer FROM moved",
                      "ttttttttttt"},

    /* OFFSET keeps this a probe for each id, whatever the statistics say. */
    .find_ids = {"SELECT place FROM unnest($2::bytea[]) WITH ORDINALITY wanted (id, place) "
                 "WHERE EXISTS (SELECT FROM txflow_inbox WHERE flow = $1 AND id = wanted.id OFFSET 0)",
                 "tl", .plan_each_time = true},
    .digest_ids = {"SELECT sha256(id) FROM unnest($1::bytea[]) WITH ORDINALITY ids (id, place) ORDER BY place", "l",
                   .binary_results = true},
    .insert_id = {"INSERT INTO txflow_inbox (flow, id) VALUES ($1, $2)", "tb"},
    /* A place is a page. The concatenation keeps the planner off the index, whatever the statistics say. */
    .expire_ids = {"WITH pages AS (SELECT first, first + $3::bigint / 64 AS next "
                   "  FROM CAST('0' || $2::text AS bigint) first), "
                   "gone AS (DELETE FROM txflow_inbox WHERE ctid >= (SELECT format('(%s,0)', first)::tid FROM pages) "
                   "  AND ctid < (SELECT format('(%s,0)', next)::tid FROM pages) "
                   "  AND claimed < now() - $4::bigint * interval '1ms' AND flow || '' = $1 RETURNING 1) "
                   "SELECT CASE WHEN next * current_setting('block_size')::bigint < pg_relation_size('txflow_inbox') "
                   "  THEN next END, (SELECT count(*) FROM gone) FROM pages",
                   "tttt", .plan_each_time = true},
    .read_sweep = {"SELECT place FROM txflow_sweep WHERE flow = $1", "t"},
    .save_sweep = {"INSERT INTO txflow_sweep VALUES ($1, $2) ON CONFLICT (flow) DO UPDATE SET place = $2", "tt"},

    .insert_dead_letter = {"INSERT INTO txflow_dead_letter (flow, source, key, value, headers, code, error) "
                           "VALUES ($1, $2, $3, $4, $5, $6, $7)",
                           "ttbbbtt"},

    /* ON CONFLICT alone would wait for whoever is moving the head. */
    .create_head = {"INSERT INTO txflow_head (flow, sink, id) SELECT $1::text, $2::text, $3::uuid "
                    "WHERE NOT EXISTS (SELECT FROM txflow_head WHERE flow = $1 AND sink = $2) ON CONFLICT DO NOTHING",
                    "ttt"},
    .read_head = {"SELECT id, h.seq, oldest.seq, token FROM txflow_head h LEFT JOIN "
                  "  (SELECT seq, token, size FROM txflow_journal WHERE flow = $1 AND sink = $2 ORDER BY seq LIMIT 1) "
                  "  oldest ON size = 0 WHERE flow = $1 AND sink = $2",
                  "tt", .plan_each_time = true},
    .append_journal =
        {"WITH head AS (UPDATE txflow_head SET seq = seq + 1 WHERE flow = $1 AND sink = $2 RETURNING seq) "
         "INSERT INTO txflow_journal VALUES ($1, $2, (SELECT seq FROM head), $3, $4, $5) RETURNING seq",
         "ttttb"},
    .read_journal = {"SELECT seq::text, token::text, records FROM "
                     "  (SELECT *, sum(size) OVER (ORDER BY seq) - size AS before FROM txflow_journal "
                     "   WHERE flow = $1 AND sink = $2 "
                     "   AND seq >= (SELECT $3::bigint) AND seq < (SELECT $3::bigint + 1000)) next "
                     "WHERE before < $4 ORDER BY next.seq",
                     "tttt", .plan_each_time = true, .binary_results = true},
    .find_journal = {"SELECT token FROM txflow_journal WHERE flow = $1 AND sink = $2 AND seq = $3", "ttt",
                     .plan_each_time = true},
    .trim_journal = {"WITH gone AS (DELETE FROM txflow_journal WHERE flow = $1 AND sink = $2 "
                     "  AND seq >= (SELECT 0) AND seq < (SELECT $3::bigint)) "
                     "UPDATE txflow_journal SET records = NULL, size = 0 "
                     "WHERE flow = $1 AND sink = $2 AND seq = $3::bigint",
                     "ttt", .plan_each_time = true},
    .journal_depth = {"SELECT sink, count(*), sum(size) FROM txflow_journal "
                      "WHERE flow BETWEEN (SELECT $1::text) AND (SELECT $1::text) AND size > 0 GROUP BY sink",
                      "t", .plan_each_time = true},

    .has_written = {"SELECT xid FROM pg_current_xact_id_if_assigned() xid WHERE xid IS NOT NULL", ""},
    .insert_decision = {"INSERT INTO txflow_decision VALUES ($1, $2, $3)", "ttt"},
    .read_decisions = {"SELECT gid, flow, branches FROM txflow_decision", ""},
    /* Not worth a flush: if a crash brings the row back, recovery deletes it again. */
    .drop_decision =
        {"DELETE FROM txflow_decision WHERE gid = $1 RETURNING set_config('synchronous_commit', 'off', true)", "t",
         .plan_each_time = true},
    .insert_heuristic = {"INSERT INTO txflow_heuristic VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING", "tttt"},
    .read_heuristics = {"SELECT gid, resource, decision, outcome FROM txflow_heuristic ORDER BY gid, resource", ""},
    .drop_heuristics = {"DELETE FROM txflow_heuristic WHERE gid = $1", "t"},

    .enqueue = {"INSERT INTO txflow_queue (queue, key, value, headers) VALUES ($1, $2, $3, $4)", "tbbb"},
    .enqueue_later =
        {"INSERT INTO txflow_queue (queue, key, value, headers, due) VALUES ($1, $2, $3, $4, " TXF_PG_NOW_MS " + $5)",
         "tbbbt"},
    .read_queue =
        {"SELECT due || '/' || id, key, value, headers FROM "
         "  (SELECT *, sum(coalesce(length(value), 0)) OVER (ORDER BY due = 0, due, id "
         "     ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before FROM "
         "    ((SELECT * FROM (SELECT * FROM txflow_queue WHERE queue = $1 AND due > 0 AND due <= " TXF_PG_NOW_MS
         "        ORDER BY due, id LIMIT (SELECT $2::bigint)) delayed LIMIT $2) "
         "     UNION ALL (SELECT * FROM (SELECT * FROM txflow_queue WHERE queue = $1 AND due = 0 "
         "        ORDER BY id LIMIT (SELECT $2::bigint)) plain LIMIT $2)) due_now) next "
         "WHERE coalesce(before, 0) < $3 ORDER BY due = 0, due, id LIMIT $2",
         "ttt", .plan_each_time = true, .binary_results = true},
    .browse_queue = {"SELECT due || '/' || id, value FROM (SELECT * FROM txflow_queue "
                     "  WHERE queue = $1 AND (due, id) > ($2, $3) AND due <= $4 "
                     "  ORDER BY due, id LIMIT (SELECT 100)) next ORDER BY due, id LIMIT 100",
                     "tttt", .plan_each_time = true, .binary_results = true},
    /* One range of the index. IS TRUE makes the list a hash table, where a join or ANY might search it for each row. */
    .dequeue = {"WITH taken AS (SELECT encode(id, 'escape')::bigint AS id FROM unnest((SELECT $3::bytea[])) id) "
                "DELETE FROM txflow_queue WHERE queue = $1 AND due = $2 "
                "AND id BETWEEN (SELECT min(id) FROM taken) AND (SELECT max(id) FROM taken) "
                "AND (id IN (SELECT id FROM taken)) IS TRUE",
                "ttl", .plan_each_time = true},
    .queue_span = {"WITH plain AS NOT MATERIALIZED (SELECT id FROM txflow_queue WHERE queue = $1 AND due = 0) "
                   "SELECT least(min(id), "
                   "    (SELECT id FROM (SELECT id FROM plain ORDER BY id LIMIT (SELECT 1)) a LIMIT 1)), "
                   "  greatest(max(id), "
                   "    (SELECT id FROM (SELECT id FROM plain ORDER BY id DESC LIMIT (SELECT 1)) z LIMIT 1)) "
                   "FROM txflow_queue WHERE queue = $1 AND due > (SELECT 0) AND due <= (SELECT " TXF_PG_NOW_MS ")",
                   "t", .plan_each_time = true},

    .plan_append = {"INSERT INTO txflow_file AS f VALUES ($1, $2, $3, $4) ON CONFLICT (flow, path) DO UPDATE "
                    "SET seq = greatest(f.seq, $3), length = CASE WHEN f.seq < $3 THEN $4 ELSE f.length END "
                    "RETURNING seq, length",
                    "tttt"},

    /* A lease whose server process has gone is free at once. Behind a pooler it has no process, and
     * only runs out. A standby's question writes nothing. */
    .take_lease = {"WITH seen AS (SELECT owner, until, owner <> $2::uuid AND until > clock_timestamp() "
                   "  AND (backend = 0 OR EXISTS (SELECT FROM pg_stat_get_activity(backend))) AS taken "
                   "  FROM txflow_lease WHERE name = $1) "
                   "INSERT INTO txflow_lease AS l SELECT $1, $2, "
                   "  CASE current_setting('application_name') WHEN 'txflow' THEN pg_backend_pid() ELSE 0 END, "
                   "  clock_timestamp() + $3::integer * interval '1s' WHERE NOT EXISTS (SELECT FROM seen WHERE taken) "
                   "ON CONFLICT (name) DO UPDATE SET owner = $2, backend = excluded.backend, until = excluded.until "
                   "WHERE (l.owner, l.until) = (SELECT owner, until FROM seen) RETURNING 1",
                   "ttt"},
    .drop_lease = {"DELETE FROM txflow_lease WHERE name = $1 AND owner = $2", "tt"},

    .poll = &txf_pg_poll_dialect,
    .groups = &txf_pg_group_dialect,
};
