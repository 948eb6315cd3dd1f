"""Each tick takes effect once, on one instance."""

import itertools
import time

import pytest

pytest_plugins = ["desks"]

INTERVAL_MS = 100


def flows(desk, interval=f"{INTERVAL_MS}ms"):
    desk.sql("CREATE TABLE ticks (at bigint, id text, instance text, raw text)")
    return desk.flow_file(f"""
        flows:
          tick:
            input: {{timer: {interval}}}
            steps:
              - set: {{vars.instance: env.INSTANCE}}
              - sql: INSERT INTO ticks VALUES (:meta.timestamp, :meta.id, :vars.instance, :raw)
        """)


def start(desk, file, instance):
    return desk.start(file, env={"INSTANCE": instance}).wait_ready()


def await_ticks(desk, txflow, instance, count):
    txflow.wait_until(f"ticks on {instance}", lambda: desk.count(f"ticks WHERE instance = '{instance}'") >= count, 30)


def assert_once_each(desk, instances):
    ticks = desk.sql("SELECT at, instance FROM ticks ORDER BY at")
    assert len({at for at, _ in ticks}) == len(ticks)
    assert [instance for instance, _ in itertools.groupby(instance for _, instance in ticks)] == instances


def test_ticks_are_empty_messages_at_multiples_of_the_interval(desk):
    began = time.time() * 1000
    await_ticks(desk, start(desk, flows(desk), "a"), "a", 8)
    ticks = desk.sql("SELECT at, id, raw FROM ticks ORDER BY rowid")
    times = [at for at, _, _ in ticks]
    assert ticks == [(at, f"tick/{at}", None) for at in sorted(set(times))]
    assert all(at % INTERVAL_MS == 0 and began < at <= time.time() * 1000 for at in times)
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) == INTERVAL_MS


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_one_of_two_instances_ticks_through_a_takeover(either_desk, stop):
    file = flows(either_desk)
    first, second = start(either_desk, file, "a"), start(either_desk, file, "b")
    await_ticks(either_desk, first, "a", either_desk.count("ticks") + 3)
    getattr(first, stop)()
    await_ticks(either_desk, second, "b", 3)
    assert_once_each(either_desk, ["a", "b"])


@pytest.mark.long
def test_an_instance_that_wakes_after_a_takeover_ticks_no_more(postgres_desk):
    file = flows(postgres_desk)
    first, second = start(postgres_desk, file, "a"), start(postgres_desk, file, "b")
    await_ticks(postgres_desk, first, "a", 2)
    first.freeze()
    await_ticks(postgres_desk, second, "b", 2)
    first.thaw()
    first.wait_for_log("standing by")
    await_ticks(postgres_desk, second, "b", postgres_desk.count("ticks WHERE instance = 'b'") + 2)
    assert_once_each(postgres_desk, ["a", "b"])


def test_missed_ticks_come_as_one(desk):
    file = flows(desk)
    txflow = start(desk, file, "a")
    await_ticks(desk, txflow, "a", 1)
    assert txflow.terminate() == 0
    time.sleep(5 * INTERVAL_MS / 1000)
    restarted = time.time() * 1000
    await_ticks(desk, start(desk, file, "b"), "b", 2)
    assert desk.count(f"ticks WHERE instance = 'b' AND at <= {restarted}") <= 1


def test_a_start_is_not_a_tick(desk):
    file = flows(desk, "366d")
    for _ in range(2):
        desk.drain(file, env={"INSTANCE": "a"}, seconds=10)
    assert desk.count("ticks") == 0


def test_a_failing_tick_is_retried_and_then_makes_way_for_the_next(desk):
    file = desk.flow_file("""
        flows:
          tick:
            input: {timer: 50ms}
            retry: {attempts: 2, backoff: 1ms}
            steps:
              - throw: attempt {{ meta.attempt }}
        """)
    txflow = desk.start(file).wait_ready()
    txflow.wait_until("three dead letters", lambda: len(desk.dead_letters()) >= 3)
    assert {error for _, error in desk.dead_letters()} == {"attempt 2"}
