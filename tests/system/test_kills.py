"""SIGKILL at each step of the protocol. A request that is "sent" never reaches its server; one "answered" has."""

import time
from functools import partial

import moments
from kinds import Kind
from moments import OUTPUT_TOPIC, Moment, kafka_answered, kafka_sent, sql_answered, sql_sent
from variants import variants

from testbed.proxies import Verdict

IN_DATABASE = {
    "fence sent": Moment(sql_sent("UPDATE txflow_position")),
    "insert sent": Moment(sql_sent("INSERT INTO effects")),
    "in COPY": moments.IN_COPY,
    "COPY answered": Moment(sql_answered("COPY effects")),
    "journal append sent": Moment(moments.appends_journal),
    "COMMIT sent": moments.COMMIT_SENT,
    "COMMIT answered": moments.COMMIT_ANSWERED,
    "trim sent": Moment(sql_sent("DELETE FROM txflow_journal")),
    "trim answered": Moment(sql_answered("DELETE FROM txflow_journal")),
}
IN_KAFKA = {
    "AddPartitions answered": Moment(kafka_answered("AddPartitionsToTxn", OUTPUT_TOPIC)),
    "Produce sent": Moment(moments.sends_output),
    "Produce answered": moments.PRODUCE_ANSWERED,
    "EndTxn sent": moments.END_TXN_SENT,
    "EndTxn answered": moments.END_TXN_ANSWERED,
}
IN_OFFSETS = {
    "AddOffsets answered": Moment(kafka_answered("AddOffsetsToTxn")),
    "TxnOffsetCommit sent": Moment(kafka_sent("TxnOffsetCommit")),
    "TxnOffsetCommit answered": Moment(kafka_answered("TxnOffsetCommit")),
}
AT_WORK = {
    Kind.RELAY: IN_KAFKA,
    Kind.PROCESS: IN_DATABASE | IN_KAFKA | {"offsets follow": Moment(kafka_sent("OffsetCommit"))},
    Kind.TRANSFORM: IN_KAFKA | IN_OFFSETS,
    Kind.SQL_RELAY: IN_DATABASE | IN_KAFKA,
}


def kill_at_work(name, moment, trial):
    victim = trial.watch()
    trial.warm_up(victim.txflow)
    killed_at = []
    kill = victim.hook = moment.trigger(Verdict.CUT, lambda: (victim.txflow.kill(), killed_at.append(time.monotonic())))
    trial.feed_until(name, lambda: kill.fired)
    trial.assert_no_output_ahead_of_rows()
    successor = trial.start()
    trial.await_takeover(f"killed at {name}", killed_at[0])
    trial.finish(successor)


def kill_at_start(moment, trial):
    for _start in "the first", "a later one":
        trial.feed(50)
        trial.kill_new_instance_at(moment)
        trial.feed(50)
        trial.drain()
    trial.audit()


@variants("kind", Kind, quick=[Kind.RELAY, Kind.PROCESS, Kind.TRANSFORM])
def test_a_kill_at_each_step_of_a_commit(rig, kind):
    rig.side_by_side(kind, {name: partial(kill_at_work, name, moment) for name, moment in AT_WORK[kind].items()})


@variants("kind", Kind, quick=[Kind.RELAY, Kind.SQL_RELAY])
def test_a_kill_at_each_step_of_a_claim(rig, kind):
    rig.side_by_side(kind, {name: partial(kill_at_start, moment) for name, moment in moments.CLAIMS[kind].items()})
