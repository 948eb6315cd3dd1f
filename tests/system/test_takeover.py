"""Several instances of one file: joining, leaving, and coming back from a freeze after another has taken over."""

import threading
import time
from functools import partial

import moments
import pytest
from moments import Moment, kafka_answered, sql_sent
from trial import Kind

from testbed.proxies import Verdict

HOLDING_ROW_LOCKS = {
    "between statements": Moment(sql_sent("INSERT INTO effects")),
    "in COPY": moments.IN_COPY,
    "holding the journal's head": moments.COMMIT_SENT,
}
IN_KAFKA_TRANSACTION = {"after Produce": moments.PRODUCE_ANSWERED, "before EndTxn": moments.END_TXN_SENT}
FREEZES = {
    Kind.RELAY: IN_KAFKA_TRANSACTION,
    Kind.PROCESS: HOLDING_ROW_LOCKS | IN_KAFKA_TRANSACTION,
    Kind.TRANSFORM: IN_KAFKA_TRANSACTION | {"after TxnOffsetCommit": Moment(kafka_answered("TxnOffsetCommit"))},
    Kind.SQL_RELAY: HOLDING_ROW_LOCKS | IN_KAFKA_TRANSACTION,
}


def outlive_successor(trial, zombie, successor):
    """Both run for a while, and then the thawed one has to do all the work."""
    zombie.thaw()
    trial.feed_for(2)
    trial.await_output()
    assert successor.terminate() == 0
    trial.feed(50)
    trial.finish(zombie)


def freeze_at(name, moment, trial):
    """The frame is kept back for as long as the process is frozen, so the server is left in mid-step."""
    zombie = trial.watch()
    trial.warm_up(zombie.txflow)
    frozen_at, thawed = [], threading.Event()

    def freeze():
        zombie.txflow.freeze()
        frozen_at.append(time.monotonic())
        thawed.wait()

    zombie.hook = moment.trigger(Verdict.PASS, freeze)
    try:
        trial.feed_until(name, lambda: frozen_at)
        successor = trial.start()
        trial.await_takeover(f"frozen {name}", frozen_at[0])
    finally:
        thawed.set()
    outlive_successor(trial, zombie.txflow, successor)


def freeze_when_idle(trial):
    zombie = trial.start()
    trial.warm_up(zombie)
    zombie.freeze()
    frozen_at = time.monotonic()
    successor = trial.start()
    trial.await_takeover("frozen when idle", frozen_at)
    outlive_successor(trial, zombie, successor)


@pytest.mark.parametrize("kind", Kind)
def test_a_frozen_instance_is_replaced_and_does_no_harm_when_thawed(rig, kind):
    cases = {name: partial(freeze_at, name, moment) for name, moment in FREEZES[kind].items()}
    rig.side_by_side(kind, cases | {"when idle": freeze_when_idle})


@pytest.mark.parametrize("kind", [Kind.PROCESS, Kind.SQL_RELAY])
def test_a_batch_begun_after_a_takeover_is_fenced(rig, kind):
    """It holds no lock yet, so nobody ends its connection: only the fence is in its way."""
    freeze_at("before BEGIN", Moment(sql_sent("BEGIN")), rig.trial(kind))


@pytest.mark.parametrize("kind", Kind)
def test_instances_join_and_leave_under_load(rig, kind):
    trial = rig.trial(kind)
    running = [trial.start()]
    trial.warm_up(running[0])
    for change in "join", "join", "leave", "leave", "join", "join", "leave", "die":
        if change == "join":
            running.append(trial.start())
            trial.feed_until("the newcomer being ready", lambda: "ready" in running[-1].log)
        else:
            oldest = running.pop(0)
            trial.feed(1000)
            if change == "leave":
                assert oldest.terminate() == 0
            else:
                oldest.kill()
        trial.feed_for(1)
    trial.finish(*running)
