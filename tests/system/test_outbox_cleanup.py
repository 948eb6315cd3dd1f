"""A WAL outbox deletes or marks each row once its event has committed, and only then, whatever crashes."""

from functools import partial

import moments
import pytest
from kinds import Kind
from moments import Moment, sql_answered, sql_sent
from trial import INSERT
from versions import on_each_postgres_in_long_runs

from testbed.waiting import wait_for

pytestmark = on_each_postgres_in_long_runs

CLEANING = "SET cleaned_major"
MOMENTS = {
    "published": moments.END_TXN_ANSWERED,
    "cleanup sent": Moment(sql_sent(CLEANING)),
    "cleanup answered": Moment(sql_answered(CLEANING)),
}


def ids_left(trial):
    return [number for (number,) in trial.world.sql("SELECT id FROM outbox ORDER BY id")]


def kill_and_finish(moment, in_snapshot, trial):
    trial.write_flow(input_keys="cleanup: delete")
    if not in_snapshot:
        trial.drain()
    trial.feed(500)
    trial.kill_new_instance_at(moment)
    trial.feed(10)
    trial.drain()
    trial.audit()
    assert ids_left(trial) == []


@pytest.mark.long
def test_a_kill_leaves_no_row_behind(rig):
    cases = {
        f"{name}, in the {place}": partial(kill_and_finish, moment, place == "snapshot")
        for name, moment in MOMENTS.items()
        for place in ("snapshot", "stream")
    }
    rig.side_by_side(Kind.RELAY, cases)


def test_a_row_stays_until_its_event_has_committed(rig):
    """The new row has the id of one whose cleanup was the last thing that a killed instance did."""
    steps = ["{if: body.n == 3, then: [throw: not yet]}", INSERT, "send: @out"]
    trial = rig.trial(Kind.SQL_RELAY, input_keys="cleanup: delete", steps=steps)
    trial.drain()
    trial.feed(3)
    trial.kill_new_instance_at(MOMENTS["cleanup answered"])
    wait_for("the cleanup to commit", lambda: 1 not in ids_left(trial))
    trial.world.sql("ALTER SEQUENCE outbox_id_seq RESTART; DELETE FROM outbox")
    trial.feed(2)
    assert "paused at" in trial.world.drain(trial.file, status=1)
    assert ids_left(trial) == [1, 2]


@pytest.mark.parametrize(("column", "done"), [("boolean DEFAULT false", "true"), ("timestamptz", "now()")])
def test_rows_are_marked_and_those_marked_before_are_not_published(rig, column, done):
    trial = rig.trial(Kind.RELAY, input_keys="cleanup: {mark: Sent}")
    world = trial.world
    world.sql(f"""ALTER TABLE outbox ADD "Sent" {column}, ALTER id DROP DEFAULT, ALTER id TYPE text,
        ALTER id SET DEFAULT '{{"\\'', ' || gen_random_uuid()""")
    trial.send(trial.new_messages(5))
    world.sql(f'UPDATE outbox SET "Sent" = {done}')
    trial.feed(1)
    txflow = trial.start()
    trial.warm_up(txflow)
    unmarked = """SELECT 1 FROM outbox WHERE "Sent" IS NULL OR "Sent"::text = 'false'"""
    txflow.wait_until("the rows to be marked", lambda: not world.sql(unmarked))
    trial.finish(txflow)
    assert len(ids_left(trial)) == 5 + len(trial.expected)


def test_a_cleanup_that_fails_is_waited_for(rig):
    trial = rig.trial(Kind.RELAY, input_keys="cleanup: delete")
    trial.drain()
    trial.feed(5)
    trial.world.sql("CREATE TABLE pins (id bigint REFERENCES outbox); INSERT INTO pins VALUES (2)")
    txflow = trial.start()
    txflow.wait_for_log('could not clean up table "outbox".*pins')
    trial.world.sql("DROP TABLE pins")
    trial.feed(5)
    trial.finish(txflow)
    assert ids_left(trial) == []
