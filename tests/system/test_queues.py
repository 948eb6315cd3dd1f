"""Queue tables behave alike on SQLite and PostgreSQL."""

import json
import time
from functools import partial

import pytest
from stores import KINDS, Store, kill_while_working, numbered
from world import Record

from testbed.child import Child
from testbed.process import txflow_program

FORWARD = """
    flows:
      @main:
        input: {receive: in}
        retry: {attempts: 2, backoff: 1ms}
        batch: {max_messages: %d}
        steps:
          - sql: INSERT INTO t (n) VALUES (:body.n)
          - send: out
    """
DELAY = """
    flows:
      @sort:
        input: {receive: in}
        steps:
          - if: body.n == 0
            then: [{send: out, delay: %s}]
            else: [{send: out}]
      @main:
        input: {receive: out}
        steps:
          - sql: INSERT INTO t (n) VALUES (:body.n)
    """


@pytest.fixture(params=KINDS)
def store(request, world):
    return Store(world, request.param)


def assert_forwarded(store, count):
    assert store.numbers() == list(range(count))
    assert store.bodies("out") == numbered(count)
    assert store.values("in") == store.values("in-dlt") == []


@pytest.mark.parametrize("batch", [7, 50_000])
def test_messages_are_taken_in_order_and_once(world, store, batch):
    file = store.flow_file(FORWARD % batch)
    store.send("in", numbered(1200))
    store.send("other", numbered(3))
    world.drain(file)
    world.drain(file)
    assert_forwarded(store, 1200)
    assert store.bodies("other") == numbered(3)


def test_exactly_once_through_kills(world, store):
    file = store.flow_file(FORWARD % 10)
    count = kill_while_working(store, partial(store.send, "in"))
    world.drain(file)
    assert_forwarded(store, count)


def test_of_two_instances_either_takes_over(world, store):
    file = store.flow_file(FORWARD % 20)
    instances = [world.start(file), world.start(file)]
    for turn, victim in enumerate(instances):
        for txflow in instances:
            txflow.wait_ready()
        store.send("in", numbered(turn * 1000, turn * 1000 + 990))
        victim.kill()
        store.send("in", numbered(turn * 1000 + 990, turn * 1000 + 1000))
        instances[1 - turn].wait_until("the rest", lambda turn=turn: store.count() >= turn * 1000 + 1000, 30)
        victim.restart()
    assert_forwarded(store, 2000)


def test_a_row_that_commits_late_is_not_skipped(world):
    """SQLite has one writer, so only on PostgreSQL can a row commit after one with a higher id."""
    store = Store(world, "postgres")
    txflow = world.start(store.flow_file(FORWARD % 100)).wait_ready()
    store.send("in", [{"n": 0}])
    with store.connect() as db, db.transaction():
        db.execute("INSERT INTO txflow_queue (queue, value) VALUES ('in', %s)", [b'{"n": 1}'])
        store.send("in", [{"n": 2}])
        txflow.wait_until("the later row", lambda: store.count() == 2)
    txflow.wait_until("the late row", lambda: store.count() == 3)
    assert store.numbers() == [0, 2, 1]


def test_others_pass_a_delayed_message_and_a_drain_leaves_it(world, store):
    file = store.flow_file(DELAY % "1h")
    store.send("in", numbered(3))
    world.drain(file)
    assert store.numbers() == [1, 2]
    assert store.bodies("out") == [{"n": 0}]
    assert store.tail("out") == []


def test_a_delayed_message_outlasts_a_restart_and_is_never_early(world, store):
    file = store.flow_file(DELAY % "1s")
    store.send("in", [{"n": 0}])
    began = time.monotonic()
    world.drain(file, "--flow", world.named("sort"))
    world.start(file).wait_until("the message", store.count, 30, interval=0.01)
    assert time.monotonic() - began >= 0.99
    assert (store.numbers(), store.values("out")) == ([0], [])


def test_a_retry_keeps_the_order_and_leaves_nothing_of_failed_attempts(world, store):
    file = store.flow_file("""
        flows:
          @main:
            input: {receive: in}
            retry: {attempts: 3, backoff: 1ms}
            steps:
              - sql: INSERT INTO t (n) VALUES (:body.n)
              - send: out
                value: meta.attempt
              - if: body.n == 2 and meta.attempt < 3
                then: [{throw: not yet}]
        """)
    store.send("in", numbered(5))
    world.drain(file)
    assert store.numbers() == [0, 1, 2, 3, 4]
    assert store.bodies("out") == [1, 1, 3, 1, 1]
    assert store.values("in-dlt") == []


