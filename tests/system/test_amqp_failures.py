"""Attempts, dead letters, and the broker's own delivery limit, at which the test brokers discard a message."""

import re

import pytest
from brokers import INSERT, number_of, on_each_broker
from moments import sql_sent
from variants import variants

from testbed.proxies import PostgresProxy, Verdict

pytest_plugins = ["brokers"]

FAIL_ON_3 = "{if: body.n == 3, then: [throw: three is bad]}"
with_each_decider = pytest.mark.parametrize("work", [INSERT, "log: no database"], ids=["by-database", "by-broker"])


def failed_attempts(log):
    return [int(number) for number in re.findall(r"attempt (\d+) of", log)]


@on_each_broker
@with_each_decider
def test_more_attempts_than_the_broker_allows_end_in_a_dead_letter(mq, work):
    properties = {"count": "Integer:7", "region": "String:Zürich"}
    ids = mq.feed(range(50), properties=properties, correlation_id="c", type="t", priority=4, ttl=3_600_000)
    mq.send("in", [{"bytes": "7bff00"}])
    file = mq.flow(work, "send: @out", FAIL_ON_3, keys="retry: {attempts: 25, backoff: 1ms, max_backoff: 1ms}")
    log = mq.world.drain(file)
    assert failed_attempts(log) == list(range(1, 25))
    good = [n for n in range(50) if n != 3]
    assert mq.numbers("out") == good
    assert mq.rows() == (good if work == INSERT else [])
    failed, malformed = mq.take("in-dlt")
    assert (failed["text"], failed["id"], failed["correlation_id"], failed["type"]) == ('{"n": 3}', ids[3], "c", "t")
    assert (failed["expiration"], failed["persistent"]) == (0, True)
    assert properties.items() <= failed["properties"].items()
    assert failed["properties"]["txflow_error"] == "String:three is bad"
    assert failed["properties"]["txflow_queue"] == f"String:{mq.world.named('in')}"
    assert malformed["bytes"] == "7bff00"
    assert mq.take("in") == []


@on_each_broker
@with_each_decider
def test_attempts_survive_a_restart(mq, work):
    mq.feed(range(1, 6))
    file = mq.flow(work, "send: @out", FAIL_ON_3, keys="retry: {attempts: 3, backoff: 1h}")
    for attempt in 1, 2:
        txflow = mq.world.start(file)
        txflow.wait_for_log("attempt . of 3 failed")
        txflow.kill()
        assert failed_attempts(txflow.log) == [attempt], "the attempts were forgotten"
    assert failed_attempts(mq.world.drain(file)) == []
    assert mq.numbers("out") == [1, 2, 4, 5]
    assert mq.numbers("in-dlt") == [3]


@with_each_decider
def test_a_message_that_is_rolled_back_returns_to_its_queue(mq, work):
    mq.feed(range(1, 6))
    txflow = mq.world.start(mq.flow(work, "send: @out", FAIL_ON_3, keys="retry: {attempts: 1}\nfailure: pause"))
    txflow.wait_for_log("paused at")
    assert txflow.terminate() == 0
    assert mq.numbers("out") == [1, 2]
    assert mq.numbers("in") == [3, 4, 5]


@on_each_broker
@variants("stop", ["terminate", "kill"], quick=["kill"])
def test_restarts_never_make_the_broker_discard_a_message(mq, stop):
    """Each instance dies, or stops, with the same message in front and all the others behind it."""
    mq.feed(range(20))
    file = mq.flow(INSERT, FAIL_ON_3, keys="retry: {attempts: 1000, backoff: 1h}")
    for _ in range(40 if stop == "kill" else 23):
        txflow = mq.world.start(file)
        txflow.wait_until("a failure or the end", lambda txflow=txflow: failed_attempts(txflow.log) or 19 in mq.rows())
        getattr(txflow, stop)()
        if 19 in mq.rows():
            break
    mq.world.drain(mq.flow(INSERT))
    letters = mq.take("in-dlt") if len(mq.rows()) < 20 else []
    assert sorted(mq.rows() + list({number_of(letter) for letter in letters})) == list(range(20)), "a message is lost"
    assert {number_of(letter) for letter in letters} <= {3}, "a neighbour was given up"


def test_a_database_outage_costs_no_delivery(mq):
    mq.feed(range(10))
    cuts = []

    def cut_inserts(frame):
        if sql_sent("INSERT INTO effects")(frame) and len(cuts) < 12:
            cuts.append(frame)
            return Verdict.CUT
        return None

    with PostgresProxy(mq.world.postgres, cut_inserts) as proxy:
        file = mq.flow("sql: INSERT INTO effects (n) VALUES (:meta.deliveries)", keys="retry: {attempts: 1}")
        mq.world.drain(file, env={"DATABASE_URL": proxy.url(mq.world.database)})
    assert (len(cuts), mq.rows()) == (12, [1] * 10)


def test_a_dead_letter_that_is_moved_back_runs_again(mq):
    mq.feed([3])
    mq.world.drain(mq.flow(INSERT, FAIL_ON_3, keys="retry: {attempts: 1}"))
    back = "{send: @in, headers: {JMSMessageID: meta.message_id}}"
    mq.world.drain(mq.flow(back, source="receive: @in-dlt"))
    mq.world.drain(mq.flow(INSERT))
    assert mq.rows() == [3], "it was taken for a repeat"


@with_each_decider
def test_a_missing_queue_is_waited_for_unless_the_message_names_it(mq, work):
    mq.feed([1, 2])
    txflow = mq.world.start(mq.flow(work, "send: missing.@out", keys="retry: {attempts: 1}"))
    txflow.wait_for_log('waiting at .*could not send to "missing')
    assert txflow.terminate() == 0
    assert mq.rows() == mq.take("in-dlt") == []
    named = """send: '{{ body.n == 1 and "missing." or "" }}@out'"""
    mq.world.drain(mq.flow(work, named, keys="retry: {attempts: 1}"))
    assert (mq.numbers("in-dlt"), mq.numbers("out")) == ([1], [2])


@with_each_decider
def test_a_full_queue_is_waited_for(mq, work):
    mq.feed(range(30))
    queue = f"small.{mq.world.named('out')}"
    txflow = mq.world.start(mq.flow(work, "send: small.@out", keys="retry: {attempts: 1}"))
    txflow.wait_for_log("full", 60)
    output = []
    txflow.wait_until("the output", lambda: output.extend(mq.jms.take(mq.broker, queue)) or len(output) >= 30)
    assert txflow.terminate() == 0
    numbers = [number_of(message) for message in output]
    # Outside a transaction, a message can pass one that the broker has just refused.
    assert (sorted(numbers) if work == INSERT else numbers) == list(range(30))
