"""Dead letters of handlers in C. A row is one of Spring Kafka's behaviours."""

import pytest
from letters import cause_of, header, offset_of
from listeners import all_but, events
from world import Record

pytest_plugins = ["programs", "listeners"]


def test_rows_56_57_60_a_letter_is_the_record_with_spring_s_headers(listener):
    world = listener.world
    world.topic("in-dlt", 2)
    again = {"kafka_dlt-original-topic": "first", "kafka_dlt-exception-message": "old"}
    records = [Record(None, "k", {"trace": "7"}, 1), Record(b"\xff{", None, again, 1), Record({}, "far", None, 2)]
    listener.given(records, partitions=3).drain()
    letters = {letter.key(): letter for letter in world.read("in-dlt")}
    assert {key: letter.value() for key, letter in letters.items()} == {b"k": None, None: b"\xff{", b"far": b"{}"}
    tombstone, second_pass = letters[b"k"], letters[None]
    assert (tombstone.partition(), second_pass.partition(), offset_of(second_pass)) == (1, 1, 1)
    assert [name.removeprefix("kafka_dlt-") for name, _ in tombstone.headers()] == [
        "trace",
        *(f"exception-{name}" for name in ("fqcn", "cause-fqcn", "message", "stacktrace")),
        *(f"original-{name}" for name in ("topic", "partition", "offset", "timestamp", "timestamp-type")),
        "original-consumer-group",
        "txflow-flow",
    ]
    assert header(letters[b"far"], "kafka_dlt-original-partition") == b"\0\0\0\2"
    values = {name: [value for other, value in second_pass.headers() if other == name] for name in again}
    assert values["kafka_dlt-original-topic"] == [b"first", world.named("in").encode()]
    assert len(values["kafka_dlt-exception-message"]) == 1 and cause_of(second_pass) != "old"


def test_row_58_a_handler_s_letter_commits_and_rolls_back_with_it(listener):
    listener.world.topic("aside")
    steps = "{call: obey, with: {out: @out, letters: @aside}}"
    listener.given(events(5, {1: "write-letter", 3: "write-letter-and-fail"}), steps=steps).drain()
    listener.assert_committed(all_but(5, 3), [(3, "nonsense")])
    assert listener.letters("aside") == [(1, "by-hand")]


def test_row_59_a_letter_with_nowhere_to_go_is_not_dropped(listener):
    listener.given(events(3, {1: "write-letter"}), "failure: pause").start()
    listener.wait_for_log("no place for dead letters")
    listener.stop()
    listener.assert_committed([0])
    listener.given(None).drain()
    listener.assert_committed([0, 1, 2], [(1, "by-hand")])


@pytest.mark.long
def test_row_49_a_letter_that_cannot_commit_holds_its_record(listener, kafka):
    topic = listener.world.topic("in-dlt", 1, {"max.message.bytes": "200"})
    listener.given(events(3, {1: "reject"})).start()
    listener.wait_for_log("cannot become a dead letter")
    listener.stop()
    listener.assert_committed([0])
    kafka.configure(topic, {"max.message.bytes": "100000"})
    listener.drain()
    listener.assert_committed([0, 2], [(1, "nonsense")])
