"""`retry`, `failure`, and the errors that are waited for because they would hit every message."""

import re

import pytest
from letters import cause_of, code_of
from world import Record


@pytest.fixture(params=["log: trying", "sql: SELECT 1"], ids=["Kafka decides", "the database decides"])
def flow(request, world):
    """Its messages say at which attempt they pass."""
    world.topic("in", 2)
    world.topic("out")

    def flow(*lines, output="out"):
        keys = "\n            ".join(lines)
        return world.flow_file(f"""
        flows:
          @main:
            input: {{receive: @in}}
            workers: 1
            {keys}
            steps:
              - {request.param}
              - set: {{body.attempt: meta.attempt}}
              - send: @{output}
              - if: meta.attempt < body.needs
                then:
                  - throw: not at attempt {{{{ meta.attempt }}}}
        """)

    return flow


def needing(*attempts, partition=0):
    return [Record({"needs": needs}, partition=partition) for needs in attempts]


def passed(world):
    return [(body["needs"], body["attempt"]) for body in world.bodies("out")]


def test_a_message_gets_its_attempts_and_its_neighbours_are_not_charged(world, flow):
    world.produce("in", needing(1, 3, 1, 4, 2, 1))
    world.drain(flow("retry: {attempts: 3, backoff: 1ms}"))
    assert passed(world) == [(1, 1), (3, 3), (1, 1), (2, 2), (1, 1)]
    assert [(letter.value(), cause_of(letter)) for letter in world.read("in-dlt")] == [
        (b'{"needs": 4}', "not at attempt 3")
    ]


def test_never_and_errors_that_cannot_pass_get_one_attempt(world, flow):
    world.produce("in", [*needing(2), Record("{", partition=0), *needing(1)])
    world.drain(flow("retry: {backoff: 1h, never: [23505, thrown]}"))
    assert passed(world) == [(1, 1)]
    assert [code_of(letter) for letter in world.read("in-dlt")] == ["thrown", "malformed"]


@pytest.mark.long
def test_a_waiting_message_holds_only_its_partition_and_its_attempts_survive_a_restart(world, flow):
    world.produce("in", needing(99, 0))
    txflow = world.start(flow("retry: {attempts: 2, backoff: 1h}"))
    txflow.wait_for_log("attempt 1 of 2 failed")
    world.produce("in", needing(1, 1, partition=1))
    txflow.wait_until("the other partition", lambda: len(world.read("out")) >= 2)
    assert passed(world) == [(1, 1), (1, 1)]
    assert txflow.terminate() == 0

    world.drain(flow("retry: {attempts: 2, backoff: 1h}"))
    assert passed(world) == [(1, 1), (1, 1), (0, 1)]
    assert [cause_of(letter) for letter in world.read("in-dlt")] == ["not at attempt 2"]


def test_pause_keeps_trying_past_the_last_attempt(world, flow):
    world.produce("in", needing(1, 3, 0))
    txflow = world.start(flow("retry: {attempts: 2, backoff: 1ms}", "failure: pause"))
    txflow.wait_until("all three", lambda: len(world.read("out")) >= 3)
    assert re.search("paused at .*not at attempt 2", txflow.log)
    assert passed(world) == [(1, 1), (3, 3), (0, 1)]
    assert world.read("in-dlt") == []


@pytest.mark.long
def test_failure_steps_get_the_original_message_and_the_error(world, flow):
    world.topic("failed")
    world.produce("in", needing(5, 6, 1))
    file = flow(
        "retry: {attempts: 2, backoff: 1ms}",
        "failure:",
        "  - send: @failed",
        "    value: '{body = body, message = error.message, code = error.code, step = error.step}'",
        "  - if: body.needs == 6",
        "    then: [{throw: no luck here either}]",
    )
    world.drain(file)
    (report,) = world.bodies("failed")
    line = int(report.pop("step").split(":")[-2])
    assert "throw: not at attempt" in file.read_text().splitlines()[line - 1]
    assert report == {"body": {"needs": 5}, "message": "not at attempt 2", "code": "thrown"}
    assert [(letter.value(), cause_of(letter)) for letter in world.read("in-dlt")] == [
        (b'{"needs": 6}', "not at attempt 2")
    ]
    assert passed(world) == [(1, 1)]


def test_failure_steps_write_in_a_transaction_of_their_own(world):
    world.sql("CREATE TABLE t (n int CHECK (n > 0)); CREATE TABLE seen (n int); CREATE TABLE bad (raw text, code text)")
    world.topic("in")
    world.produce("in", [1, -1, "{", 2])
    world.drain(
        world.flow_file("""
        flows:
          @main:
            input: {receive: @in}
            retry: {backoff: 1h, never: 23514}
            steps:
              - sql: INSERT INTO seen VALUES (:body); INSERT INTO t VALUES (:body)
            failure:
              - sql: INSERT INTO bad VALUES (:raw, :error.code)
        """)
    )
    assert world.sql("TABLE seen") == world.sql("TABLE t") == [(1,), (2,)]
    assert world.sql("TABLE bad") == [("-1", "23514"), ("{", "malformed")]


def test_whatever_is_missing_is_named_and_waited_for_at_no_cost_in_attempts(world):
    world.sql(f"CREATE ROLE {world.name} LOGIN; GRANT CREATE ON SCHEMA public TO {world.name}")
    file = world.flow_file("""
        flows:
          @main:
            input: {receive: @in}
            retry: {attempts: 1}
            steps:
              - sql: INSERT INTO t (n, attempt) VALUES (:body, :meta.attempt)
              - send: @out
        """)
    txflow = world.start(file, env={"DATABASE_URL": world.env["DATABASE_URL"].replace("postgres@", f"{world.name}@")})
    txflow.wait_for_log(f'waiting.*topic "{world.named("in")}" does not exist')
    world.topic("in")
    world.produce("in", range(100))
    txflow.wait_for_log(f'waiting.*(relation "t"|topic "{world.named("out")}") does not exist')
    world.topic("out")
    txflow.wait_for_log('waiting.*relation "t" does not exist')
    world.sql("CREATE TABLE t (n int)")
    txflow.wait_for_log('waiting.*column "attempt"')
    world.sql("ALTER TABLE t ADD attempt int")
    txflow.wait_for_log("waiting.*permission denied for table t")
    world.sql(f"GRANT INSERT ON t TO {world.name}")
    txflow.wait_until("the output", lambda: len(world.read("out")) >= 100)
    assert world.sql("SELECT n, attempt FROM t ORDER BY n") == [(n, 1) for n in range(100)]
    assert world.bodies("out") == list(range(100))
    assert world.read("in-dlt") == []


def test_a_missing_literal_topic_is_waited_for(world, flow):
    world.produce("in", needing(1, 0))
    txflow = world.start(flow("retry: {attempts: 1}", output="late"))
    txflow.wait_for_log(f'waiting.*topic "{world.named("late")}" does not exist.*create_topics')
    world.topic("late")
    txflow.wait_until("the output", lambda: len(world.read("late")) >= 2)
    assert world.bodies("late") == [{"needs": 1, "attempt": 1}, {"needs": 0, "attempt": 1}]
    assert world.read("in-dlt") == []
