"""Where stored state is lost or does not fit, txflow stops and says why. It never guesses."""

import contextlib
import re

import psycopg
import pytest
from confluent_kafka import Consumer, TopicPartition
from kinds import Kind
from moments import kafka_sent
from trial import INSERT, PARTITIONS
from variants import variants

from testbed.proxies import Verdict
from testbed.waiting import wait_for

OUTBOX_KINDS = [Kind.RELAY, Kind.SQL_RELAY]
TOPIC_KINDS = [Kind.PROCESS, Kind.TRANSFORM]
OUR_SLOT = "FROM pg_replication_slots WHERE database = current_database()"


def after_a_run(rig, kind):
    trial = rig.trial(kind)
    for _run in range(2):
        trial.feed(40)
        trial.drain()
    return trial


def leave_work(trial):
    trial.send(trial.new_messages(40))


def assert_refuses(trial, cause):
    """Twice, since a refusal must not clear the evidence. The output must be what it was."""
    for _start in range(2):
        log = trial.world.drain(trial.file, status=1, seconds=40)
        assert re.search(cause, log), log
    trial.audit()


def change_slot(trial, function):
    wait_for("the slot to be free", lambda: trial.world.sql(f"SELECT 1 {OUR_SLOT} AND NOT active"))
    trial.world.sql(f"SELECT {function} {OUR_SLOT}")


def advance_slot_if_free(trial):
    with contextlib.suppress(psycopg.errors.ObjectInUse):
        return trial.world.sql(f"SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) {OUR_SLOT}")


def marker_topic(trial):
    world = trial.world
    mark = world.sql("SELECT id::text FROM txflow_head")[0][0] if trial.kind.writes_rows else world.name
    [topic] = [t for t in world.kafka.admin.list_topics(timeout=30).topics if re.match(f"txflow-state-.*{mark}", t)]
    return topic


def delete_topic(kafka, topic):
    kafka.delete(topic)
    wait_for("the topic to go", lambda: not kafka.partitions(topic))


@pytest.mark.parametrize("kind", OUTBOX_KINDS)
def test_a_lost_slot(rig, kind):
    trial = after_a_run(rig, kind)
    leave_work(trial)
    change_slot(trial, "pg_drop_replication_slot(slot_name)")
    assert_refuses(trial, "replication slot .* is lost")


@pytest.mark.parametrize("kind", OUTBOX_KINDS)
def test_a_slot_advanced_by_someone_else(rig, kind):
    trial = after_a_run(rig, kind)
    leave_work(trial)
    change_slot(trial, "pg_replication_slot_advance(slot_name, pg_current_wal_lsn())")
    leave_work(trial)
    assert_refuses(trial, "past this flow's position")


@pytest.mark.parametrize("kind", [Kind.RELAY, Kind.PROCESS])
def test_a_lost_marker(rig, kafka, kind):
    trial = after_a_run(rig, kind)
    delete_topic(kafka, marker_topic(trial))
    assert_refuses(trial, "marker on the state topic is missing")


@variants("kind", [Kind.RELAY, Kind.PROCESS], quick=[Kind.RELAY])
def test_a_marker_lost_while_running_repeats_nothing(rig, kafka, kind):
    trial = after_a_run(rig, kind)
    txflow = trial.start()
    trial.warm_up(txflow)
    published = trial.published()
    delete_topic(kafka, marker_topic(trial))
    leave_work(trial)
    assert txflow.wait() == 1
    assert "marker on the state topic is missing" in txflow.log
    assert sorted(trial.published()) == sorted(published)


def test_a_table_that_was_out_of_the_publication_for_a_while(rig):
    trial = after_a_run(rig, Kind.RELAY)
    [(publication,)] = trial.world.sql("SELECT pubname FROM pg_publication")
    trial.world.sql(f'ALTER PUBLICATION "{publication}" DROP TABLE outbox')
    leave_work(trial)
    trial.world.sql(f'ALTER PUBLICATION "{publication}" ADD TABLE outbox')
    assert_refuses(trial, "publication")


def test_a_slot_advanced_while_the_flow_is_paused(rig):
    """A paused flow lets go of its slot, and opens it again for each new attempt."""
    trial = rig.trial(Kind.SQL_RELAY)
    txflow = trial.start()
    trial.warm_up(txflow)
    trial.world.sql("ALTER TABLE effects RENAME TO missing")
    leave_work(trial)
    txflow.wait_for_log("waiting at message")
    wait_for("the slot to be advanced", lambda: advance_slot_if_free(trial))
    trial.world.sql("ALTER TABLE missing RENAME TO effects")
    assert txflow.wait(20) == 1
    assert_refuses(trial, "past this flow's position")


@pytest.mark.long
@pytest.mark.parametrize("while_running", [False, True], ids=["stopped", "running"])
def test_a_table_taken_out_of_the_publication(rig, while_running):
    trial = after_a_run(rig, Kind.RELAY)
    txflow = trial.start().wait_ready() if while_running else None
    [(publication,)] = trial.world.sql("SELECT pubname FROM pg_publication")
    trial.world.sql(f'ALTER PUBLICATION "{publication}" DROP TABLE outbox')
    leave_work(trial)
    if txflow:
        assert txflow.wait() == 1
    assert_refuses(trial, "does not publish the inserts")


