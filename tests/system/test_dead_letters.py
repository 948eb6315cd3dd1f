"""Bad input ends in a dead letter with its original bytes and the cause, and its neighbours commit once, in order."""

import json
import random

import pytest
from letters import cause_of, code_of, header, offset_of
from world import Record

from testbed.audit import read_committed

DECIDERS = {"Kafka": "set: {vars.n: body.n + 0}", "database": "sql: INSERT INTO t (n) VALUES (:body.n)"}
MALFORMED = [
    *(b"", b" ", b"{", b'{"n": 1', b'{"n": 1,}', b"{'n': 1}", b'{"n": 01}', b'{"n": NaN}', b'{"n": 1} {"n": 2}'),
    *(b'{"n": 1, "s": "\xff"}', b'{"n": 1, "s": "\\x"}', b'{"n": 1, "s": "\n"}', b'{"n": 1, "a": [1 2]}'),
    *(b'{"n": 1}\0', b'\0\0\0\0\1{"n": 1}', '{"n": 1}'.encode("utf-16"), b"[" * 100_000),
]


@pytest.fixture(params=DECIDERS)
def decider(request):
    return request.param


def forwarder(world, decider):
    world.sql("CREATE TABLE t (place serial, n int UNIQUE CHECK (n >= 0))")
    return world.flow_file(f"""
        flows:
          @main:
            input: {{receive: @in}}
            retry: {{attempts: 2, backoff: 1ms}}
            steps:
              - {DECIDERS[decider]}
              - send: @out
        """)


