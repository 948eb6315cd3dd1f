"""The `sql` step: what its parameters bind, and that no shortcut for a backlog changes the outcome."""

import json
from decimal import Decimal

import pytest
from letters import cause_of, code_of, offset_of
from world import Record

BACKLOG = 400  # long enough for batches to grow into COPYs


def sink(world, statement):
    return world.flow_file(f"""
        flows:
          @sink:
            input: {{receive: @in}}
            retry: {{attempts: 1}}
            steps:
              - sql: {json.dumps(statement)}
        """)


def fill(world, schema, messages):
    world.sql(schema)
    world.topic("in")
    world.produce("in", messages)


def dead_offsets(world):
    return [offset_of(letter) for letter in world.read("in-dlt")]


def test_each_form_of_parameter_binds_its_value(world):
    raw = (
        r'{"n": 7, "a": {"b": "deep"}, "list": [10, {"x": 1.50}], "null": null, "yes": true, "empty": "",'
        r' "odd name": 1, "exact": 12345678901234567890.123456789000, "text": "\u00e9\ud83d\ude00\"\/"}'
    )
    expected = {
        ":body.n": "7",
        ":body.n::int + :body.n::int": "14",
        "CAST(:body.n AS int)-1": "6",
        ":body.a.b": "deep",
        ":body.list[1]": "10",
        ":body.list[2].x": "1.50",
        ":body.list": '[10, {"x": 1.50}]',
        ":body.a::jsonb ->> 'b'": "deep",
        ":body.a::jsonb ? 'b'": "true",
        ':body["odd name"]': "1",
        ":body.exact::numeric": "12345678901234567890.123456789000",
        ":body.text": 'é😀"/',
        ":body.yes::boolean": "true",
        ":body.empty": "",
        ":body.null": None,
        ":body.absent?": None,
        ":body.absent.deeper?": None,
        "coalesce(:body.absent?::int, 3)": "3",
        ":body.n?": "7",
        ":body": raw,
        ":raw": raw,
        ":key": "k1",
        "encode(:headers.binary, 'hex')": "00ff5c",
        ':headers["x-id"]': "abc",
        ":headers.valueless": None,
        ":meta.topic": world.named("in"),
        ":meta.offset": "0",
        ":meta.attempt": "1",
        "':body.n; it''s'": ":body.n; it's",
        r"E'\' :body.n'": "' :body.n",
        "$$:body.n ' $$": ":body.n ' ",
        "$q$ $$ :nothing; $q$": " $$ :nothing; ",
        "1 /* :nothing /* ' */ ; */ + 1": "2",
        "1 -- :nothing; '\n + 2": "3",
        '(SELECT ":x" FROM (SELECT 4 AS ":x") s)': "4",
        "(ARRAY[5, 6, 7])[2:3]": "{6,7}",
        "(ARRAY[5, 6, 7])[:body.n::int - 6]": "5",
    }
    headers = {"x-id": "abc", "binary": b"\0\xff\\", "valueless": None}
    fill(world, "CREATE TABLE t (n int, value text)", [Record(raw, "k1", headers)])
    world.drain(sink(world, ";\n".join(f"INSERT INTO t VALUES ({n}, {form})" for n, form in enumerate(expected))))
    assert [cause_of(letter) for letter in world.read("in-dlt")] == []
    assert dict(zip(expected, (row[0] for row in world.sql("SELECT value FROM t ORDER BY n")), strict=True)) == expected


HOSTILE_TEXTS = [
    *("'); DROP TABLE t; --", '"', "a\tb", "a\nb", "a\r\nb", "\\", "\\\\", "\\.", "\n\\.\n", "\\N", "NULL", "\\x41"),
    *("$1", ":body.n", "%s", " ", "", "\b\f\v\x01\x7f", "é😀\u2028\ufeff", "x" * 70_000, None),
]


