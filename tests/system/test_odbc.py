"""MariaDB behind ODBC as a flow's only database: its SQL, its errors, and what `check` says of it."""

import json
from decimal import Decimal

import pytest
from sites import decode_headers
from stores import numbered
from web_client import Client

from testbed.ports import LOOPBACK
from testbed.proxies.mariadb import MariaDBProxy, hide_bulk_commands
from testbed.servers.mariadb import DRIVER

pytest_plugins = ["marias"]

INSERT = "- sql: INSERT INTO t (n) VALUES (:body.n)"


def letters(maria):
    """Each dead letter's `n` and code."""
    rows = maria.sql("SELECT value, headers FROM txflow_queue WHERE queue = 'in-dlt' ORDER BY id")
    return [(json.loads(value)["n"], decode_headers(head)["kafka_dlt-exception-cause-fqcn"]) for value, head in rows]


def test_values_are_stored_as_they_came(maria):
    maria.sql("CREATE TABLE v (n int, text longtext, amount decimal(40, 2), yes boolean, doc json)")
    texts = ["", "😀 it's a \\ and a ?", None, "zero\0byte", "x" * 300_000, " ", "last"]
    lines = [
        f'{{"n": {n}, "text": {json.dumps(text)}, "amount": 123456789012345678901234.5{n}, '
        f'"yes": {json.dumps(n % 2 == 0)}, "doc": {{"n": {n}}}}}'.encode()
        for n, text in enumerate(texts)
    ]
    maria.run("- sql: INSERT INTO v VALUES (:body.n, :body.text, :body.amount, :body.yes, :body.doc)", lines)
    assert maria.sql("SELECT * FROM v ORDER BY n") == [
        (n, text, Decimal(f"123456789012345678901234.5{n}"), n % 2 == 0, f'{{"n": {n}}}')
        for n, text in enumerate(texts)
    ]


def test_arithmetic_on_parameters_is_exact(maria):
    maria.sql("CREATE TABLE a (id bigint PRIMARY KEY, balance decimal(30, 2))")
    maria.sql("INSERT INTO a VALUES (9007199254740992, 0), (9007199254740993, 100000000000000000000.01)")
    steps = """
        - sql: UPDATE a SET balance = balance - :body.amount WHERE id + 0 = :body.id
          expect_rows: 1
        """
    maria.run(steps, [f'{{"id": 9007199254740993, "amount": {amount}}}'.encode() for amount in ("0.1", "0", "7")])
    assert maria.sql("SELECT balance FROM a ORDER BY id") == [(0,), (Decimal("99999999999999999992.91"),)]
    assert letters(maria) == []


def test_rows_come_back_as_json(maria):
    maria.sql("CREATE TABLE v (n int(3) ZEROFILL, amount decimal(30, 2), text longtext, raw blob, at datetime(3))")
    long = "é😀" * 50_000
    maria.sql("INSERT INTO v VALUES (7, 12345678901234567890.10, %s, x'00ff', '2027-01-02 03:04:05.678')", long)
    steps = """
        - sql: SELECT *, NULL AS nothing FROM v
          into: body.first
        - sql: INSERT INTO t (n) VALUES (:body.n), (:body.n + 1) RETURNING n
          rows_into: body.all
        - sql: SELECT 1 FROM v WHERE false
          into: body.none
        - send: out
        """
    maria.run(steps, numbered(1))
    first = {"n": "007", "amount": Decimal("12345678901234567890.10"), "text": long, "raw": "\\x00ff", "nothing": None}
    (body,) = (json.loads(value, parse_float=Decimal) for value in maria.values("out"))
    assert body["first"].pop("at").startswith("2027-01-02 03:04:05.678")
    assert body == {"n": 0, "first": first, "all": [{"n": 0}, {"n": 1}]}


def test_a_delete_can_return_its_rows(maria):
    maria.sql("INSERT INTO t (n) VALUES (0), (1), (1), (7)")
    steps = """
        - sql: DELETE FROM t WHERE n = :body.n RETURNING place
          rows_into: body.gone
        - sql: VALUES (1)
        - send: out
        """
    maria.run(steps, numbered(3))
    assert [[row["place"] for row in body["gone"]] for body in maria.bodies("out")] == [[1], [2, 3], []]
    assert maria.numbers() == [7]


def test_a_failing_row_among_hundreds_is_the_only_dead_letter(maria):
    maria.sql("ALTER TABLE t ADD UNIQUE (n)")
    bad = {70: -1, 150: "word", 210: 5, 299: 2**40}
    maria.run(INSERT, [{"n": bad.get(n, n)} for n in range(300)])
    assert maria.numbers() == [n for n in range(300) if n not in bad]
    assert letters(maria) == [(-1, "23514"), ("word", "22P02"), (5, "23505"), (2**40, "22003")]


