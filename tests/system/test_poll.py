"""Polling tables of many shapes, on each database."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from polled import Polled, on_each_database
from versions import on_each_postgres

from testbed.audit import read_committed
from testbed.servers.pgbouncer import PgBouncer, pgbouncer_program

INSERT = "sql: 'INSERT INTO t (n) VALUES (:body.n)'"


@on_each_database
@pytest.mark.parametrize(
    ("column", "cleanup", "pending"),
    [
        ("", "delete", "true"),
        ("done boolean NOT NULL DEFAULT false", "{mark: done}", "NOT done"),
        ("done boolean", "{mark: done}", "done IS NOT TRUE"),
        ("done timestamp", "{mark: done}", "done IS NULL"),
    ],
    ids=["delete", "flag", "null-flag", "time"],
)
def test_a_backlog_with_gaps_is_published_and_cleaned_up(world, kind, column, cleanup, pending):
    table = Polled(world, kind, column)
    table.flow(f"cleanup: {cleanup}", flow_keys="batch: {max_messages: 2500}")
    table.feed(9000, id_of="n + n / 1000")
    table.feed(3000, id_of="2 * n")
    table.drain()
    assert table.pending(pending) == 0
    assert table.pending() == (12000 if column else 0)
    table.feed(10, id_of="-1000000 + n")
    table.drain()
    table.audit()


@on_each_database
def test_a_table_of_the_users_own_shape(world, kind):
    store = Polled(world, kind)
    uuid, blob, json_type = ("text", "blob", "text") if kind == "sqlite" else ("uuid", "bytea", "jsonb")
    store.sql("DROP TABLE events")
    store.sql(
        f'''CREATE TABLE events ("Event ""id""" {uuid} PRIMARY KEY, "select" {blob}, "100%s" {blob}, at timestamp,
            amount integer, extra {json_type}, "sent at" timestamp)'''
    )
    binary = "x'{}'" if kind == "sqlite" else "'\\x{}'"
    ids = [f"{9 - n}0000000-0000-0000-0000-000000000000" for n in range(4)]
    # Neither the ids nor the inserts are in order. The last two rows have the same time.
    for n, second, key, payload in (2, 2, "6b", ""), (3, 2, "6b", None), (0, 0, "ff00", "00ff"), (1, 1, None, "7b7d"):
        cells = ", ".join("NULL" if cell is None else binary.format(cell) for cell in (key, payload))
        store.sql(f"INSERT INTO events VALUES ('{ids[n]}', {cells}, '2020-01-01 00:00:0{second}', {n}, NULL, NULL)")
    store.flow(
        """columns: {id: 'Event "id"', key: select, payload: 100%s, order: at}, cleanup: {mark: sent at}""",
        "{send: @out, headers: {next: meta.amount + 1, none: meta.extra == nil, same: meta.id == headers.id}}",
    )
    store.drain()
    records = world.read("out")
    assert [(r.key(), r.value()) for r in records] == [(b"\xff\0", b"\0\xff"), (None, b"{}"), (b"k", b""), (b"k", None)]
    assert [dict(r.headers()) for r in records] == [
        {"id": ids[n].encode(), "next": b"%d" % (n + 1), "none": b"true", "same": b"true"} for n in range(4)
    ]
    assert store.pending('"sent at" IS NULL') == 0


@on_each_database
def test_without_an_order_column_rows_come_as_they_were_inserted(world, kind):
    table = Polled(world, kind, id_type="text PRIMARY KEY")
    table.flow()
    for _transaction in range(3):
        table.feed(100, id_of="'e' || (n * 7919 % 1000)")
    table.drain()
    table.audit()


@pytest.mark.parametrize(
    ("id_type", "id_of"), [("PRIMARY KEY", "n"), ("blob PRIMARY KEY", "CAST(n AS blob)"), ("text UNIQUE", "'0' || n")]
)
def test_the_ids_of_sqlite_may_be_of_any_type(world, id_type, id_of):
    table = Polled(world, "sqlite", "sent_at integer", id_type=id_type)
    table.flow("cleanup: {mark: sent_at}")
    table.feed(100, id_of=id_of)
    table.drain()
    table.audit()
    assert table.pending("abs(sent_at - strftime('%s')) < 100") == 100


@on_each_postgres
def test_a_partitioned_table_is_read_alike_whatever_the_roles_settings(world):
    table = Polled(world, "postgres")
    world.sql(f"""DROP TABLE events;
        CREATE TABLE events (id bigserial, aggregateid text, payload jsonb, at timestamptz, PRIMARY KEY (id, at))
            PARTITION BY RANGE (at);
        CREATE TABLE old PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2021-01-01');
        CREATE TABLE new PARTITION OF events DEFAULT;
        INSERT INTO events (payload, at) VALUES ('[1.10]', '2022-02-03 04:05Z'), ('[2]', '2020-02-03 04:05Z');
        ALTER DATABASE {world.database} SET DateStyle = German;
        ALTER DATABASE {world.database} SET TimeZone = 'Asia/Tokyo'""")
    table.flow(steps="{send: @out, key: meta.at}")
    table.drain()
    assert [(r.key(), r.value()) for r in world.read("out")] == [
        (b"2022-02-03 04:05:00+00", b"[1.10]"),
        (b"2020-02-03 04:05:00+00", b"[2]"),
    ]
    assert table.pending() == 0


@on_each_postgres
def test_a_row_that_commits_late_still_comes_before_the_next_of_its_key(world):
    """A cursor on the id would skip it, or at best come back for it after the next one."""
    table = Polled(world, "postgres")
    table.flow(flow_keys="batch: {max_messages: 100}")
    with table.connect() as slow:
        slow.execute("BEGIN")
        slow.execute("""INSERT INTO events (aggregateid, payload) VALUES ('late', '{"n": -2}')""")
        table.feed(5000)
        txflow = world.start(table.file)
        txflow.wait_until("the first rows", lambda: table.pending() < 5000, interval=0.005)
        slow.execute("""COMMIT; INSERT INTO events (aggregateid, payload) VALUES ('late', '{"n": -1}')""")
    table.expected += [("late", -2), ("late", -1)]
    txflow.wait_until("the rest", lambda: table.pending() == 0)
    assert txflow.terminate() == 0
    table.audit()


@pytest.mark.long
@on_each_postgres
def test_writers_that_take_their_transaction_id_before_their_turn(world):
    """In the order of transaction ids, the second row would come first. Two relays run."""
    table = Polled(world, "postgres")
    table.flow()
    world.sql("CREATE TABLE versions AS SELECT 'k' || k AS key, 0 AS n FROM generate_series(0, 2) k")
    relays = [world.start(table.file) for _ in range(2)]
    stop = threading.Event()

    def write(writer):
        with table.connect() as db:
            while not stop.is_set():
                with db.transaction():
                    db.execute("SELECT pg_current_xact_id(), pg_sleep(random() / 300)")
                    key = f"k{writer % 3}"
                    [(n,)] = db.execute("UPDATE versions SET n = n + 1 WHERE key = %s RETURNING n", [key])
                    db.execute("INSERT INTO events VALUES (DEFAULT, %s, %s)", [key, json.dumps({"n": n})])
                    db.execute("SELECT pg_sleep(random() / 300)")

    with ThreadPoolExecutor(9) as pool:
        writers = [pool.submit(write, writer) for writer in range(9)]
        try:
            for relay in relays:
                relay.wait_ready()
            stop.wait(1)
            table.drain()  # a third one, which stands by
        finally:
            stop.set()
    assert [writer.result() for writer in writers] == [None] * 9
    table.drain()
    table.expected = [(key, n + 1) for key, last in world.sql("SELECT * FROM versions") for n in range(last)]
    table.audit()


@on_each_database
def test_a_database_decides_for_sql_steps_and_queues(world, kind):
    table = Polled(world, kind)
    table.flow(steps=f"{INSERT}, {{send: copies, resource: db}}, {{send: @out, resource: bus}}")
    table.feed(3000)
    table.drain()
    assert table.numbers() == [body["n"] for body in table.bodies("copies")] == list(range(3000))
    assert table.pending() == 0
    table.audit()


@pytest.mark.long
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_another_database_decides_through_kills(world, kind):
    table = Polled(world, kind)
    other = "postgres" if kind == "sqlite" else "sqlite"
    target = Polled(world, other)
    table.file = world.flow_file("""
        resources:
          sqlite: {type: sqlite, path: shop.db}
          postgres: {type: postgres, url: '${DATABASE_URL}'}
        flows:
          @relay:
            input: {outbox: events, mode: poll, cleanup: delete, resource: '${FROM}'}
            batch: {max_messages: 20}
            steps: [{sql: 'INSERT INTO t (n) VALUES (:body.n)', resource: '${TO}'}]""")
    world.env |= {"FROM": kind, "TO": other}
    for _kill in range(5):
        before = target.count()
        table.feed(1000)
        txflow = world.start(table.file)
        txflow.wait_until("progress", lambda before=before: target.count() > before + 20, interval=0.002)
        txflow.kill()
    table.drain()
    assert target.numbers() == list(range(5000))
    assert table.pending() == 0


@pytest.mark.long
def test_kafka_decides_for_sqlite_through_kills(world):
    table = Polled(world, "sqlite")
    table.flow(flow_keys="batch: {max_messages: 20}")
    for _kill in range(5):
        table.feed(100)
        before = table.pending()
        txflow = world.start(table.file)
        txflow.wait_until("progress", lambda before=before: table.pending() < before - 50, interval=0.002)
        txflow.kill()
    table.drain()
    table.audit()


@pytest.mark.skipif(not pgbouncer_program(), reason="PgBouncer is not installed")
def test_a_backlog_behind_a_pooler(world):
    table = Polled(world, "postgres", "done timestamptz")
    table.flow("cleanup: {mark: done}", flow_keys="batch: {max_messages: 2500}")
    table.feed(12000)
    with PgBouncer(world.postgres, {"default_pool_size": 1}) as pooler:
        table.drain(env={"DATABASE_URL": pooler.url(world.database)}, seconds=20)
    assert table.pending("done IS NULL") == 0
    table.audit()


@on_each_database
def test_the_decider_or_the_flows_name_can_change_after_a_clean_stop(world, kind):
    table = Polled(world, kind)
    for steps, name in ("send: @out", "a"), (f"{INSERT}, send: @out", "a"), ("send: @out", "a"), ("send: @out", "b"):
        table.flow(steps=steps, name=name)
        table.feed(10)
        table.drain()
    table.audit()


@on_each_database
def test_a_poison_row_holds_up_the_rest_until_it_is_deleted(world, kind):
    """The row after it starts at its first attempt."""
    table = Polled(world, kind)
    table.flow(steps="{send: @out, headers: {attempt: meta.attempt}}", flow_keys="retry: {attempts: 2}")
    table.feed(5)
    table.sql(f"INSERT INTO events (aggregateid, payload) VALUES ('huge', '{'x' * 1_100_000}')")
    table.feed(5)
    txflow = world.start(table.file)
    txflow.wait_for_log("paused at message 6")
    txflow.wait_until("the rows before it to be cleaned up", lambda: table.pending() == 6)
    table.sql("DELETE FROM events WHERE aggregateid = 'huge'")
    txflow.wait_until("the rest", lambda: table.pending() == 0)
    assert txflow.terminate() == 0
    table.audit()
    assert {dict(record.headers())["attempt"] for record in world.read("out")} == {b"1"}


@on_each_database
def test_a_poison_row_can_become_a_dead_letter(world, kind):
    table = Polled(world, kind)
    table.sql("ALTER TABLE events RENAME TO " + (name := f"{world.name}_events"))
    table.flow(steps="{send: '@out{{ body.bad or \"\" }}'}", flow_keys="failure: dead-letter")
    table.file.write_text(table.file.read_text().replace("outbox: events", f"outbox: {name}"))
    table.sql(f"""INSERT INTO {name} (payload) VALUES ('{{"n": 1}}'), ('{{"bad": "no topic!"}}'), ('{{"n": 2}}')""")
    table.drain()
    assert [record.value() for record in read_committed(world.kafka, f"{name}-dlt")] == [b'{"bad": "no topic!"}']
    assert world.bodies("out") == [{"n": 1}, {"n": 2}]
    assert table.sql(f"SELECT count(*) FROM {name}") == [(0,)]


@on_each_database
def test_columns_can_come_and_go_while_it_runs(world, kind):
    table = Polled(world, kind, "old integer")
    table.flow()
    txflow = world.start(table.file)
    for change in "ADD COLUMN new text", "DROP COLUMN old":
        table.feed(5)
        txflow.wait_until("the rows to go", lambda: table.pending() == 0)
        table.sql(f"ALTER TABLE events {change}")
    table.feed(5)
    txflow.wait_until("the rows to go", lambda: table.pending() == 0)
    assert txflow.terminate() == 0
    table.audit()