def test_a_backlog_gives_the_same_rows_by_copy_as_one_by_one(world):
    texts = HOSTILE_TEXTS * 20
    keys = [bytes(range(n % 256)) if n % 7 else None for n in range(len(texts))]
    records = [Record({"n": n, "text": text, "doc": {"t": text}}, keys[n]) for n, text in enumerate(texts)]
    columns = "(n int, text text, doc jsonb, key bytea, raw bytea, statement text DEFAULT left(current_query(), 4))"
    fill(world, f"CREATE TABLE batched {columns}; CREATE TABLE single {columns}", records)
    insert = "(n, text, doc, key, raw) VALUES (:body.n, :body.text, :body.doc, :key, :raw)"
    world.drain(
        world.flow_file(f"""
        flows:
          @batched:
            input: {{receive: @in}}
            steps:
              - sql: INSERT INTO batched {insert}
          @single:
            input: {{receive: @in}}
            batch: {{max_messages: 1}}
            steps:
              - sql: INSERT INTO single {insert}
        """)
    )
    expected = [(n, text, {"t": text}, keys[n], records[n].raw.encode()) for n, text in enumerate(texts)]
    for table in ("batched", "single"):
        assert world.sql(f"SELECT n, text, doc, key, raw FROM {table} ORDER BY n") == expected
    assert ("COPY",) in world.sql("SELECT DISTINCT statement FROM batched")
    assert world.sql("SELECT count(DISTINCT xmin::text) FROM single") == [(len(texts),)]


def test_a_value_that_its_column_cannot_hold_fails_alone_and_is_never_cut_short(world):
    bad = {
        150: (rb'{"n": 150, "text": "a\u0000b"}', "22021"),
        300: (b'{"n": 300, "text": "too long"}', "22001"),
        450: (b'{"n": 450.5, "text": "a"}', "22P02"),
        600: (b'{"n": 99999999999, "text": "a"}', "22003"),
    }
    messages = [bad[n][0] if n in bad else {"n": n, "text": "a"} for n in range(700)]
    fill(world, "CREATE TABLE t (n int, text varchar(5))", messages)
    world.drain(sink(world, "INSERT INTO t (n, text) VALUES (:body.n, :body.text)"))
    assert world.sql("SELECT n, text FROM t ORDER BY n") == [(n, "a") for n in range(700) if n not in bad]
    assert [(letter.value(), code_of(letter)) for letter in world.read("in-dlt")] == list(bad.values())


COUNTER = "CREATE FUNCTION rows_so_far() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN count(*) FROM t; END';"
# With one INSERT a message, each of these tables ends with `seen` equal to `n`. With a COPY it would not.
OBSERVANT_TABLES = {
    "statement trigger": """
        CREATE TABLE t (n int, seen int);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
          'BEGIN UPDATE t SET seen = (SELECT count(seen) FROM t) WHERE seen IS NULL; RETURN NULL; END';
        CREATE TRIGGER note AFTER INSERT ON t EXECUTE FUNCTION note()""",
    "row trigger of a partition": """
        CREATE TABLE t (n int, seen int) PARTITION BY RANGE (n);
        CREATE TABLE part PARTITION OF t DEFAULT;
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
          'BEGIN UPDATE t SET seen = (SELECT count(*) - 1 FROM t) WHERE n = NEW.n; RETURN NULL; END';
        CREATE TRIGGER note AFTER INSERT ON part FOR EACH ROW EXECUTE FUNCTION note()""",
    "rule": """
        CREATE TABLE t (n int, seen int);
        CREATE RULE note AS ON INSERT TO t DO ALSO UPDATE t SET seen = n WHERE seen IS NULL""",
    "view": "CREATE TABLE base (n int, seen int GENERATED ALWAYS AS (n) STORED); CREATE VIEW t AS TABLE base",
    "default": f"{COUNTER} CREATE TABLE t (n int, seen int DEFAULT rows_so_far())",
    "stable default": f"""
        {COUNTER} ALTER FUNCTION rows_so_far STABLE; CREATE TABLE t (n int, seen int DEFAULT rows_so_far())""",
    "default of a domain": f"{COUNTER} CREATE DOMAIN d AS int DEFAULT rows_so_far(); CREATE TABLE t (n int, seen d)",
    "check": f"{COUNTER} CREATE TABLE t (n int CHECK (n = rows_so_far()), seen int GENERATED ALWAYS AS (n) STORED)",
}


def test_a_table_that_could_tell_a_copy_gets_inserts(world):
    flows = ""
    for number, definition in enumerate(OBSERVANT_TABLES.values()):
        world.sql(f"CREATE SCHEMA s{number}; SET search_path = s{number}; {definition}")
        for (function,) in world.sql(f"SELECT proname FROM pg_proc WHERE pronamespace = 's{number}'::regnamespace"):
            world.sql(f"ALTER FUNCTION s{number}.{function} SET search_path = s{number}")
        flows += f"""
          @f{number}:
            input: {{receive: @in}}
            workers: 1
            steps:
              - sql: INSERT INTO s{number}.t (n) VALUES (:body)"""
    world.topic("in")
    world.produce("in", range(BACKLOG))
    world.drain(world.flow_file("\n        flows:" + flows))
    right = {
        name: world.sql(f"SELECT count(*) FROM s{number}.t WHERE seen = n")[0][0]
        for number, name in enumerate(OBSERVANT_TABLES)
    }
    assert right == dict.fromkeys(OBSERVANT_TABLES, BACKLOG)


