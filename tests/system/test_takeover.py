"""Several instances of one file: joining, leaving, and coming back from a freeze after another has taken over."""

import threading
import time
from functools import partial

import moments
import pytest
from kinds import Kind
from moments import Moment, kafka_answered, sql_sent
from variants import variants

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


class Freeze:
    """Keeps the frame back until the `with` block ends, so that the server too is left in mid-step."""

    def __init__(self, zombie, moment) -> None:
        self._txflow, self._over = zombie.txflow, threading.Event()
        self.began = None
        zombie.hook = moment.trigger(Verdict.PASS, self._freeze)

    def _freeze(self) -> None:
        self._txflow.freeze()
        self.began = time.monotonic()
        self._over.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_) -> None:
        self._over.set()


def freeze_at(name, moment, trial):
    zombie = trial.watch()
    trial.warm_up(zombie.txflow)
    with Freeze(zombie, moment) as freeze:
        trial.feed_until(name, lambda: freeze.began)
        successor = trial.start()
        trial.await_takeover(f"frozen {name}", freeze.began)
    outlive_successor(trial, zombie.txflow, successor)


def freeze_at_start(name, moment, trial):
    """The successor has gone again by the thaw, so nobody is there to contradict the zombie."""
    trial.feed(300)
    zombie = trial.watch(held=True)
    with Freeze(zombie, moment) as freeze:
        zombie.let_run()
        zombie.txflow.wait_until(name, lambda: freeze.began)
        successor = trial.start()
        trial.await_takeover(f"frozen at {name}", freeze.began)
        assert successor.terminate() == 0
    zombie.txflow.thaw()
    trial.feed(50)
    trial.finish(zombie.txflow)


def freeze_when_idle(trial):
    zombie = trial.start()
    trial.warm_up(zombie)
    zombie.freeze()
    frozen_at = time.monotonic()
    successor = trial.start()
    trial.await_takeover("frozen when idle", frozen_at)
    outlive_successor(trial, zombie, successor)


@variants("kind", Kind, quick=[Kind.TRANSFORM, Kind.SQL_RELAY])
def test_a_frozen_instance_is_replaced_and_does_no_harm_when_thawed(rig, kind):
    cases = {name: partial(freeze_at, name, moment) for name, moment in FREEZES[kind].items()}
    rig.side_by_side(kind, cases | {"when idle": freeze_when_idle})


@pytest.mark.long
@variants("kind", Kind, quick=[Kind.TRANSFORM, Kind.SQL_RELAY])
def test_an_instance_frozen_in_its_claim(rig, kind):
    rig.side_by_side(kind, {name: partial(freeze_at_start, name, at) for name, at in moments.CLAIMS[kind].items()})


@pytest.mark.long
@variants("step", ["slot made", "snapshot copy sent", "snapshot copied"], quick=["slot made"])
def test_an_instance_frozen_while_it_makes_the_slot(rig, step):
    """One at a time, since an open transaction holds up the making of every slot on the server."""
    freeze_at_start(step, moments.FIRST_START[step], rig.trial(Kind.RELAY))


@pytest.mark.long
@variants("kind", [Kind.PROCESS, Kind.SQL_RELAY], quick=[Kind.PROCESS])
def test_a_batch_begun_after_a_takeover_is_fenced(rig, kind):
    """It holds no lock yet, so nobody ends its connection: only the fence is in its way."""
    freeze_at("before BEGIN", Moment(sql_sent("BEGIN")), rig.trial(kind))


@pytest.mark.long
@variants("kind", Kind, quick=[Kind.PROCESS])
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