@pytest.mark.parametrize("kind", [Kind.PROCESS, Kind.SQL_RELAY])
def test_lost_position_rows(rig, kind):
    trial = after_a_run(rig, kind)
    leave_work(trial)
    trial.world.sql("DELETE FROM txflow_position")
    assert_refuses(trial, "position in txflow_position is missing")


def test_positions_restored_from_a_backup(rig):
    trial = after_a_run(rig, Kind.PROCESS)
    trial.world.sql("UPDATE txflow_position SET major = major - 5")
    assert_refuses(trial, "position in txflow_position has moved back")


def test_a_lost_journal(rig):
    trial = after_a_run(rig, Kind.PROCESS)
    trial.world.sql("DELETE FROM txflow_journal")
    assert_refuses(trial, "of the journal, which Kafka's marker names, is not in the database")


def test_lost_journal_rows_that_were_never_published(rig):
    trial = after_a_run(rig, Kind.PROCESS)
    published = trial.published()
    victim = trial.watch(lambda frame: Verdict.MUTE if kafka_sent("InitProducerId")(frame) else None)
    trial.feed(40)
    wait_for("the rows", lambda: len(trial.rows()) == len(trial.expected))
    assert victim.txflow.terminate() == 0
    trial.world.sql("DELETE FROM txflow_journal WHERE size > 0")
    assert "the next to be published, is not in the database" in trial.world.drain(trial.file, status=1)
    assert sorted(trial.published()) == sorted(published)


@pytest.mark.parametrize("kind", TOPIC_KINDS)
def test_a_re_created_topic(rig, kafka, kind):
    trial = after_a_run(rig, kind)
    delete_topic(kafka, trial.world.named("in"))
    trial.world.topic("in", PARTITIONS)
    trial.world.produce("in", [{"n": -1}] * 400)
    assert_refuses(trial, "has been re-created|its offsets are gone")


@pytest.mark.parametrize("kind", TOPIC_KINDS)
def test_an_offset_out_of_range(rig, kafka, kind):
    trial = after_a_run(rig, kind)
    leave_work(trial)
    topic = trial.world.named("in")
    unread = [TopicPartition(topic, number, end - 1) for number, end in kafka.end_offsets(topic).items()]
    for deletion in kafka.admin.delete_records(unread).values():
        deletion.result()
    assert_refuses(trial, "is out of range")


def delete_group(trial):
    group = trial.world.named("flow")
    trial.world.kafka.admin.delete_consumer_groups([group])[group].result()


def test_deleted_group_offsets_when_they_decide(rig):
    trial = after_a_run(rig, Kind.TRANSFORM)
    delete_group(trial)
    assert_refuses(trial, "its offsets are gone")


def test_deleted_group_offsets_do_no_harm_when_the_database_decides(rig):
    trial = after_a_run(rig, Kind.PROCESS)
    delete_group(trial)
    trial.feed(40)
    trial.drain()
    trial.audit()


def drop_the_sql_step(trial):
    trial.kind = Kind.RELAY if trial.kind.reads_outbox else Kind.TRANSFORM
    trial.write_flow()


@pytest.mark.long
@pytest.mark.parametrize("kind", [Kind.PROCESS, Kind.SQL_RELAY])
def test_a_changed_decider_after_an_unclean_stop(rig, kind):
    trial = rig.trial(kind)
    txflow = trial.start()
    trial.warm_up(txflow)
    txflow.kill()
    drop_the_sql_step(trial)
    assert_refuses(trial, "did not stop cleanly")

    trial.kind = kind
    trial.write_flow()
    trial.drain()
    drop_the_sql_step(trial)
    trial.feed(40)
    trial.drain()
    trial.audit()


@pytest.mark.parametrize("kind", [Kind.PROCESS, Kind.SQL_RELAY])
def test_a_changed_decider_adopts_the_position_after_a_clean_stop(rig, kind):
    trial = rig.trial(kind)
    with_rows = []
    for steps in [INSERT, "send: @out"], ["send: @out"], [INSERT, "send: @out"], ["send: @out"]:
        trial.write_flow(steps=steps)
        trial.feed(40)
        with_rows += trial.expected[-40:] if INSERT in steps else []
        trial.drain()
    assert sorted(trial.rows()) == sorted(with_rows)
    drop_the_sql_step(trial)
    trial.audit()


@pytest.mark.parametrize("kind", [Kind.RELAY, Kind.PROCESS])
def test_tables_of_a_newer_version(rig, kind):
    trial = after_a_run(rig, kind)
    leave_work(trial)
    trial.world.sql("UPDATE txflow_schema SET version = 99")
    assert_refuses(trial, "tables have version 99")


def test_offsets_of_a_newer_version(rig, kafka):
    trial = after_a_run(rig, Kind.TRANSFORM)
    consumer = Consumer({"bootstrap.servers": kafka.brokers, "group.id": trial.world.named("flow"), "log_level": 0})
    newer = [TopicPartition(trial.world.named("in"), number, 0, "txflow/99 news=1") for number in range(PARTITIONS)]
    consumer.commit(offsets=newer, asynchronous=False)
    consumer.close()
    assert_refuses(trial, "A newer txflow may have written it")
