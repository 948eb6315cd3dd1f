#include "resources/odbc/driver.h"

/* Names must differ by case and by trailing spaces. */
#define STORED ") ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_nopad_bin"
#define EXPIRED "claimed < UTC_TIMESTAMP(3) - INTERVAL CAST($4 AS SIGNED) * 1000 MICROSECOND"
#define NEXT_IN_QUEUE(condition)                                                                                       \
    "SELECT CONCAT(q.due, '/', q.id), `key`, value, headers FROM "                                                     \
    "  (SELECT due, id, SUM(size) OVER (ORDER BY due, id) - size AS earlier FROM "                                     \
    "    (SELECT due, id, COALESCE(LENGTH(value), 0) AS size FROM txflow_queue FORCE INDEX (PRIMARY) "                 \
    "     WHERE queue = $1 AND " condition " ORDER BY due, id LIMIT $2) oldest) next "                                 \
    "STRAIGHT_JOIN txflow_queue q FORCE INDEX (PRIMARY) ON q.queue = $1 AND q.due = next.due AND q.id = next.id "      \
    "WHERE earlier < CAST($3 AS SIGNED) ORDER BY next.due, next.id"

/* A statement that scans waits for every locked row that it passes, so those that write are held to their index.
 * Parameters arrive as text, which MariaDB would compute with in floating point: hence the casts.
 * The driver has its own words for beginning and ending transactions and savepoints. */
