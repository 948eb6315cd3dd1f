"""What becomes an event of a WAL outbox, with which bytes, as the table and the server's settings change."""

import json
import random
import time

import psutil
import pytest
from kinds import Kind
from trial import insert_rows
from versions import on_each_postgres

from testbed.audit import read_committed

pytestmark = on_each_postgres

PARTITIONED = """
    DROP TABLE outbox;
    CREATE TABLE outbox (id bigserial, aggregateid text, payload text) PARTITION BY RANGE (id);
    CREATE TABLE first (payload text, aggregateid text, id bigint NOT NULL);
    ALTER TABLE outbox ATTACH PARTITION first FOR VALUES FROM (0) TO (21);
    CREATE TABLE second PARTITION OF outbox FOR VALUES FROM (21) TO (41);
"""


def emit(db, content, *, prefix="events", transactional=True):
    text = content if isinstance(content, str) else json.dumps(content)
    db.execute("SELECT pg_logical_emit_message(%s, %s, %s::text)", [transactional, prefix, text])


def test_partitions_that_come_and_go(rig):
    trial = rig.trial(Kind.RELAY, input_keys="cleanup: delete")
    trial.world.sql(PARTITIONED)
    trial.feed(10)
    trial.drain()
    trial.feed(30)
    trial.world.sql("DROP TABLE first; CREATE TABLE third PARTITION OF outbox DEFAULT")
    trial.feed(20)
    trial.drain()
    trial.audit()
    assert trial.world.sql("SELECT count(*) FROM outbox") == [(0,)]


def test_rows_that_were_published_under_their_partitions_names(rig):
    trial = rig.trial(Kind.RELAY)
    world = trial.world
    trial.write_flow(input_keys=f"slot: {world.name}, publication: theirs")
    world.sql(PARTITIONED + "CREATE PUBLICATION theirs FOR TABLE outbox")
    world.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", world.name)
    trial.feed(30)
    assert "needs publish_via_partition_root" in world.drain(trial.file, status=1)
    world.sql("ALTER PUBLICATION theirs SET (publish_via_partition_root)")
    trial.feed(10)
    trial.drain()
    trial.audit()


def test_rows_that_are_deleted_in_their_own_transaction(rig):
    """Someone else's publication also sends updates, with a mark in place of a large value, and deletes."""
    trial = rig.trial(Kind.RELAY, input_keys="publication: theirs")
    trial.world.sql("ALTER TABLE outbox ALTER payload SET STORAGE EXTERNAL; CREATE PUBLICATION theirs FOR ALL TABLES")
    trial.drain()
    trial.expected += trial.new_messages(3)
    with trial.world.connect() as db, db.transaction():
        insert_rows(db, trial.expected, padding=320_000)
        db.execute("UPDATE outbox SET aggregateid = 'changed'; DELETE FROM outbox")
    trial.drain()
    trial.audit()
    assert all(len(record.value()) > 320_000 for record in trial.world.read("out"))


def test_logical_messages_take_their_place_among_the_rows(rig):
    send = "{send: @out, headers: {type: meta.type}}"
    trial = rig.trial(Kind.RELAY, input_keys="messages: events, cleanup: delete", steps=[send], batch=2)
    world = trial.world
    trial.drain()
    with world.connect() as db:
        with db.transaction():
            emit(db, {"id": 2, "aggregateid": "k", "type": "placed", "payload": {"n": 0}})
            emit(db, {"id": "x", "aggregateid": "k", "payload": {"n": -1}}, prefix="events2")
            insert_rows(db, [("k", 1)])
            emit(db, {"id": "b", "aggregateid": "k", "payload": '{"n": 2}'})
        with db.transaction(force_rollback=True):
            emit(db, {"id": "c", "aggregateid": "k", "payload": {"n": -2}})
            emit(db, {"id": "d", "aggregateid": "k", "payload": {"n": -3}}, transactional=False)
    assert "which is not transactional" in trial.drain()
    assert [(r.key(), r.value(), dict(r.headers())) for r in world.read("out")] == [
        (b"k", b'{"n": 0}', {"id": b"2", "type": b"placed"}),
        (b"k", b'{"n" : 1}', {"id": b"1"}),
        (b"k", b'{"n": 2}', {"id": b"b"}),
    ]


def test_a_logical_message_that_cannot_be_read_is_not_dropped(rig):
    trial = rig.trial(Kind.SQL_RELAY, input_keys="messages: events", keys="failure: dead-letter")
    trial.drain()
    contents = ["not JSON", '{"id": 1}', "[]"]
    with trial.world.connect() as db:
        for content in contents:
            emit(db, content)
    trial.feed()
    trial.drain()
    letters = trial.world.sql("SELECT convert_from(value, 'UTF8'), error FROM txflow_dead_letter ORDER BY id")
    assert [content for content, error in letters if 'prefix "events"' in error] == contents
    trial.audit(dead_letters=[None] * 3)