def test_a_failing_row_is_noticed_where_the_driver_sends_an_array_row_by_row(maria):
    with MariaDBProxy(maria.server, hide_bulk_commands) as proxy:
        maria.world.env["MARIADB"] = proxy.connection(maria.database)
        maria.run(INSERT, [{"n": -1 if n == 40 else n} for n in range(100)])
    assert letters(maria) == [(-1, "23514")], "a row was lost"
    assert maria.numbers() == [n for n in range(100) if n != 40]


def test_quotes_and_comments_are_read_as_mariadb_reads_them(maria):
    maria.sql("CREATE TABLE `it's :body.x` (a text, b text, `c;?` int)")
    steps = r"""
        - sql: |
            # it's a comment; with :body.absent and a ?
            INSERT INTO `it's :body.x` (a, b, `c;?`) -- and 'another
            VALUES ('it\'s :body.y; ?', "$1 \" $$", 5--:body.n); /* /* not nested */ # the end's near
            INSERT INTO t (n) VALUES (:body.n /*! + 1 */) # it's over?
        """
    maria.run(steps, [{"n": 3}])
    assert maria.sql("SELECT * FROM `it's :body.x`") == [("it's :body.y; ?", '$1 " $$', 8)]
    assert maria.numbers() == [4]


def test_an_upsert_and_the_last_insert_id_do_not_show_batching(maria):
    maria.sql("CREATE TABLE sums (k int PRIMARY KEY, total int)")
    maria.run(
        "- sql: INSERT INTO sums VALUES (:body.k, :body.n) ON DUPLICATE KEY UPDATE total = total * 2 + VALUES(total)",
        [{"k": n % 2, "n": n} for n in range(8)],
    )
    assert maria.sql("SELECT total FROM sums ORDER BY k") == [(22,), (37,)]
    steps = """
        - each: body
          as: item
          do:
            - sql: INSERT INTO t (n) VALUES (:vars.item)
        - sql: INSERT INTO sums VALUES (9, LAST_INSERT_ID())
        """
    maria.run(steps, [[1, 2, 3, 4]])
    assert maria.sql("SELECT n FROM t JOIN sums ON total = place WHERE k = 9") == [(4,)]


def test_a_lax_server_does_not_cut_values_short(maria):
    maria.sql("CREATE TABLE v (text varchar(3))")
    ((mode,),) = maria.sql("SELECT @@global.sql_mode")
    maria.sql("SET GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES,EMPTY_STRING_IS_NULL'")
    try:
        maria.run("- sql: INSERT INTO v VALUES (:body.n)", [{"n": "long"}, {"n": ""}])
    finally:
        maria.sql("SET GLOBAL sql_mode = %s", mode)
    assert maria.sql("SELECT text FROM v") == [("",)]
    assert letters(maria) == [("long", "22001")]


def test_nested_tries_each_undo_their_own_work(maria):
    steps = """
        - sql: INSERT INTO t (n) VALUES (1)
        - try:
            - sql: INSERT INTO t (n) VALUES (2)
            - try:
                - sql: INSERT INTO t (n) VALUES (3)
                - sql: INSERT INTO t (n) VALUES (-1)
              undo: false
              catch:
                - sql: INSERT INTO t (n) VALUES (4)
            - if: body.n == 1
              then:
                - throw: outer
          undo: true
          catch:
            - sql: INSERT INTO t (n) VALUES (5)
        """
    maria.run(steps, numbered(2))
    assert maria.numbers() == [1, 2, 3, 4, 1, 5]


def test_a_step_that_commits_at_once_survives_and_finds_its_own_deadlock(maria):
    maria.sql("CREATE TABLE a (id int PRIMARY KEY, n int)")
    maria.sql("INSERT INTO a VALUES (1, 0)")
    steps = """
        - sql: UPDATE a SET n = n + 1 WHERE id = 1
        - sql: INSERT INTO t (n) VALUES (:body.n)
          transaction: commit
        - sql: UPDATE a SET n = n + 10 WHERE id = 1
          transaction: commit
        """
    maria.run(steps, numbered(1), options="lock_timeout: 60s")
    assert (maria.numbers(), maria.sql("SELECT n FROM a"), letters(maria)) == ([0], [(0,)], [(0, "deadlock")])


