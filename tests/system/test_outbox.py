"""Reading an outbox table from the WAL: the snapshot, commit order, large transactions and backlogs."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import moments
import pytest
from kinds import Kind
from moments import Moment, sql_sent
from trial import insert_rows
from variants import variants
from versions import on_each_postgres_in_long_runs

from testbed.waiting import wait_for

pytestmark = on_each_postgres_in_long_runs
each_outbox_kind = pytest.mark.parametrize("kind", [Kind.RELAY, Kind.SQL_RELAY])


def midway(kind):
    """With `nth`, a commit that has others before and after it."""
    return moments.COMMIT_ANSWERED if kind.writes_rows else moments.END_TXN_ANSWERED


def kill_in_first_start(moment, trial):
    trial.feed(1000)
    trial.kill_new_instance_at(moment)
    trial.feed(100)
    trial.drain()
    trial.audit()
    assert trial.world.sql("SELECT count(*) FROM txflow_snapshot") == [(0,)]
    assert trial.world.sql("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()") == [(1,)]


@pytest.mark.long
@each_outbox_kind
def test_a_kill_at_each_step_of_the_first_start(rig, kind):
    rig.side_by_side(kind, {name: partial(kill_in_first_start, moment) for name, moment in moments.FIRST_START.items()})


@each_outbox_kind
def test_rows_written_before_and_during_the_first_start_are_published_once(rig, kind):
    trial = rig.trial(kind)
    trial.feed(2000)
    stop = threading.Event()

    def write_without_pause():
        with trial.world.connect() as db:
            while not stop.wait(0.001):
                messages = trial.new_messages(1)
                insert_rows(db, messages)
                trial.expected += messages

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write_without_pause)
        try:
            txflow = trial.start()
            txflow.wait_for_log("created replication slot", 60)
            trial.await_output()
        finally:
            stop.set()
        writer.result()
    trial.finish(txflow)


def test_a_transaction_open_at_the_first_start_is_published(rig):
    trial = rig.trial(Kind.RELAY)
    trial.feed()
    messages = trial.new_messages(20)
    with trial.world.connect() as db, db.transaction():
        insert_rows(db, messages)
        txflow = trial.start()
        wait_for(
            "the slot to be begun",
            lambda: trial.world.sql("SELECT 1 FROM pg_replication_slots WHERE database = current_database()"),
        )
    trial.expected += messages
    trial.feed()
    trial.finish(txflow.wait_ready())


def test_snapshot_never_leaves_out_the_old_rows(rig):
    trial = rig.trial(Kind.RELAY, input_keys="snapshot: never")
    trial.send(trial.new_messages(50))
    trial.drain()
    trial.feed(50)
    trial.drain()
    trial.audit()


@each_outbox_kind
def test_interleaved_transactions_are_published_in_commit_order(rig, kind):
    trial = rig.trial(kind)
    trial.drain()
    with trial.world.connect() as slow, trial.world.connect() as doomed:
        early, late = trial.new_messages(20), trial.new_messages(20)
        slow.execute("BEGIN")
        doomed.execute("BEGIN")
        insert_rows(slow, early)
        insert_rows(doomed, trial.new_messages(20))
        trial.feed(20)
        trial.drain()  # its position is now past rows that have yet to commit
        slow.execute("SAVEPOINT undone")
        insert_rows(slow, trial.new_messages(20))
        slow.execute("ROLLBACK TO undone")
        insert_rows(slow, late)
        trial.feed(20)
        doomed.execute("ROLLBACK")
        slow.execute("COMMIT")
    trial.expected += early + late
    trial.drain()
    trial.audit()


def test_updates_and_deletes_publish_nothing(rig):
    trial = rig.trial(Kind.RELAY)
    trial.drain()
    trial.feed(20)
    trial.world.sql("UPDATE outbox SET aggregateid = 'changed'; DELETE FROM outbox WHERE id > 5; TRUNCATE outbox")
    trial.feed(20)
    trial.drain()
    trial.audit()


@pytest.mark.long
@each_outbox_kind
@pytest.mark.parametrize("written_by", ["INSERT", "COPY"])
def test_kills_inside_a_transaction_larger_than_a_batch(rig, kind, written_by):
    """COPY gives many rows one place in the WAL."""
    trial = rig.trial(kind)
    trial.drain()
    if written_by == "INSERT":
        trial.feed(5000)
    else:
        trial.expected += trial.new_messages(5000)
        with trial.world.connect() as db, db.cursor().copy("COPY outbox (aggregateid, payload) FROM STDIN") as copy:
            for key, n in trial.expected:
                copy.write_row((key, json.dumps({"n": n})))
    for _kill in range(2):
        trial.kill_new_instance_at(midway(kind), nth=3)
    assert 0 < len(trial.rows() if kind.writes_rows else trial.published(await_open=False)) < len(trial.expected)
    trial.drain()
    trial.audit()


@pytest.mark.long
@variants("kind", [Kind.RELAY, Kind.SQL_RELAY], quick=[Kind.RELAY])
def test_kills_in_a_backlog_that_is_read_through_sql(rig, kind):
    trial = rig.trial(kind, batch=1000)
    trial.drain()
    for _transaction in range(40):
        messages = trial.new_messages(700)
        trial.send(messages, padding=1500)
        trial.expected += messages
    in_backlog = Moment(midway(kind).matches, following=sql_sent("pg_logical_slot_peek_binary_changes"))
    for nth in 2, 5:
        trial.kill_new_instance_at(in_backlog, nth)
    txflow = trial.start()
    trial.feed_for(1)  # the stream has to pick up where the backlog ends
    trial.finish(txflow)


def test_a_slot_made_by_someone_else_is_read_from_where_it_stands(rig):
    trial = rig.trial(Kind.RELAY)
    slot = trial.world.name
    trial.write_flow(input_keys=f"slot: {slot}, publication: theirs")
    trial.world.sql("CREATE PUBLICATION theirs FOR ALL TABLES")
    trial.world.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", slot)
    trial.send(trial.new_messages(20))
    trial.world.sql("SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", slot)
    trial.feed(20)
    trial.world.sql("INSERT INTO effects (key, n) VALUES ('of another table', 0)")
    trial.drain()
    trial.feed(20)
    trial.drain()
    trial.audit()


@pytest.mark.long
@variants("kind", [Kind.RELAY, Kind.SQL_RELAY], quick=[Kind.RELAY])
def test_the_slot_of_an_idle_outbox_lets_go_of_the_wal(rig, kind):
    trial = rig.trial(kind)
    txflow = trial.start()
    trial.warm_up(txflow)
    trial.world.sql("CREATE TABLE unrelated AS SELECT generate_series(1, 10000)")
    [(written,)] = trial.world.sql("SELECT pg_current_wal_lsn()")
    has_passed = "SELECT 1 FROM pg_replication_slots WHERE database = current_database() AND restart_lsn >= %s"

    def has_let_go():
        trial.world.sql("CHECKPOINT")  # notes the running transactions, as the server does every 15 s
        return trial.world.sql(has_passed, written)

    txflow.wait_until("the slot to advance", has_let_go, interval=1)
    txflow.kill()
    trial.feed()
    trial.drain()
    trial.audit()