def test_values_do_not_depend_on_the_databases_settings(world):
    """In the snapshot and in the stream, with a domain over bytea for the key."""
    world.database += "_latin"
    with world.postgres.connect() as db:
        db.execute(f"CREATE DATABASE {world.database} ENCODING LATIN1 TEMPLATE template0")
        for setting in "bytea_output = escape", "DateStyle = German", "TimeZone = 'Asia/Tokyo'":
            db.execute(f"ALTER DATABASE {world.database} SET {setting}")
    world.env["DATABASE_URL"] = world.postgres.url(world.database)
    world.sql("""CREATE DOMAIN blob AS bytea;
        CREATE TABLE outbox (id serial, aggregateid blob, payload bytea, note text, at timestamptz)""")
    world.topic("out")
    file = world.flow_file("""
        flows:
          @relay:
            input: {outbox: outbox}
            steps: [{send: @out, headers: {note: meta.note, at: meta.at}}]
        """)
    payloads = [bytes(range(256)), b"", None, b"\\x41", random.Random(1).randbytes(100_000)]
    for _snapshot_then_stream in range(2):
        for payload in payloads:
            world.sql("INSERT INTO outbox VALUES (DEFAULT, '\\x00ff', %s, 'café', '2030-01-02 03:04:05Z')", payload)
        world.drain(file)
    assert [(r.key(), r.value(), r.headers()[1:]) for r in world.read("out")] == [
        (b"\0\xff", payload, [("note", "café".encode()), ("at", b"2030-01-02 03:04:05+00")]) for payload in payloads * 2
    ]


def test_columns_are_added_dropped_and_retyped_while_rows_wait(rig):
    trial = rig.trial(Kind.RELAY, steps=["{send: @out, headers: {note: meta.note}}"])
    trial.drain()
    for change in (
        "ADD note text DEFAULT 'new', ADD twice bigint GENERATED ALWAYS AS (id * 2) STORED",
        "DROP aggregateid, ADD aggregateid varchar(10)",
        "ALTER payload TYPE varchar(100)",
        "DROP note",
    ):
        trial.feed(1)
        trial.world.sql(f"ALTER TABLE outbox {change}")
    trial.drain()
    trial.audit()
    notes = {json.loads(r.value())["n"]: dict(r.headers()).get("note") for r in trial.world.read("out")}
    assert notes == {0: None, 1: b"new", 2: b"new", 3: b"new"}


@pytest.mark.long
def test_a_renamed_column_stops_the_flow_at_the_first_row_that_has_it(rig):
    trial = rig.trial(Kind.RELAY)
    trial.drain()
    trial.feed(20)
    renamed = trial.new_messages(20)
    trial.world.sql("ALTER TABLE outbox RENAME payload TO body")
    for key, n in renamed:
        trial.world.sql("INSERT INTO outbox (aggregateid, body) VALUES (%s, %s)", key, json.dumps({"n": n}))
    assert 'had no column "payload"' in trial.world.drain(trial.file, status=1)
    trial.audit()
    trial.expected += renamed
    trial.write_flow(input_keys="columns: {payload: body}")
    trial.drain()
    trial.audit()


@pytest.mark.long
@pytest.mark.parametrize("cleanup", ["keep", "delete"])
def test_a_transaction_of_a_million_events(world, cleanup):
    count = 1_000_000
    world.sql("CREATE TABLE outbox (id bigint PRIMARY KEY, aggregateid text, payload text)")
    topic = world.topic("out")
    file = world.flow_file(f"flows: {{@relay: {{input: {{outbox: outbox, cleanup: {cleanup}}}, steps: [send: @out]}}}}")
    world.drain(file)
    world.sql("INSERT INTO outbox SELECT n, 'k', rpad(n::text, 400) FROM generate_series(1, %s) n", count)
    txflow = world.start(file, "--drain")
    process, peak = psutil.Process(txflow.pid), 0
    while txflow.running:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    assert txflow.status == 0
    print(f"peak: {peak / 1e6:.0f} MB")
    assert peak < 250e6  # the payloads alone have 400 MB
    assert [int(record.value()) for record in read_committed(world.kafka, topic)] == list(range(1, count + 1))
    assert world.sql("SELECT count(*) FROM outbox") == [(count if cleanup == "keep" else 0,)]