def test_dedupe_tells_ids_apart_by_every_byte_and_forgets_them(maria):
    ids = ["a", "A", "a ", "á", "x" * 5000, "x" * 5000 + "y"]
    messages = [{"n": n, "id": each} for n, each in enumerate(ids * 2)]
    steps = f"- dedupe: body.id\n  keep: 1h\n{INSERT}"
    maria.run(steps, messages)
    maria.run(steps, messages)
    assert maria.numbers() == list(range(len(ids)))

    maria.sql("INSERT INTO txflow_inbox SELECT 'main', seq, UTC_TIMESTAMP() FROM seq_1_to_20000")
    maria.sql("UPDATE txflow_inbox SET claimed = claimed - INTERVAL 61 MINUTE WHERE id NOT IN ('A', '9999')")
    left = "SELECT id FROM txflow_inbox ORDER BY id"
    maria.world.start(maria.file).wait_until("the sweep", lambda: len(maria.sql(left)) <= 2)
    assert maria.sql(left) == [(b"9999",), (b"A",)]


def test_a_delayed_message_waits_and_tail_reads_a_queue(maria):
    steps = """
        - send: later
          delay: 1h
        - send: soon
          delay: 1ms
        - send: out
        """
    maria.run(steps, numbered(250))
    assert [json.loads(line) for line in maria.tail("out")] == numbered(250)
    assert [json.loads(line) for line in maria.tail("soon")] == numbered(250)
    assert (maria.tail("later"), len(maria.values("later"))) == ([], 250)
    maria.world.drain(maria.flow_file(f"flows:\n  second:\n    input: {{receive: soon}}\n    steps:\n      {INSERT}"))
    assert (maria.numbers(), maria.values("soon")) == (list(range(250)), [])


@pytest.mark.parametrize(
    ("statement", "complaint", "remedy"),
    [
        ("INSERT INTO gone VALUES (:body.n)", "doesn't exist", "CREATE TABLE gone (n int)"),
        ("INSERT INTO flimsy VALUES (:body.n)", "MyISAM, which cannot roll back", "ALTER TABLE flimsy ENGINE = InnoDB"),
        ("CALL commits()", "MariaDB would commit here", "CREATE OR REPLACE PROCEDURE commits() DO 1"),
    ],
    ids=["missing table", "no transactions", "commit inside"],
)
def test_what_would_hit_every_message_is_waited_for(maria, statement, complaint, remedy):
    maria.sql("CREATE TABLE flimsy (n int) ENGINE = MyISAM")
    maria.sql("CREATE PROCEDURE commits() COMMIT")
    maria.write(f"{INSERT}\n- sql: {statement}")
    maria.send("in", numbered(3))
    txflow = maria.world.start(maria.file, "--drain")
    txflow.wait_until("the complaint", lambda: complaint in txflow.log)
    assert (maria.numbers(), maria.sql("SELECT * FROM flimsy")) == ([], [])
    maria.sql(remedy)
    assert txflow.wait() == 0
    assert (maria.numbers(), letters(maria)) == ([0, 1, 2], [])


def test_a_lock_is_waited_for_only_so_long(maria):
    with maria.connect() as other, other.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("INSERT INTO t VALUES (1, 1)")
        maria.run("- sql: INSERT INTO t VALUES (:body.n, 0)", numbered(1, 3), options="lock_timeout: 1s")
    assert letters(maria) == [(1, "55P03")]
    assert maria.sql("SELECT place FROM t") == [(2,)]


def test_a_value_beyond_the_packet_limit_fails_only_its_message(maria):
    steps = """
        - lua: vars.big = string.rep("x", body.n)
        - sql: INSERT INTO t (n) VALUES (LENGTH(:vars.big))
        """
    ((limit,),) = maria.sql("SELECT @@max_allowed_packet")
    maria.sql("SET GLOBAL max_allowed_packet = 1048576")
    try:
        maria.run(steps, [{"n": 5}, {"n": 2_000_000}, {"n": 6}])
    finally:
        maria.sql(f"SET GLOBAL max_allowed_packet = {limit}")
    assert (maria.numbers(), letters(maria)) == ([5, 6], [(2_000_000, "54000")])


def test_the_schema_can_hold_a_trigger(maria):
    schema = (
        "CREATE TABLE IF NOT EXISTS u (n int); -- a comment; with a semicolon\\n"
        "CREATE OR REPLACE TRIGGER twice BEFORE INSERT ON u FOR EACH ROW BEGIN SET NEW.n = NEW.n * 2; DO 1; END;"
    )
    maria.run("- sql: INSERT INTO u VALUES (:body.n)", numbered(1, 4), options=f'schema: "{schema}"')
    assert maria.sql("SELECT n FROM u") == [(2,), (4,), (6,)]
    maria.write(INSERT, options='schema: "CREATE TABEL x (n int); DO 1"')
    assert "TABEL" in maria.world.drain(maria.file, status=1)