const txf_dialect txf_mariadb_dialect = {
    .create_tables =
        "CREATE TABLE IF NOT EXISTS txflow_position (\n"
        "    flow varchar(255), source varchar(512), epoch bigint NOT NULL, origin text,\n"
        "    major bigint NOT NULL DEFAULT 0, minor bigint NOT NULL DEFAULT 0, attempts bigint NOT NULL DEFAULT 0,\n"
        "    crashes bigint NOT NULL DEFAULT 0, deaths bigint NOT NULL DEFAULT 0,\n"
        "    PRIMARY KEY (flow, source)" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_head (\n"
        "    flow varchar(255), sink varchar(512), id char(36) NOT NULL, seq bigint NOT NULL DEFAULT 0,\n"
        "    PRIMARY KEY (flow, sink)" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_journal (\n"
        "    flow varchar(255), sink varchar(500), seq bigint, token bigint NOT NULL, size bigint NOT NULL,\n"
        "    records longblob, PRIMARY KEY (flow, sink, seq)" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_inbox (\n"
        "    flow varchar(255), id varbinary(256), claimed datetime(3) NOT NULL DEFAULT UTC_TIMESTAMP(3),\n"
        "    PRIMARY KEY (flow, id)" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_sweep (\n"
        "    flow varchar(255) PRIMARY KEY, place varbinary(256) NOT NULL" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_dead_letter (\n"
        "    id bigint AUTO_INCREMENT PRIMARY KEY, flow text NOT NULL, source text NOT NULL,\n"
        "    `key` longblob, value longblob, headers longblob NOT NULL, code text NOT NULL, error blob NOT NULL,\n"
        "    failed datetime(3) NOT NULL DEFAULT UTC_TIMESTAMP(3)" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_lease (\n"
        "    name varchar(768) PRIMARY KEY, owner char(36) NOT NULL, backend bigint NOT NULL,\n"
        "    until datetime(3) NOT NULL" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_poll (\n"
        "    source varchar(512) PRIMARY KEY, flow text NOT NULL, id char(36) NOT NULL,\n"
        "    epoch bigint NOT NULL DEFAULT 0, first_row bigint NOT NULL DEFAULT 0, token bigint NOT NULL DEFAULT 0,\n"
        "    cleaned bigint NOT NULL DEFAULT 0, sweeps bigint NOT NULL DEFAULT 0, bookmark text,\n"
        "    ids longblob" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_queue (\n"
        "    queue varchar(512), due bigint DEFAULT 0, id bigint AUTO_INCREMENT,\n"
        "    `key` longblob, value longblob, headers longblob, PRIMARY KEY (queue, due, id), KEY (id)" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_group (\n"
        "    flow varchar(255), id varbinary(256), closed smallint NOT NULL DEFAULT 0, due bigint NOT NULL DEFAULT 0,\n"
        "    members integer NOT NULL DEFAULT 0, wanted integer, has_request smallint NOT NULL DEFAULT 0,\n"
        "    size integer NOT NULL DEFAULT 0, PRIMARY KEY (flow, id), KEY due (flow, closed, due)" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_member (\n"
        "    flow varchar(255), id varbinary(256), number integer, member varbinary(256),\n"
        "    `key` longblob, value longblob NOT NULL, headers longblob, PRIMARY KEY (flow, id, number)" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_file (\n"
        "    flow varchar(255), path varbinary(2048), seq bigint NOT NULL, length bigint NOT NULL,\n"
        "    PRIMARY KEY (flow, path)" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_decision (\n"
        "    gid varchar(64) PRIMARY KEY, flow text NOT NULL, branches text NOT NULL" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_heuristic (\n"
        "    gid varchar(64), resource varchar(512), decision text NOT NULL, outcome text NOT NULL,\n"
        "    PRIMARY KEY (gid, resource)" STORED ";\n"
        "CREATE TABLE IF NOT EXISTS txflow_turn (slot integer PRIMARY KEY" STORED "\n"
        "    WITH RECURSIVE slots (slot) AS (SELECT 0 UNION SELECT slot + 1 FROM slots WHERE slot < 255)\n"
        "    SELECT slot FROM slots;\n"
        "CREATE TABLE IF NOT EXISTS txflow_schema (\n"
        "    version integer PRIMARY KEY, id char(36) NOT NULL, flushes bigint NOT NULL DEFAULT 0" STORED "\n"
        "    SELECT 1 AS version, UUID() AS id;\n",
    .has_tables = {"SELECT 1 FROM information_schema.tables "
                   "WHERE table_schema = DATABASE() AND table_name = 'txflow_schema'",
                   ""},
    .read_site = {"SELECT DATABASE()", ""},
    .read_schema = {"SELECT version, id FROM txflow_schema", ""},

    .begin = {"", ""},
    .commit = {"", ""},
    .savepoint = {"", ""},
    .release = {"", ""},
    .rollback_to = {"", ""},
    .ping = {"DO NULL", ""}, /* The driver refuses a statement of under five characters. */
    .limit_time = {"SET max_statement_time = IF($1 = '0', @@max_statement_time, $1 / 1000), "
                   "  idle_transaction_timeout = IF($2 = '0', 60, (CAST($2 AS SIGNED) + 1999) DIV 1000), "
                   "  @txflow = IS_USED_LOCK(CONCAT(" TXF_MARIADB_PROGRAM_BADGE ", CONNECTION_ID())) "
                   "    OR GET_LOCK(CONCAT(" TXF_MARIADB_PROGRAM_BADGE ", CONNECTION_ID()), 0)",
                   "tt"},
    /* Only a row can be locked in shared mode. */
    .share_turn = {"SELECT 1 FROM txflow_turn WHERE slot = CRC32($1) % 256 LOCK IN SHARE MODE", "t"},
    .take_turn = {"SELECT 1 FROM txflow_turn WHERE slot = CRC32($1) % 256 FOR UPDATE", "t"},

    .claim_position = {"INSERT INTO txflow_position (flow, source, epoch) VALUES ($1, $2, 1) "
                       "ON DUPLICATE KEY UPDATE epoch = epoch + 1 "
                       "RETURNING epoch, origin, major, minor, attempts, crashes, deaths",
                       "tt"},
    /* The driver fails it unless it finds the row. */
    .move_position = {"UPDATE txflow_position "
                      "SET origin = $6, major = $7, minor = $8, attempts = $9, crashes = $10, deaths = $11 "
                      "WHERE flow = $1 AND source = $2 AND epoch = CAST($3 AS SIGNED) "
                      "AND major = CAST($4 AS SIGNED) AND minor = CAST($5 AS SIGNED)",
                      "ttttttttttt"},

    .find_ids = {"SELECT place FROM " TXF_MARIADB_ITEMS(
                     "$2", "varchar(512)") " STRAIGHT_JOIN txflow_inbox FORCE INDEX (PRIMARY) "
                                           "ON flow = $1 AND id = UNHEX(hex)",
                 "tl"},
    .digest_ids = {"SELECT UNHEX(SHA2(UNHEX(hex), 256)) FROM " TXF_MARIADB_ITEMS("$1", "longtext") " ORDER BY place",
                   "l"},
    .insert_id = {"INSERT INTO txflow_inbox (flow, id) VALUES ($1, $2)", "tb"},
    /* A place is an id. The expired ones are found first, by a read that takes no locks. */
    .expire_ids = {"SELECT JSON_ARRAYAGG(HEX(id)) INTO @txflow FROM "
                   "  (SELECT id, claimed FROM txflow_inbox WHERE flow = $1 AND id >= $2 ORDER BY id LIMIT $3) piece "
                   "WHERE " EXPIRED ";"
                   "SELECT (SELECT id FROM txflow_inbox WHERE flow = $1 AND id >= $2 ORDER BY id LIMIT 1 OFFSET $3), "
                   "  JSON_LENGTH(@txflow);"
                   "DELETE i FROM " TXF_MARIADB_ITEMS("@txflow",
                                                      "varchar(512)") " STRAIGHT_JOIN txflow_inbox i FORCE INDEX "
                                                                      "(PRIMARY) ON flow = $1 AND id = UNHEX(hex) "
                                                                      "WHERE " EXPIRED,
                   "tbtt"},
    .read_sweep = {"SELECT place FROM txflow_sweep WHERE flow = $1", "t"},
    .save_sweep = {"INSERT INTO txflow_sweep VALUES ($1, $2) ON DUPLICATE KEY UPDATE place = VALUES(place)", "tb"},

    .insert_dead_letter = {"INSERT INTO txflow_dead_letter (flow, source, `key`, value, headers, code, error) "
                           "VALUES ($1, $2, $3, $4, $5, $6, $7)",
                           "ttbbbtb"},

    /* ON DUPLICATE KEY alone would wait for whoever is moving the head. */
    .create_head = {"SELECT COUNT(*) INTO @txflow FROM txflow_head WHERE flow = $1 AND sink = $2;"
                    "INSERT INTO txflow_head (flow, sink, id) SELECT $1, $2, $3 FROM DUAL WHERE @txflow = 0 "
                    "ON DUPLICATE KEY UPDATE seq = seq",
                    "ttt"},
    .read_head = {"SELECT id, h.seq, oldest.seq, token FROM txflow_head h LEFT JOIN "
                  "  (SELECT seq, token, size FROM txflow_journal WHERE flow = $1 AND sink = $2 ORDER BY seq LIMIT 1) "
                  "  oldest ON size = 0 WHERE flow = $1 AND sink = $2",
                  "tt"},
    .append_journal =
        {"UPDATE txflow_head SET seq = seq + 1 WHERE flow = $1 AND sink = $2;"
         "INSERT INTO txflow_journal VALUES "
         "  ($1, $2, (SELECT seq FROM txflow_head WHERE flow = $1 AND sink = $2), $3, $4, $5) RETURNING seq",
         "ttttb"},
    .read_journal = {"SELECT j.seq, token, records FROM "
                     "  (SELECT seq, SUM(size) OVER (ORDER BY seq) - size AS earlier FROM txflow_journal "
                     "   WHERE flow = $1 AND sink = $2 "
                     "   AND seq >= CAST($3 AS SIGNED) AND seq < CAST($3 AS SIGNED) + 1000) next "
                     "STRAIGHT_JOIN txflow_journal j FORCE INDEX (PRIMARY) "
                     "  ON flow = $1 AND sink = $2 AND j.seq = next.seq "
                     "WHERE earlier < CAST($4 AS SIGNED) ORDER BY next.seq",
                     "tttt"},
    .find_journal = {"SELECT token FROM txflow_journal WHERE flow = $1 AND sink = $2 AND seq = CAST($3 AS SIGNED)",
                     "ttt"},
    /* Between the two, the oldest row is still the last trim's bookmark. */
    .trim_journal = {"UPDATE txflow_journal SET records = NULL, size = 0 "
                     "WHERE flow = $1 AND sink = $2 AND seq = CAST($3 AS SIGNED);"
                     "DELETE j FROM txflow_journal j FORCE INDEX (PRIMARY) "
                     "WHERE flow = $1 AND sink = $2 AND seq < CAST($3 AS SIGNED)",
                     "ttt"},
    .journal_depth = {"SELECT sink, COUNT(*), SUM(size) FROM txflow_journal WHERE flow = $1 AND size > 0 GROUP BY sink",
                      "t"},

    /* The driver asks only after mere queries. The session has written nothing if its counters stand still. */
    .has_written = {"SET @txflow = @txflow_writes;"
                    "SELECT SUM(variable_value) INTO @txflow_writes FROM information_schema.session_status "
                    "WHERE variable_name IN ('HANDLER_WRITE', 'HANDLER_UPDATE', 'HANDLER_DELETE');"
                    "SELECT NULL FROM DUAL WHERE (@txflow = @txflow_writes) IS NOT TRUE",
                    ""},
    .insert_decision = {"INSERT INTO txflow_decision VALUES ($1, $2, $3)", "ttt"},
    .read_decisions = {"SELECT gid, flow, branches FROM txflow_decision", ""},
    .drop_decision = {"DELETE FROM txflow_decision WHERE gid = $1", "t"},
    .insert_heuristic = {"INSERT INTO txflow_heuristic VALUES ($1, $2, $3, $4) ON DUPLICATE KEY UPDATE gid = gid",
                         "tttt"},
    .read_heuristics = {"SELECT gid, resource, decision, outcome FROM txflow_heuristic ORDER BY gid, resource", ""},
    .drop_heuristics = {"DELETE FROM txflow_heuristic WHERE gid = $1", "t"},

    .enqueue = {"INSERT INTO txflow_queue (queue, `key`, value, headers) VALUES ($1, $2, $3, $4)", "tbbb"},
    .enqueue_later =
        {"INSERT INTO txflow_queue (queue, `key`, value, headers, due) VALUES ($1, $2, $3, $4, " TXF_MARIADB_NOW_MS
         " + CAST($5 AS SIGNED))",
         "tbbbt"},
    .read_queue = {NEXT_IN_QUEUE("due BETWEEN 1 AND " TXF_MARIADB_NOW_MS) ";" NEXT_IN_QUEUE("due = 0"), "ttt"},
    .browse_queue = {"SELECT CONCAT(due, '/', id), value FROM txflow_queue FORCE INDEX (PRIMARY) WHERE queue = $1 "
                     "AND (due > CAST($2 AS SIGNED) OR (due = CAST($2 AS SIGNED) AND id > CAST($3 AS SIGNED))) "
                     "AND due <= CAST($4 AS SIGNED) ORDER BY due, id LIMIT 100",
                     "tttt"},
    .dequeue = {"DELETE q FROM " TXF_MARIADB_ITEMS("$3",
                                                   "varchar(40)") " STRAIGHT_JOIN txflow_queue q FORCE INDEX (PRIMARY) "
                                                                  "ON queue = $1 AND due = CAST($2 AS SIGNED) "
                                                                  "AND id = CAST(UNHEX(hex) AS SIGNED)",
                "ttl"},
    .queue_span = {"SELECT MIN(id), MAX(id) FROM (SELECT MIN(id) AS id FROM txflow_queue WHERE queue = $1 AND due = 0 "
                   "  UNION ALL SELECT MAX(id) FROM txflow_queue WHERE queue = $1 AND due = 0 "
                   "  UNION ALL SELECT id FROM txflow_queue WHERE queue = $1 AND due BETWEEN 1 AND " TXF_MARIADB_NOW_MS
                   ") ids",
                   "t"},

    /* Each assignment sees those before it. */
    .plan_append = {"INSERT INTO txflow_file VALUES ($1, $2, $3, $4) ON DUPLICATE KEY UPDATE "
                    "length = IF(seq < VALUES(seq), VALUES(length), length), seq = GREATEST(seq, VALUES(seq)) "
                    "RETURNING seq, length",
                    "tbtt"},

    /* A lease whose session has gone is free at once. */
    .take_lease = {"INSERT INTO txflow_lease "
                   "VALUES ($1, $2, CONNECTION_ID(), UTC_TIMESTAMP(3) + INTERVAL CAST($3 AS SIGNED) SECOND) "
                   "ON DUPLICATE KEY UPDATE "
                   "  owner = IF(until <= UTC_TIMESTAMP(3) OR IS_FREE_LOCK(CONCAT(" TXF_MARIADB_BADGE ", backend)), "
                   "    VALUES(owner), owner), "
                   "  backend = IF(owner = VALUES(owner), VALUES(backend), backend), "
                   "  until = IF(owner = VALUES(owner), VALUES(until), until);"
                   "SELECT 1 FROM txflow_lease WHERE name = $1 AND owner = $2",
                   "ttt"},
    .drop_lease = {"DELETE FROM txflow_lease WHERE name = $1 AND owner = $2", "tt"},

    .poll = &txf_mariadb_poll_dialect,
    .groups = &txf_mariadb_group_dialect,
};
