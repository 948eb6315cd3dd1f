"""A message that kills the process is set aside, and only that message."""

import signal

from kinds import Kind
from moments import Moment, kafka_sent, sends_output
from variants import variants

from testbed.proxies import PostgresFrame, Verdict

DEADLY_KEY = "deadly"
# Three deaths prove it, but more come first, while the batches close in on the message.
MOST_DEATHS = 12


def is_deadly_sql(frame):
    carries_row = isinstance(frame, PostgresFrame) and frame.is_request and "effects" in frame.sql
    return carries_row and DEADLY_KEY.encode() in frame.data


def is_deadly_output(frame):
    return sends_output(frame) and kafka_sent("Produce", DEADLY_KEY.encode())(frame)


@variants("kind", [Kind.PROCESS, Kind.SQL_RELAY, Kind.TRANSFORM], quick=[Kind.SQL_RELAY])
def test_it_becomes_a_dead_letter_and_its_neighbours_commit_once(rig, kind):
    trial = rig.trial(kind, keys="failure: dead-letter")
    trial.drain()
    trial.feed(16)
    trial.send([(DEADLY_KEY, -1)])
    trial.feed(100)
    deadly = Moment(is_deadly_sql if kind.writes_rows else is_deadly_output)

    for _life in range(MOST_DEATHS + 1):
        instance = trial.watch(held=True)
        txflow = instance.txflow
        instance.hook = deadly.trigger(Verdict.CUT, txflow.kill)
        instance.let_run()
        txflow.wait_until(
            "a death or a dead letter",
            lambda txflow=txflow: txflow.status == -signal.SIGKILL or "is now a dead letter" in txflow.log,
        )
        if txflow.running:
            break
    assert "died 3 times with this message alone in flight" in txflow.log
    trial.finish(txflow, dead_letters=[DEADLY_KEY.encode()])
