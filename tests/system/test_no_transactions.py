"""`transactions: false`: nothing is lost, first copies keep their order, and Kafka sees no transaction."""

import json
from dataclasses import replace
from functools import partial

import pytest
from kinds import Kind
from moments import PRODUCE_ANSWERED, Moment, kafka_sent, sends_output
from world import RESOURCES, Record

from testbed.audit import Tally, tally
from testbed.proxies import Verdict

PLAIN = RESOURCES + "    transactions: false\n"
KINDS = [Kind.RELAY, Kind.TRANSFORM, Kind.PROCESS]
MARKER_SENT = Moment(kafka_sent("Produce", b"marker"), following=sends_output)


def without_transactions(trial):
    trial.file.write_text(trial.file.read_text().replace("    properties:", "    transactions: false\n    properties:"))
    return trial


def audit(trial):
    found = tally(trial.expected, trial.published())
    assert replace(found, found=0, duplicated=0) == Tally(0), f"in Kafka: {found}"
    if trial.kind.writes_rows:
        assert tally(trial.expected, trial.rows()) == Tally(len(trial.expected))
    return found.duplicated


def test_check_says_at_least_once_and_why(world):
    flows = """flows:
      sends: {input: {receive: a}, steps: [send: b]}
      stores: {input: {receive: a}, steps: [sql: SELECT 1]}"""
    file = world.flow_file(PLAIN + flows)
    sends, stores = json.loads(world.command("check", file, "--json").stdout)["flows"]
    assert (sends["guarantee"], stores["guarantee"]) == ("at-least-once", "exactly-once")
    assert "transactions: false" in sends["weakened_by"][0]
    assert "dead letter" in stores["notes"][0]
    assert "read_committed" not in world.command("check", file).stdout


def undisturbed(trial):
    requests = set()
    trial.feed(500)
    instance = without_transactions(trial).watch(lambda frame: requests.add(frame.kind))
    trial.warm_up(instance.txflow)
    assert instance.txflow.terminate() == 0
    trial.drain()
    assert audit(trial) == 0
    assert not [kind for kind in requests if "Txn" in kind]
    assert sum(trial.world.kafka.end_offsets(trial.output_topic).values()) == len(trial.expected)


def killed_at(moment, trial):
    without_transactions(trial).feed(600)
    trial.kill_new_instance_at(moment)
    trial.drain()
    audit(trial)


def output_never_arrives(trial):
    """Everything else that the instance sends does, so a position that did not wait would be stored."""
    without_transactions(trial).feed(600)
    cuts = []

    def cut_output(frame):
        if sends_output(frame):
            cuts.append(frame)
            return Verdict.CUT
        return None

    victim = trial.watch(cut_output).txflow
    victim.wait_until("several tries", lambda: len(cuts) > 4)
    victim.kill()
    trial.drain()
    audit(trial)


@pytest.mark.parametrize("kind", [KINDS[0], *(pytest.param(kind, marks=pytest.mark.long) for kind in KINDS[1:])])
def test_nothing_is_lost_or_overtaken(rig, kind):
    position_sent = (
        Moment(kafka_sent("OffsetCommit"), following=sends_output) if kind is Kind.TRANSFORM else MARKER_SENT
    )
    cases = {
        "undisturbed": undisturbed,
        "killed after some output": partial(killed_at, PRODUCE_ANSWERED),
        "killed before the position": partial(killed_at, position_sent),
        "output never arrives": output_never_arrives,
    }
    rig.side_by_side(kind, cases)


def test_a_marker_that_arrives_late_does_not_move_the_position_back(rig):
    trial = without_transactions(rig.trial(Kind.RELAY))
    trial.feed(600)
    victim = trial.watch(held=True)
    victim.hook = held = MARKER_SENT.trigger(Verdict.HOLD)
    victim.let_run()
    held.wait()
    victim.txflow.kill()
    trial.feed(50)
    trial.drain()
    repeats = audit(trial)
    assert rig.kafka_proxy.release()
    trial.drain()
    assert audit(trial) == repeats


def test_a_record_that_the_broker_refuses_is_a_dead_letter_and_its_neighbours_arrive(world):
    world.topic("in")
    world.topic("out")
    flows = "flows:\n  @main: {input: {receive: @in}, retry: {attempts: 1}, steps: [send: @out]}"
    txflow = world.start(world.flow_file(PLAIN + flows))
    world.produce("in", [0])
    txflow.wait_until("the first record", lambda: world.bodies("out"))
    world.kafka.configure(world.named("out"), {"max.message.bytes": "2000"})
    world.produce("in", [1, 2, Record(json.dumps("x" * 3000)), 3, 4])
    txflow.wait_until("the last record", lambda: 4 in world.bodies("out"))
    assert list(dict.fromkeys(world.bodies("out"))) == [0, 1, 2, 3, 4]
    assert world.bodies("in-dlt") == ["x" * 3000]
