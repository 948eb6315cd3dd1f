"""`undo`, `transaction: commit` and `commit: ordered`, where the output is a topic."""

import pytest
from letters import cause_of, code_of


def run(world, flow, messages, topics):
    world.sql("CREATE TABLE seen (n int)")
    for topic in "in", *topics:
        world.topic(topic)
    world.produce("in", messages)
    world.drain(world.flow_file(flow))


@pytest.mark.parametrize("database_step", ["sql: INSERT INTO seen VALUES (0)", "log: Kafka decides"])
def test_undo_takes_back_a_record_and_one_committed_at_once_survives(world, database_step):
    flow = f"""
        flows:
          @main:
            input: {{receive: @in}}
            retry: {{attempts: 1}}
            steps:
              - {database_step}
              - send: @early
                transaction: commit
              - try:
                  - send: @out
                  - if: body > 1
                    then: [throw: refused]
                undo: true
                catch:
                  - send: @caught
                  - if: body == 3
                    then: [rethrow]
        """
    run(world, flow, [1, 2, 3, 0], ["early", "out", "caught"])
    assert [world.bodies(topic) for topic in ("early", "out", "caught", "in-dlt")] == [[1, 2, 3, 0], [1, 0], [2], [3]]


def test_a_broker_that_commits_first_keeps_its_record_when_the_database_then_fails(world):
    world.sql("CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    flow = """
        flows:
          @main:
            input: {receive: @in}
            retry: {attempts: 1}
            commit: ordered
            commit_order: [bus, db]
            steps:
              - sql: INSERT INTO once VALUES (:body)
              - send: @out
        """
    run(world, flow, [1, 1, 2], ["out"])
    assert (world.bodies("out"), world.sql("SELECT n FROM once ORDER BY n")) == ([1, 1, 2], [(1,), (2,)])
    (letter,) = world.read("in-dlt")
    assert code_of(letter) == "partial-commit"
    assert '"bus" committed, "db" rolled back' in cause_of(letter)
