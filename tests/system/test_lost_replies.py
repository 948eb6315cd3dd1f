"""Commits whose outcome txflow cannot know, and requests that arrive long after it gave up on them."""

import threading
import time
from functools import partial

import moments
import pytest
from kinds import Kind
from moments import kafka_sent, sends_output
from variants import variants

from testbed.proxies import Verdict

KAFKA_LOSSES = {
    "EndTxn cut": (moments.END_TXN_SENT, Verdict.CUT),
    "EndTxn swallowed": (moments.END_TXN_SENT, Verdict.MUTE),
    "EndTxn's reply cut": (moments.END_TXN_ANSWERED, Verdict.CUT),
    "EndTxn's reply swallowed": (moments.END_TXN_ANSWERED, Verdict.MUTE),
    "Produce's reply cut": (moments.PRODUCE_ANSWERED, Verdict.CUT),
}
DATABASE_LOSSES = {
    "COMMIT cut": (moments.COMMIT_SENT, Verdict.CUT),
    "COMMIT swallowed": (moments.COMMIT_SENT, Verdict.MUTE),
    "COMMIT's reply cut": (moments.COMMIT_ANSWERED, Verdict.CUT),
    "COMMIT's reply swallowed": (moments.COMMIT_ANSWERED, Verdict.MUTE),
}


def lose(name, moment, verdict, trial):
    instance = trial.watch()
    trial.warm_up(instance.txflow)
    loss = instance.hook = moment.trigger(verdict)
    trial.feed_until(name, lambda: loss.fired)
    trial.feed(50)
    trial.finish(instance.txflow)


@variants("kind", Kind, quick=[Kind.PROCESS, Kind.TRANSFORM])
def test_a_commit_or_its_reply_is_lost(rig, kind):
    losses = KAFKA_LOSSES | (DATABASE_LOSSES if kind.writes_rows else {})
    rig.side_by_side(kind, {name: partial(lose, name, *loss) for name, loss in losses.items()})


@pytest.mark.parametrize("kind", [Kind.PROCESS, Kind.SQL_RELAY])
def test_a_commit_that_arrives_after_txflow_has_moved_on(rig, kind):
    trial = rig.trial(kind)
    instance = trial.watch()
    trial.warm_up(instance.txflow)
    hold = instance.hook = moments.COMMIT_SENT.trigger(Verdict.HOLD)
    trial.feed_until("a COMMIT", lambda: hold.fired)
    instance.txflow.wait_for_log("finding out whether a commit happened")
    instance.database_proxy.release()
    trial.feed(50)
    trial.finish(instance.txflow)


class Tear:
    """Holds an EndTxn, delivers it when a later transaction has sent part of its output, and kills the sender there.

    Kafka cannot tell which transaction an EndTxn was meant for (KAFKA-17754), only which producer epoch.
    """

    def __init__(self, proxy, txflow) -> None:
        self._proxy, self._txflow = proxy, txflow
        self._hold = moments.END_TXN_SENT.trigger(Verdict.HOLD)
        self._produced = 0
        self._lock = threading.Lock()
        self.done = False

    def __call__(self, frame):
        if not self._hold.fired:
            return self._hold(frame)
        with self._lock:
            self._produced = 0 if kafka_sent("EndTxn")(frame) else self._produced + sends_output(frame)
            if self._produced != 2 or self.done:
                return Verdict.PASS
            self._txflow.kill()
            time.sleep(0.5)  # for the broker to store the first part
            self._proxy.release()
            self.done = True
            return Verdict.CUT


@variants("kind", [Kind.RELAY, Kind.PROCESS, Kind.TRANSFORM], quick=[Kind.TRANSFORM])
def test_a_delayed_end_txn_does_not_tear_the_next_transaction(rig, kind):
    trial = rig.trial(kind, keys="workers: 1")
    victim = trial.watch()
    trial.warm_up(victim.txflow)
    tear = victim.hook = Tear(rig.kafka_proxy, victim.txflow)
    trial.feed_until("a transaction to tear", lambda: tear.done)
    trial.drain()
    trial.audit()