def among_neighbours(bad_messages, between=40):
    """The messages, and the numbers of the good ones."""
    messages, count = [], between * (len(bad_messages) + 1)
    for n in range(count):
        if n and n % between == 0:
            messages.append(bad_messages[n // between - 1])
        messages.append(Record({"n": n}, "key"))
    return messages, list(range(count))


def assert_committed(world, decider, numbers):
    assert [body["n"] for body in world.bodies("out")] == numbers
    assert [n for (n,) in world.sql("SELECT n FROM t ORDER BY place")] == (numbers if decider == "database" else [])


def test_malformed_json_and_missing_fields(world, decider):
    incomplete = [b"{}", b"[]", b"7", None]
    messages, numbers = among_neighbours([*MALFORMED, *incomplete])
    world.topic("in")
    world.topic("out")
    world.produce("in", messages)
    world.drain(forwarder(world, decider))
    assert_committed(world, decider, numbers)
    letters = world.read("in-dlt")
    assert [letter.value() for letter in letters] == [*MALFORMED, *incomplete]
    assert [code_of(letter) for letter in letters[: len(MALFORMED)]] == ["malformed"] * len(MALFORMED)
    assert all("body.n" in cause_of(letter) for letter in letters[len(MALFORMED) :])


def test_constraint_violations(world):
    messages, numbers = among_neighbours([{"n": -1}, {"n": 79}, {"n": "seven"}])
    world.topic("in")
    world.topic("out")
    world.produce("in", messages)
    world.drain(forwarder(world, "database"))
    assert_committed(world, "database", numbers)
    letters = world.read("in-dlt")
    assert [(offset_of(letter), code_of(letter)) for letter in letters] == [
        (40, "23514"),
        (81, "23505"),
        (122, "22P02"),
    ]
    assert "t_n_check" in cause_of(letters[0])


def test_an_oversized_record(world, decider):
    large = json.dumps({"n": 1000, "pad": random.Random(0).randbytes(1_500_000).hex()}).encode()
    messages, numbers = among_neighbours([large])
    world.topic("in", 1, {"max.message.bytes": "5000000"})
    world.topic("out")
    world.produce("in", messages)
    world.drain(forwarder(world, decider))
    assert_committed(world, decider, numbers)
    assert [(letter.value() == large, code_of(letter)) for letter in world.read("in-dlt")] == [(True, "too-large")]


def test_a_record_that_the_broker_refuses(world, decider):
    messages, numbers = among_neighbours([Record({"n": 1000}, key=None)])
    world.topic("in")
    world.topic("out", 1, {"cleanup.policy": "compact"})
    world.produce("in", messages)
    world.drain(forwarder(world, decider))
    assert_committed(world, decider, numbers)
    (letter,) = world.read("in-dlt")
    assert letter.value() == b'{"n": 1000}'
    assert world.named("out") in cause_of(letter)


def test_a_dead_letter_has_the_headers_that_spring_gives_one(world, decider):
    world.topic("in", 3)
    world.topic("out")
    world.produce("in", [Record({"n": 1}, partition=2), Record("{", b"\0key", {"trace": b"\xff"}, partition=2)])
    file = forwarder(world, decider)
    world.drain(file)
    (letter,) = world.read("in-dlt")
    assert (letter.partition(), letter.key(), letter.value()) == (2, b"\0key", b"{")
    headers = dict(letter.headers())
    assert b"malformed JSON" in headers.pop("kafka_dlt-exception-message")
    assert f"{file}:".encode() in headers.pop("kafka_dlt-exception-stacktrace")
    assert headers == {
        "trace": b"\xff",
        "kafka_dlt-exception-fqcn": b"txflow.Invalid",
        "kafka_dlt-exception-cause-fqcn": b"malformed",
        "kafka_dlt-original-topic": world.named("in").encode(),
        "kafka_dlt-original-partition": (2).to_bytes(4),
        "kafka_dlt-original-offset": (1).to_bytes(8),
        "kafka_dlt-original-timestamp": world.read("in")[1].timestamp()[1].to_bytes(8),
        "kafka_dlt-original-timestamp-type": b"CreateTime",
        "kafka_dlt-original-consumer-group": world.named("main").encode(),
        "txflow-flow": world.named("main").encode(),
    }


def test_a_dead_letter_topic_with_fewer_partitions_is_used_as_it_is(world, decider):
    world.topic("in", 3)
    world.topic("in-dlt", 1)
    world.produce("in", [Record("{", partition=2)])
    world.drain(forwarder(world, decider))
    assert [header(letter, "kafka_dlt-original-partition") for letter in world.read("in-dlt")] == [(2).to_bytes(4)]


def test_a_message_too_large_for_its_dead_letter_topic_is_held(world, decider):
    world.topic("in")
    world.topic("out")
    world.topic("in-dlt", 1, {"max.message.bytes": "1000"})
    world.produce("in", [{"n": 0}, "{" * 2000, {"n": 1}])
    assert "cannot become a dead letter" in world.drain(forwarder(world, decider), status=1)
    assert_committed(world, decider, [0])


OUTBOX_PAYLOADS = [json.dumps({"n": n}) if n != 50 else "{oops" for n in range(100)]


def outbox_forwarder(world, decider, failure):
    world.sql("CREATE TABLE IF NOT EXISTS t (place serial, n int)")
    world.sql(f"CREATE TABLE IF NOT EXISTS {world.name}_outbox (id serial PRIMARY KEY, aggregateid text, payload text)")
    return world.flow_file(f"""
        flows:
          @main:
            input: {{outbox: {world.name}_outbox}}
            {failure}
            steps:
              - {DECIDERS[decider]}
              - send: @out
        """)


def fill_outbox(world):
    world.sql(
        f"INSERT INTO {world.name}_outbox (aggregateid, payload) SELECT 'key', unnest(%s::text[])", OUTBOX_PAYLOADS
    )


def test_an_outbox_pauses_at_a_bad_row_until_dead_letters_are_allowed(world, decider):
    world.topic("out")
    pausing = outbox_forwarder(world, decider, "")
    world.drain(pausing)
    fill_outbox(world)
    log = world.drain(pausing, status=1)
    assert "paused at message 51" in log
    assert "malformed JSON" in log
    assert_committed(world, decider, list(range(50)))

    world.drain(outbox_forwarder(world, decider, "failure: dead-letter"))
    assert_committed(world, decider, [n for n in range(100) if n != 50])
    if decider == "database":
        letters = world.sql("SELECT key, value, code FROM txflow_dead_letter")
    else:
        records = read_committed(world.kafka, f"{world.name}_outbox-dlt")
        letters = [(letter.key(), letter.value(), code_of(letter)) for letter in records]
    assert letters == [(b"key", b"{oops", "malformed")]
