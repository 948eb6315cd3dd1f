"""Workers of one flow that get in each other's way."""

import re

from world import Record

from testbed.waiting import wait_for


def start_two_workers(world, steps):
    """Returns once each has one of the two partitions."""
    world.topic("in", 2)
    world.topic("out")
    flow_file = world.flow_file(f"""
        log: {{level: debug}}
        flows:
          @flow:
            input: {{receive: @in}}
            workers: 2
            retry: {{attempts: 1}}
            steps: [{", ".join(steps)}, send: @out]
    """)
    txflow = world.start(flow_file)
    txflow.wait_until(
        "a partition for each worker",
        lambda: sorted(re.findall(r'has these partitions of ".*": (.*)', txflow.log)[-2:]) == ["0", "1"],
    )
    return flow_file, txflow


def test_one_id_on_two_partitions_at_once_takes_effect_once(world):
    world.sql("CREATE TABLE effects (id integer)")
    # The sleep keeps the first claim uncommitted while the other worker looks for it.
    slow_insert = "sql: 'INSERT INTO effects SELECT :body.id::integer FROM pg_sleep(0.1)'"
    flow_file, txflow = start_two_workers(world, ["dedupe: body.id", slow_insert])
    ids = list(range(20))
    world.produce("in", [Record({"id": n}, partition=partition) for n in ids for partition in (0, 1)])
    wait_for("the output", lambda: len(world.read("out")) >= len(ids))
    assert txflow.terminate() == 0
    world.drain(flow_file)

    assert sorted(n for (n,) in world.sql("SELECT id FROM effects")) == ids
    assert sorted(body["id"] for body in world.bodies("out")) == ids
    assert world.read("in-dlt") == []


def test_batches_that_deadlock_are_nobodys_fault(world):
    """Each message locks one row, so only sharing a transaction can make them deadlock."""
    world.sql("CREATE TABLE accounts (id integer, total integer); INSERT INTO accounts VALUES (0, 0), (1, 0)")
    slow_update = "sql: 'UPDATE accounts SET total = total + 1 FROM pg_sleep(0.01) WHERE id = :body.account'"
    flow_file, txflow = start_two_workers(world, [slow_update])
    sent = 0
    while "deadlock detected" not in txflow.log:
        assert sent < 2000, "the batches never deadlocked"
        numbers = range(sent, sent + 100)
        world.produce("in", [Record({"n": n, "account": (n + n // 2) % 2}, partition=n % 2) for n in numbers])
        sent += len(numbers)
        wait_for("the output", lambda sent=sent: len(world.read("out")) >= sent)
    assert txflow.terminate() == 0
    world.drain(flow_file)

    assert world.sql("SELECT total FROM accounts") == [(sent // 2,), (sent // 2,)]
    assert sorted(body["n"] for body in world.bodies("out")) == list(range(sent))
    assert world.read("in-dlt") == []