def test_an_identity_column_refuses_a_value_in_a_backlog_too(world):
    fill(world, "CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY)", range(BACKLOG))
    world.start(sink(world, "INSERT INTO t (n) VALUES (:body)")).wait_for_log("waiting at .*non-DEFAULT value")
    assert world.sql("SELECT count(*) FROM t") == [(0,)]


def test_row_security_refuses_only_its_rows(world):
    schema = f"""
        CREATE ROLE {world.name} LOGIN; GRANT CREATE ON SCHEMA public TO {world.name};
        CREATE TABLE t (n int); GRANT INSERT ON t TO {world.name};
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t FOR INSERT WITH CHECK (n <> 300)"""
    fill(world, schema, range(BACKLOG))
    url = world.env["DATABASE_URL"].replace("postgres@", f"{world.name}@")
    world.drain(sink(world, "INSERT INTO t (n) VALUES (:body)"), env={"DATABASE_URL": url})
    assert world.sql("SELECT n FROM t ORDER BY n") == [(n,) for n in range(BACKLOG) if n != 300]
    assert dead_offsets(world) == [300]


@pytest.mark.parametrize("timing", ["", "DEFERRABLE", "DEFERRABLE INITIALLY DEFERRED"])
def test_a_later_message_does_not_hide_a_broken_foreign_key(world, timing):
    messages = [{"n": n, "parent": 301 if n == 300 else 0} for n in range(BACKLOG)]
    fill(world, f"CREATE TABLE t (n int PRIMARY KEY, parent int REFERENCES t {timing})", messages)
    world.drain(sink(world, "INSERT INTO t (n, parent) VALUES (:body.n, :body.parent)"))
    assert world.sql("SELECT n FROM t ORDER BY n") == [(n,) for n in range(BACKLOG) if n != 300]
    assert [(offset_of(letter), code_of(letter)) for letter in world.read("in-dlt")] == [(300, "23503")]


def test_a_deferred_constraint_may_be_broken_within_a_message(world):
    schema = """CREATE TABLE parent (n int PRIMARY KEY);
                CREATE TABLE child (n int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)"""
    fill(world, schema, range(BACKLOG))
    world.drain(sink(world, "INSERT INTO child (n) VALUES (:body); INSERT INTO parent (n) VALUES (:body)"))
    assert world.sql("SELECT count(*) FROM child") == [(BACKLOG,)]
    assert dead_offsets(world) == []


def test_each_message_sees_the_work_of_those_before_it(world):
    fill(world, "CREATE TABLE t (n int); CREATE TABLE totals (n int, total int)", range(BACKLOG))
    world.drain(sink(world, "INSERT INTO t (n) VALUES (:body); INSERT INTO totals SELECT :body, count(*) FROM t"))
    assert world.sql("SELECT n, total FROM totals ORDER BY n") == [(n, n + 1) for n in range(BACKLOG)]


@pytest.mark.parametrize(
    ("before", "after", "value", "stored"),
    [
        ("int", "numeric", "1.25", Decimal("1.25")),
        ("int", "text", "007", "007"),
        ("real", "numeric", "0.123456789012", Decimal("0.123456789012")),
        ("text", "bytea", "\\x41", b"\\x41"),
    ],
)
def test_a_column_may_change_its_type_while_the_flow_runs(world, before, after, value, stored):
    fill(world, f"CREATE TABLE t (n serial, value {before})", ["1"])
    txflow = world.start(sink(world, "INSERT INTO t (value) VALUES (:raw)"))
    txflow.wait_until("the first row", lambda: world.sql("TABLE t"))
    world.sql(f"ALTER TABLE t ALTER value TYPE {after} USING NULL")
    world.produce("in", [value])
    txflow.wait_until("the second row", lambda: len(world.sql("TABLE t")) == 2 or "dead letter" in txflow.log)
    assert world.sql("SELECT value FROM t ORDER BY n") == [(None,), (stored,)]