def test_dead_letters_keep_their_bytes_and_tell_the_cause(world, store):
    bad = [b'{ "n" :-1 , "price": 1.10 }', b'{"n": 1, "s": "\xff\x00"}', b'{"n": ']
    file = store.flow_file(FORWARD % 100)
    store.send("in", [{"n": 0}, bad[0], {"n": 1}, bad[1], bad[2], {"n": 2}])
    world.drain(file)
    assert store.values("in-dlt") == bad
    assert (store.numbers(), store.bodies("out"), store.values("in")) == ([0, 1, 2], numbered(3), [])
    world.drain(
        store.flow_file("""
        flows:
          @causes:
            input: {receive: in-dlt}
            steps:
              - send: causes
                value: headers["kafka_dlt-original-topic"] .. " " .. headers["kafka_dlt-exception-cause-fqcn"]
        """)
    )
    assert store.tail("causes") == ["in 23514", "in malformed", "in malformed"]


def test_a_paused_queue_keeps_its_messages(world, store):
    file = store.flow_file((FORWARD % 100).replace("batch:", "failure: pause\n        batch:"))
    store.send("in", [{"n": 0}, {"n": -1}, {"n": 1}])
    world.drain(file, status=1)
    assert (store.numbers(), store.bodies("in"), store.values("in-dlt")) == ([0], [{"n": -1}, {"n": 1}], [])


def test_messages_larger_than_a_batch_pass(world, store):
    messages = [{"n": n, "padding": "x" * size} for n, size in enumerate([1, 300_000, 1, 40_000, 40_000, 1])]
    file = store.flow_file((FORWARD % 100).replace("max_messages: 100", "max_bytes: 64KB"))
    store.send("in", messages)
    world.drain(file)
    assert store.bodies("out") == messages


def test_from_kafka_through_a_queue_to_kafka_nothing_changes(world, store):
    records = [
        Record(b'{ "n": 1.10 }', "key", {"a": "1", "empty": "", "none": None}),
        Record(None, "tombstone"),
        Record(b"", b""),
        Record(b"\x00\xff", b"\xfe\x00", {"binary": b"\x00\xff"}),
        Record(b"12", None),
    ]
    world.topic("in")
    world.produce("in", records)
    file = store.flow_file(
        """
        flows:
          @inward:
            input: {receive: @in, resource: bus}
            steps: [{send: held, resource: db}]
          @outward:
            input: {receive: held, resource: db}
            steps: [{send: @out, resource: bus}]
        """,
        kafka=True,
    )
    world.drain(file)
    sent, arrived = ([(r.key(), r.value(), r.headers()) for r in world.read(topic)] for topic in ("in", "out"))
    assert len(sent) == len(records) and arrived == sent
    assert store.values("held") == []


def test_from_a_queue_to_kafka_exactly_once_through_kills(world, store):
    file = store.flow_file(
        (FORWARD % 10).replace("receive: in", "receive: in, resource: db").replace("send: out", "send: @out"),
        kafka=True,
    )
    world.topic("out")
    count = kill_while_working(store, partial(store.send, "in"), kills=3)
    world.drain(file)
    assert store.numbers() == list(range(count))
    assert world.bodies("out") == numbered(count)


def test_from_kafka_to_a_queue_exactly_once_through_a_kill(world, store):
    flows = (FORWARD % 10).replace("receive: in", "receive: @in, group: '@g-${GROUP:-first}'")
    file = store.flow_file(flows.replace("send: out", "{send: out, resource: db}"), kafka=True)
    world.topic("in")
    count = kill_while_working(store, partial(world.produce, "in"), kills=1, each=3000)
    # The position is in the database, so a new group neither repeats anything nor waits for the dead member.
    world.drain(file, env={"GROUP": "second"})
    assert_forwarded(store, count)


def test_tail_shows_what_send_sent_and_consumes_nothing(store):
    store.flow_file(FORWARD % 100)
    assert store.tail("in") == []
    lines = ['{ "n": 1.10 }', "not JSON, ünï", *map(json.dumps, numbered(250))]
    store.send("in", [line.encode() for line in lines])
    assert store.tail("in") == store.tail("in") == lines


def test_tail_follows_a_queue_until_it_is_stopped(world, store):
    file = store.flow_file(FORWARD % 100)
    store.send("in", [b"first"])
    tail = Child([txflow_program(), "tail", file, "db", "in"], world.folder / "tail", env=world.env)
    try:
        tail.wait_until("the first line", lambda: "first" in tail.log)
        store.send("in", [b"second"])
        tail.wait_until("the second line", lambda: "second" in tail.log)
        assert (tail.terminate(), tail.log) == (0, "first\nsecond\n")
    finally:
        tail.kill()