def test_files_timers_and_requests_keep_their_state_there(maria):
    folder = maria.world.folder
    (folder / "a.jsonl").write_text('{"n": 1}\n{"n": -1}\n{"n": 2}\n')
    maria.flow_file(f"""
        listen: 127.0.0.1:0
        flows:
          load:
            input: {{files: "*.jsonl", settle: 1ms}}
            retry: {{attempts: 1}}
            steps:
              {INSERT}
              - file: copy.txt
          tick:
            input: {{timer: 100ms}}
            steps:
              - sql: INSERT INTO t (n) VALUES (99)
          web:
            input: {{http: POST /n}}
            steps:
              - sql: INSERT INTO t VALUES (:body.n, :body.n)
        """)
    txflow = maria.world.start(maria.file).wait_ready()
    client = Client(txflow)
    assert [client.post("/n", {"n": n}).status for n in (100_000, 100_000, "x")] == [200, 409, 400]
    copy = folder / "copy.txt"
    txflow.wait_until("the copy", lambda: copy.exists() and copy.read_text() == '{"n": 1}\n{"n": 2}\n')
    txflow.wait_until("ticks", lambda: maria.numbers().count(99) > 1)
    assert sorted(n for n in maria.numbers() if n != 99) == [1, 2, 100_000]
    assert maria.sql("SELECT value, code FROM txflow_dead_letter") == [(b'{"n": -1}', "23514")]


def test_check_names_what_is_missing_and_changes_nothing(maria):
    user = maria.database
    maria.sql("CREATE TABLE flimsy (n int) ENGINE = MyISAM")
    maria.write(INSERT)
    assert maria.world.command("check", maria.file, "--connect").returncode == 0

    maria.sql(f"CREATE USER {user}")
    maria.sql(f"GRANT SELECT, INSERT ON {user}.* TO {user}")
    maria.write("""
        - sql: INSERT INTO gone VALUES (:body.n)
        - sql: INSERT INTO t (nothing) VALUES (:body.n)
        - sql: DELETE FROM t
        - sql: INSERT INTO flimsy VALUES (1)
        - sql: TRUNCATE t
        """)
    result = maria.world.command("check", maria.file, "--connect", env={"MARIADB": maria.server.connection(user, user)})
    assert result.returncode == 1
    for words in "gone' doesn't exist", "'nothing'", "DELETE command denied", "MyISAM", "inside a trans", "PROCESS":
        assert words in result.stdout
    assert maria.sql("SHOW TABLES") == [("flimsy",), ("t",)]


def test_a_data_source_that_has_other_settings_is_overruled(maria):
    sources = maria.world.folder / "odbc.ini"
    sources.write_text(
        f"[shop]\nDriver = {DRIVER}\nSERVER = {LOOPBACK}\nPORT = {maria.server.port}\nDATABASE = {maria.database}\n"
        "UID = root\nOPTION = 4194304\nCHARSET = latin1\n"
    )
    maria.world.env |= {"ODBCINI": sources, "MARIADB": "DSN=shop"}
    steps = """
        - sql: INSERT INTO t (n) VALUES (CHAR_LENGTH(:body.text))
        - sql: UPDATE t SET n = n
          expect_rows: 1
        """
    maria.run(steps, [{"n": 0, "text": "😀"}])
    assert (maria.numbers(), letters(maria)) == ([1], [])


def test_a_password_works_in_braces_and_is_never_printed(maria):
    user = maria.database
    maria.sql(f"CREATE USER {user} IDENTIFIED BY 'hush;hush'")
    maria.sql(f"GRANT ALL ON {user}.* TO {user}")
    good = maria.server.connection(user, user)
    cases = [
        (good + ";PWD={hush;hush}", 0, "exactly-once"),
        (good + ";PWD={${SECRET}}", 0, "exactly-once"),
        (good + ";PWD=hush;hush", 2, "malformed"),
        (good + ";PWD=hushed", 1, "Access denied"),
        ("DRIVER=/hushed.so;PWD=hushed", 1, "could not connect"),
    ]
    for connection, status, words in cases:
        maria.write(INSERT)
        maria.file.write_text(maria.file.read_text().replace("${MARIADB}", connection))
        result = maria.world.command("check", maria.file, "--connect", env={"SECRET": "hush;hush"})
        assert result.returncode == status
        assert words in result.stdout + result.stderr
        assert "hush" not in result.stdout + result.stderr
