"""The `dedupe` step."""

import random

from letters import code_of
from world import Record

FLOWS = """
    flows:
      @main:
        input: {receive: @in}
        retry: {attempts: 1}
        workers: 4
        steps:
          - sql: INSERT INTO arrivals (n) VALUES (:body)
          - dedupe: headers.id
            on_repeat:
              - sql: INSERT INTO repeats (n) VALUES (:body)
          - sql: INSERT INTO firsts (n) VALUES (:body)
    """


def prepare(world, partitions=1):
    world.sql("CREATE TABLE arrivals (n int); CREATE TABLE repeats (n int); CREATE TABLE firsts (n int CHECK (n >= 0))")
    world.topic("in", partitions)
    return world.flow_file(FLOWS)


def numbers(world, table):
    return [n for (n,) in world.sql(f"SELECT n FROM {table} ORDER BY n")]


def with_ids(ids, first=0):
    return [Record(n, headers={"id": identity}) for n, identity in enumerate(ids, first)]


def test_a_repeat_runs_on_repeat_and_ends_the_flow_also_after_a_restart(world):
    file = prepare(world)
    world.produce("in", with_ids(str(n // 2) for n in range(400)))
    assert "messages 400, repeats 200, dead letters 0" in world.drain(file)
    world.produce("in", with_ids((str(n) for n in range(100, 300)), first=400))
    assert "messages 200, repeats 100, dead letters 0" in world.drain(file)
    assert numbers(world, "arrivals") == list(range(600))
    assert numbers(world, "firsts") == [*range(0, 400, 2), *range(500, 600)]
    assert numbers(world, "repeats") == [*range(1, 400, 2), *range(400, 500)]


def test_one_id_on_many_partitions_at_once_passes_once(world):
    file = prepare(world, partitions=4)
    txflow = world.start(file).wait_ready()
    orders = [random.Random(partition).sample(range(1000), 1000) for partition in range(4)]
    world.produce(
        "in",
        [
            Record(n, headers={"id": str(n)}, partition=p)
            for row in zip(*orders, strict=True)
            for p, n in enumerate(row)
        ],
    )
    txflow.wait_until("every message", lambda: len(numbers(world, "arrivals")) >= 4000 or "dead letter" in txflow.log)
    assert numbers(world, "firsts") == list(range(1000))
    assert numbers(world, "repeats") == sorted(list(range(1000)) * 3)


def test_ids_are_compared_as_whole_bytes(world):
    long = random.Random(0).randbytes(1023)
    ids = ["a", "A", "a ", b"a\0", b"a\0b", b"\xff", "\\x61", "1", "1.0", long + b"1", long + b"2"]
    file = prepare(world)
    world.produce("in", with_ids(ids * 2))
    world.drain(file)
    assert numbers(world, "firsts") == list(range(len(ids)))
    assert numbers(world, "repeats") == list(range(len(ids), 2 * len(ids)))


def test_a_failed_message_claims_nothing_and_one_without_a_usable_id_fails(world):
    file = prepare(world)
    world.produce("in", [*with_ids(["a", "a"], first=-1), Record(1), *with_ids(["", None], first=2)])
    world.drain(file)
    assert (numbers(world, "firsts"), numbers(world, "repeats")) == ([0], [])
    assert [code_of(letter) for letter in world.read("in-dlt")] == ["23514", *["missing-field"] * 3]


def test_long_ids_that_differ_only_at_the_end_are_told_apart(world):
    file, start = prepare(world), random.Random(1).randbytes(10_000).hex()
    for first in (1, 3):
        world.produce("in", with_ids([start + "a", start + "b"], first=first))
        world.drain(file)
    assert (numbers(world, "firsts"), numbers(world, "repeats")) == ([1, 2], [3, 4])


def test_each_flow_has_ids_of_its_own(world):
    world.topic("in")
    world.topic("out")
    world.produce("in", [1, 1])
    world.drain(
        world.flow_file("""
        flows:
          @one: &flow
            input: {receive: @in}
            steps: [{dedupe: body}, {send: @out}]
          @two: *flow
        """)
    )
    assert world.bodies("out") == [1, 1]
