"""The keys of `receive` and `outbox`, `workers` and `batch`."""

import json

import pytest
from confluent_kafka import Consumer, TopicPartition
from world import Record

from testbed.audit import tally

DECIDING_STEPS = pytest.mark.parametrize("step", ["log: passing", "sql: SELECT 1"], ids=["Kafka", "database"])


def group_offsets(world, group, partitions):
    consumer = Consumer({"bootstrap.servers": world.kafka.brokers, "group.id": world.named(group), "log_level": 0})
    try:
        places = consumer.committed([TopicPartition(world.named("in"), n) for n in range(partitions)], timeout=30)
        return {place.partition: place.offset for place in places}
    finally:
        consumer.close()


@DECIDING_STEPS
def test_start_latest_skips_only_what_came_before_the_first_start(world, step):
    world.topic("in", 2)
    world.topic("out")
    world.produce("in", [Record("1", partition=0)])
    file = world.flow_file(
        f"flows:\n  @main:\n    input: {{receive: @in, start: latest}}\n    steps: [{step}, send: @out]"
    )
    txflow = world.start(file).wait_ready()
    world.produce("in", [Record("2", partition=0)])
    txflow.wait_until("the output", lambda: world.read("out"))
    assert txflow.terminate() == 0
    world.produce("in", [Record("3", partition=0), Record("4", partition=1)])
    world.drain(file)
    assert sorted(world.bodies("out")) == [2, 3, 4]


@DECIDING_STEPS
def test_a_flow_takes_over_a_group_at_its_offsets(world, step):
    world.topic("in")
    world.topic("out")
    world.produce("in", range(5))
    consumer = Consumer({"bootstrap.servers": world.kafka.brokers, "group.id": world.named("legacy")})
    consumer.commit(offsets=[TopicPartition(world.named("in"), 0, 3)], asynchronous=False)
    consumer.close()
    world.drain(
        world.flow_file(
            f"flows:\n  @main:\n    input: {{receive: @in, group: @legacy}}\n    steps: [{step}, send: @out]"
        )
    )
    assert world.bodies("out") == [3, 4]
    assert group_offsets(world, "legacy", 1) == {0: 5}


@DECIDING_STEPS
def test_lag_falls_to_zero_while_the_flow_runs_even_behind_a_commit_marker(world, step):
    world.topic("in", 2)
    file = world.flow_file(f"flows:\n  @main:\n    input: {{receive: @in}}\n    steps: [{step}]")
    txflow = world.start(file).wait_ready()
    world.produce("in", [Record(n, partition=n % 2) for n in range(10)])
    assert world.command("send", file, "bus", world.named("in"), stdin="10\n").returncode == 0
    txflow.wait_until("no lag", lambda: sum(group_offsets(world, "main", 2).values()) == 12)
    assert group_offsets(world, "main", 2) == world.kafka.end_offsets(world.named("in"))


def test_a_renamed_flow_goes_on_under_its_id(world):
    world.sql("CREATE TABLE t (n int)")
    world.topic("in")
    for n, name in enumerate(["old", "new"]):
        world.produce("in", [n])
        keys = "id: @kept, input: {receive: @in}, steps: [sql: 'INSERT INTO t VALUES (:body)']"
        world.drain(world.flow_file(f"flows:\n  {name}: {{{keys}}}"))
    assert world.sql("TABLE t") == [(0,), (1,)]


@pytest.mark.parametrize(("batch", "most"), [("max_messages: 7", 7), ("max_bytes: 1KB", 11), ("max_bytes: 1", 1)])
def test_workers_keep_each_key_in_order_within_the_limits_of_a_batch(world, batch, most):
    world.sql("CREATE TABLE t (place serial, key text, n int)")
    world.topic("in", 4)
    world.topic("out", 3)
    expected = [(f"k{n % 20}", n) for n in range(400)]
    world.produce("in", [Record(f"{n:100}", key) for key, n in expected])
    world.drain(
        world.flow_file(f"""
        flows:
          @main:
            input: {{receive: @in}}
            workers: 5
            batch: {{{batch}}}
            steps:
              - sql: INSERT INTO t (key, n) VALUES (:key, :body)
              - send: @out
        """)
    )
    assert tally(expected, world.sql("SELECT key, n FROM t ORDER BY place")).clean
    assert tally(expected, [(record.key().decode(), int(record.value())) for record in world.read("out")]).clean
    assert max(count for (count,) in world.sql("SELECT count(*) FROM t GROUP BY xmin::text")) <= most


def test_an_outbox_row_reads_the_same_from_the_snapshot_and_the_wal(world):
    world.sql("""CREATE SCHEMA "App"; CREATE TABLE "App"."Events" ("Event" uuid, owner bigint, data bytea, seq serial,
                 count int, price numeric, ok boolean, extra jsonb, note text, absent text, ratio float8, day date)""")
    world.topic("out")
    event, data = "0b9f2a52-6c1e-4d0a-9d57-3f1f4f0c8a11", bytes(range(256)) * 100
    insert = """INSERT INTO "App"."Events" VALUES
                (%s, 42, %s, DEFAULT, 7, 1.50, true, '{"a": [1]}', E'é\\t"', NULL, 'NaN', '2027-01-02'),
                (gen_random_uuid(), NULL, NULL, DEFAULT, 0, 0, false, 'null', '', NULL, 0.1, NULL)"""
    file = world.flow_file("""
        flows:
          @main:
            input:
              outbox: '"App"."Events"'
              columns: {id: Event, key: owner, payload: data, order: seq}
            steps:
              - send: @out
                headers:
                  meta: array(meta.count, meta.price, meta.ok, meta.extra.a,
                              meta.note, meta.absent, meta.ratio, meta.day)
        """)
    for _ in range(2):
        world.sql(insert, event, data)
        world.drain(file)
    records = world.read("out")
    assert [(record.key(), record.value()) for record in records] == [(b"42", data), (None, None)] * 2
    headers = [dict(record.headers()) for record in records]
    assert [each["id"].decode() for each in headers[::2]] == [event] * 2
    assert [json.loads(each["meta"], parse_float=str) for each in headers] == [
        [7, "1.50", True, [1], 'é\t"', None, "NaN", "2027-01-02"],
        [0, 0, False, None, "", None, "0.1", None],
    ] * 2
