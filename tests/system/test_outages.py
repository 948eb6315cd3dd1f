"""A server that is down is waited for, aloud, and costs no message an attempt."""

import signal
import time

import psutil
import pytest
from kinds import Kind
from moments import Moment, kafka_answered
from variants import variants

from testbed.proxies import Verdict
from testbed.servers import Kafka

COMPLAINTS = {"kafka": r'warn .*Kafka broker "bus"', "postgres": r'warn .*database "db"'}
OUTAGES = ["kafka-kill", "kafka-freeze", "postgres-kill", "postgres-freeze"]
SHUTDOWN_TIMEOUT = 5
SLACK = 10


@pytest.fixture(scope="module")
def kafka():
    """The worker's broker has every earlier test's topics, and would take a minute to restart."""
    with Kafka() as server:
        yield server


def users_of(server_name):
    return [kind for kind in Kind if server_name == "kafka" or kind is not Kind.TRANSFORM]


def start_each_kind(rig, server_name):
    trials = [rig.trial(kind) for kind in users_of(server_name)]
    for trial in trials:
        with trial.file.open("a") as file:
            file.write(f"shutdown_timeout: {SHUTDOWN_TIMEOUT}s\n")
    running = [(trial, trial.start()) for trial in trials]
    for trial, txflow in running:
        trial.warm_up(txflow)
    return running


def break_under_load(running, server_name, break_server):
    for trial, _ in running:
        trial.feed(3000)
    break_server()
    for trial, _ in running:
        if trial.kind.reads_outbox == (server_name == "kafka"):
            trial.feed(300)


@variants("outage", OUTAGES, quick=["kafka-kill", "postgres-freeze"])
def test_a_server_goes_down_and_comes_back(request, rig, outage):
    server_name, fault = outage.split("-")
    server = request.getfixturevalue(server_name)
    running = start_each_kind(rig, server_name)
    break_under_load(running, server_name, getattr(server, fault))
    for _, txflow in running:
        txflow.wait_for_log(COMPLAINTS[server_name], 60)
    server.start()
    for trial, _ in running:
        trial.feed(300)
    for trial, txflow in running:
        trial.await_output()
        txflow.wait_for_log("going on")
        trial.finish(txflow)


def test_an_instance_started_while_both_servers_are_down_waits_for_them(rig, kafka, postgres):
    trials = [rig.trial(kind) for kind in Kind]
    for trial in trials:
        trial.feed(300)
    kafka.kill()
    postgres.kill()
    running = [(trial, trial.start()) for trial in trials]
    for _, txflow in running:
        txflow.wait_for_log("|".join(COMPLAINTS.values()))
    postgres.start()
    kafka.start()
    for trial, txflow in running:
        trial.finish(txflow)


@pytest.mark.long
@variants("outage", OUTAGES, quick=["kafka-freeze", "postgres-kill"])
def test_sigterm_ends_txflow_in_time_while_a_server_is_down(request, rig, outage):
    server_name, fault = outage.split("-")
    server = request.getfixturevalue(server_name)
    running = start_each_kind(rig, server_name)
    break_under_load(running, server_name, getattr(server, fault))
    for _, txflow in running:
        psutil.Process(txflow.pid).terminate()
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT + SLACK
    for _, txflow in running:
        status = txflow.wait(deadline - time.monotonic())
        assert status == 0 or (status == 1 and "the next start recovers" in txflow.log)
    server.start()
    successors = [(trial, trial.start()) for trial, _ in running]
    for trial, txflow in successors:
        trial.finish(txflow.wait_ready(60))


def lose_kafka_before_the_offsets_are_sent(rig, trial):
    """librdkafka then waits for the group's coordinator, whatever its timeout."""
    instance = trial.watch()
    trial.warm_up(instance.txflow)

    def vanish():
        instance.hook = lambda _: Verdict.CUT
        rig.kafka_proxy.cut_all(but=trigger.frame.connection)
        time.sleep(0.5)  # for librdkafka to notice

    trigger = instance.hook = Moment(kafka_answered("AddOffsetsToTxn")).trigger(action=vanish)
    trial.feed()
    trigger.wait()
    return instance


@pytest.mark.long
@pytest.mark.parametrize("then", ["return", "stop"])
def test_a_broker_that_vanishes_in_the_middle_of_sending_offsets(rig, then):
    trial = rig.trial(Kind.TRANSFORM, keys="workers: 1")
    instance = lose_kafka_before_the_offsets_are_sent(rig, trial)
    txflow = instance.txflow
    if then == "stop":
        assert txflow.terminate() == 0
        txflow = trial.start().wait_ready(60)
    else:
        txflow.wait_for_log(COMPLAINTS["kafka"], 30)
        instance.hook = None
    trial.feed(50)
    trial.finish(txflow)


@pytest.mark.long
@variants("kafka_is", ["up", "down"], quick=["up"])
def test_postgres_can_do_a_fast_shutdown_under_a_relay(rig, kafka, postgres, kafka_is):
    """It waits for its replication clients to confirm all that they were sent, or to leave."""
    trial = rig.trial(Kind.RELAY)
    relay = trial.start()
    trial.warm_up(relay)
    if kafka_is == "down":
        kafka.kill()
    trial.feed(3000)
    psutil.Process(postgres.process.pid).send_signal(signal.SIGINT)
    assert postgres.process.wait(30) == 0
    postgres.start()
    kafka.start()
    trial.feed(300)
    trial.finish(relay)
