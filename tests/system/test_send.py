"""The `send` step, when Kafka decides and when its records go through the database's journal."""

import random

import pytest
from letters import cause_of, code_of, offset_of
from world import RESOURCES, Record, World

from testbed.servers import Kafka


@pytest.fixture(params=["log: sending", "sql: SELECT 1"], ids=["Kafka decides", "the database decides"])
def flow(request, world):
    def flow(step, resources=""):
        return world.flow_file(f"""{resources}
flows:
  @main:
    input: {{receive: @in}}
    retry: {{attempts: 1}}
    steps:
      - {request.param}
      - {step}
""")

    return flow


def contents(records):
    return sorted(
        ((record.partition(), record.key(), record.value(), record.headers()) for record in records),
        key=lambda content: content[0],
    )


def test_records_pass_byte_for_byte_to_the_partition_that_java_would_choose(world, flow):
    values = [b'{ "a" : 1.50,\r\n"a":1E+400}', b"not JSON", bytes(range(256)), b"", None]
    headers = [None, {"a": b"\0\xff", "empty": b"", "null": None, "größe": "1"}]
    keys = [random.Random(n).randbytes(1 + n % 23) for n in range(300)]
    world.topic("in", 7)
    world.topic("out", 7)
    world.produce("in", [Record(values[n % 5], key, headers[n % 2]) for n, key in enumerate(keys)])
    world.drain(flow("send: @out"))
    sent = contents(world.read("out"))
    assert len(sent) == 300
    assert sent == contents(world.read("in"))


def test_an_empty_key_is_hashed_and_records_without_one_keep_their_order(world, flow):
    world.topic("in")
    world.topic("out", 7)
    world.produce("in", [Record("empty", b""), *range(500)])
    world.drain(flow("send: @out"))
    sent = world.read("out")
    java_hash_of_nothing = 275646681
    assert [record.partition() for record in sent if record.key() == b""] == [java_hash_of_nothing % 7]
    assert [int(record.value()) for record in sent if record.key() is None] == list(range(500))


def test_each_part_of_a_record_can_be_given(world, flow):
    world.topic("in")
    world.topic("out", 3, {"retention.ms": "-1"})
    headers = {"kept": "1", "changed": "old", "dropped": "x"}
    bodies = [
        {"p": 2, "t": 1_600_000_000_123, "k": 1.50, "v": {"a": 1}},
        {"p": 1, "t": 1},
        {"p": 3},
        {"p": -1},
        {"p": 0, "t": "yesterday"},
    ]
    world.produce("in", [Record(body, "old key", headers) for body in bodies])
    world.drain(
        flow("""send: @out
        key: body.k
        value: body.v
        partition: body.p
        timestamp: body.t
        headers: {changed: "'new'", dropped: nil, x-added: body.p}""")
    )
    sent = sorted(world.read("out"), key=lambda record: record.partition())
    assert contents(sent) == [
        (1, None, None, [("kept", b"1"), ("changed", b"new"), ("x-added", b"1")]),
        (2, b"1.5", b'{"a": 1}', [("kept", b"1"), ("changed", b"new"), ("x-added", b"2")]),
    ]
    assert [record.timestamp()[1] for record in sent] == [1, 1_600_000_000_123]
    assert [cause_of(letter) for letter in world.read("in-dlt")] == [
        f'topic "{world.named("out")}" has no partition 3',
        "-1 cannot be a partition",
        "yesterday cannot be a timestamp",
    ]


def test_a_bad_templated_topic_fails_only_its_message(world, flow):
    for topic in ("in", "to.a", "to.7"):
        world.topic(topic)
    world.produce("in", [{"to": "a"}, {"to": "absent"}, {"to": 7}, {"to": "a b"}, {}, {"to": "a\0"}, {"to": "a"}])
    world.drain(flow("send: @to.{{ body.to }}"))
    assert (world.bodies("to.a"), world.bodies("to.7")) == ([{"to": "a"}] * 2, [{"to": 7}])
    letters = [(offset_of(letter), code_of(letter)) for letter in world.read("in-dlt")]
    assert letters == [(1, "topic"), (3, "topic"), (4, "missing-field"), (5, "topic")]


def test_a_topic_with_a_small_limit_takes_a_backlog_and_every_record_that_fits(world, flow):
    world.topic("in")
    world.topic("out", 1, {"max.message.bytes": "2000"})
    largest = 1930  # Kafka's framing of a lone record takes the rest
    values = [random.Random(n).randbytes(size) for n, size in enumerate([300] * 200 + [largest, largest + 1, 300])]
    world.produce("in", values)
    world.drain(flow("send: @out"))
    assert [record.value() for record in world.read("out")] == values[:201] + values[202:]
    assert [(letter.value(), code_of(letter)) for letter in world.read("in-dlt")] == [(values[201], "too-large")]


def test_create_topics_makes_those_that_flows_read_and_send_to(world, flow):
    file = flow("send: @to.{{ body }}", RESOURCES + "    create_topics: {partitions: 3}\n")
    world.drain(file)
    world.produce("in", [1, 2])
    world.drain(file)
    assert [world.kafka.partitions(world.named(topic)) for topic in ("in", "to.1", "to.2")] == [[0, 1, 2]] * 3
    assert (world.bodies("to.1"), world.bodies("to.2")) == ([1], [2])


@pytest.mark.long
def test_a_broker_that_creates_topics_is_left_to_do_so(postgres, tmp_path):
    with Kafka({"auto.create.topics.enable": "true", "num.partitions": 2}) as kafka:
        world = World(kafka, postgres, tmp_path)
        world.topic("in")
        world.produce("in", range(5))
        file = world.flow_file("""
            flows:
              @main:
                input: {receive: @in}
                retry: {attempts: 1}
                steps:
                  - send: @out
                  - send: @to.{{ body }}
            """)
        try:
            world.command("check", file, "--connect")
            assert world.named("out") not in kafka.admin.list_topics(timeout=30).topics
            world.drain(file)
        finally:
            world.kill_processes()
        assert world.bodies("out") == list(range(5))
        assert [world.bodies(f"to.{n}") for n in range(5)] == [[n] for n in range(5)]
        assert kafka.partitions(world.named("out")) == [0, 1]
