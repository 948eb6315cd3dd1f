"""A WAL outbox through shutdowns, restores and failovers: it carries on without a gap, or stops and says why."""

import contextlib
import re
import shutil
import subprocess

import pytest
from kinds import Kind
from trial import TABLES
from versions import on_each_postgres, on_postgres18

from testbed.servers import Postgres
from testbed.waiting import wait_for

NO_FSYNC = {"fsync": "off"}
SYNCING = {**NO_FSYNC, "hot_standby_feedback": "on", "sync_replication_slots": "on"}
OUR_SLOT = "FROM pg_replication_slots WHERE slot_type = 'logical' AND database = current_database()"


@pytest.fixture
def server(postgres):
    """Starts servers of the test's own, of the version under test."""
    with contextlib.ExitStack() as cleanup:
        yield lambda settings=NO_FSYNC, **options: cleanup.enter_context(
            Postgres(settings, programs=postgres.programs, **options)
        )


def move_to(trial, server):
    world = trial.world
    world.postgres, world.env["DATABASE_URL"] = server, server.url(world.database)


def trial_on(rig, server, kind=Kind.RELAY, **options):
    trial = rig.trial(kind, **options)
    if server is not trial.world.postgres:
        server.create_database(trial.world.database)
        move_to(trial, server)
        trial.world.sql(TABLES)
    trial.feed()
    trial.drain()
    return trial


def assert_stops(trial, cause):
    before = trial.published()
    for _start in range(2):
        log = trial.world.drain(trial.file, status=1, seconds=40)
        assert re.search(f"{cause}.*docs/outbox.md", log, re.DOTALL), log
    assert sorted(trial.published()) == sorted(before)


def start_over(trial):
    """As docs/outbox.md says."""
    world = trial.world
    for (name,) in world.sql("SELECT pubname FROM pg_publication"):
        world.sql(f'DROP PUBLICATION "{name}"')
    wait_for("the slot to be free", lambda: not world.sql(f"SELECT 1 {OUR_SLOT} AND active"))
    world.sql(f"SELECT pg_drop_replication_slot(slot_name) {OUR_SLOT}")
    world.sql("DELETE FROM txflow_slot; DELETE FROM txflow_position")
    for topic in world.kafka.admin.list_topics(timeout=30).topics:
        if topic.startswith("txflow-state-") and world.name in topic:
            world.kafka.delete(topic)
            wait_for("the topic to go", lambda topic=topic: not world.kafka.partitions(topic))


def write_much_wal(trial):
    trial.world.sql("CREATE TABLE filler AS SELECT generate_series(1, 50000); DROP TABLE filler")


def catch_up(standby, primary):
    with primary.connect() as source, standby.connect() as copy:
        [(written,)] = source.execute("SELECT pg_current_wal_flush_lsn()")
        replayed = "SELECT 1 WHERE pg_last_wal_replay_lsn() >= %s"
        wait_for("the standby to catch up", lambda: copy.execute(replayed, [written]).fetchall())


def standby_with_slots(server, primary, trial):
    standby = server(SYNCING, standby_of=primary)
    with standby.connect() as db:
        db.execute(f"ALTER SYSTEM SET primary_conninfo = '{primary.url()}'")
        db.execute("SELECT pg_reload_conf()")

    def is_ready():
        trial.world.sql("SELECT pg_log_standby_snapshot()")
        trial.drain()
        catch_up(standby, primary)
        with standby.connect() as db:
            return db.execute("SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary").fetchall()

    wait_for("the slot to be synchronized", is_ready)
    return standby


def cut_off(standby):
    with standby.connect() as db:
        db.execute("ALTER SYSTEM SET primary_conninfo = ''")
        db.execute("SELECT pg_reload_conf()")
        wait_for("the standby to hang up", lambda: not db.execute("SELECT 1 FROM pg_stat_wal_receiver").fetchall())


def fail_over(trial, primary, standby):
    primary.kill()
    with standby.connect() as db:
        db.execute("SELECT pg_promote()")
    move_to(trial, standby)


@pytest.mark.long
@on_postgres18
@pytest.mark.parametrize("kind", [Kind.RELAY, Kind.SQL_RELAY])
def test_a_failover_slot_carries_on(rig, server, kind):
    primary = server()
    trial = trial_on(rig, primary, kind, input_keys="cleanup: delete")
    standby = standby_with_slots(server, primary, trial)
    both = f"host=127.0.0.1,127.0.0.1 port={primary.port},{standby.port} target_session_attrs=read-write"
    txflow = trial.world.start(trial.file, env={"DATABASE_URL": f"{both} user=postgres dbname={trial.world.database}"})
    trial.warm_up(txflow)  # the standby's slot now trails the flow
    txflow.freeze()
    trial.feed(300)
    catch_up(standby, primary)
    fail_over(trial, primary, standby)
    txflow.thaw()
    trial.feed(300)
    trial.finish(txflow)
    assert trial.world.sql("SELECT count(*) FROM outbox") == [(0,)]


@pytest.mark.long
@on_postgres18
@pytest.mark.parametrize("loses_events", [True, False])
def test_a_failover_to_a_standby_that_lagged(rig, server, loses_events):
    primary = server()
    trial = trial_on(rig, primary)
    standby = standby_with_slots(server, primary, trial)
    cut_off(standby)
    write_much_wal(trial)
    trial.feed(8 if loses_events else 0)
    trial.drain()
    fail_over(trial, primary, standby)
    trial.feed()  # at LSNs that the flow has passed
    for _ in range(2):
        write_much_wal(trial)
    if loses_events:
        assert_stops(trial, "has failed over or been restored, and has lost events")
    else:
        trial.drain()
        trial.audit()


@pytest.mark.long
@on_each_postgres
def test_a_failover_without_the_slot_and_the_way_out(rig, server):
    primary = server()
    trial = trial_on(rig, primary, input_keys="cleanup: delete")
    standby = server(standby_of=primary)
    trial.feed()
    catch_up(standby, primary)
    fail_over(trial, primary, standby)
    assert_stops(trial, "is lost: the database has failed over")
    start_over(trial)
    trial.drain()
    trial.audit()


@pytest.mark.long
@on_each_postgres
def test_a_restore_from_a_copy_of_the_disk(rig, server):
    """It keeps the timeline and the slot, and by the next start its WAL has grown past the flow's position."""
    database = server()
    trial = trial_on(rig, database, input_keys="cleanup: delete")
    database.shut_down()
    subprocess.run(["cp", "-a", database.dir / "data", database.dir / "copy"], check=True)
    database.start()
    write_much_wal(trial)
    trial.feed()
    trial.drain()
    database.kill()
    shutil.rmtree(database.dir / "data")
    (database.dir / "copy").rename(database.dir / "data")
    database.start()
    trial.feed(5)
    assert_stops(trial, "has been restored: its WAL ends")
    for _ in range(2):
        write_much_wal(trial)
    assert_stops(trial, "has been restored: its WAL up to")
    assert trial.world.sql("SELECT count(*) FROM outbox") == [(5,)]


@on_each_postgres
def test_a_dump_restored_into_another_server(rig, postgres, server):
    trial = trial_on(rig, postgres)
    world, other = trial.world, server()
    dump = subprocess.run([other.programs / "pg_dump", world.env["DATABASE_URL"]], capture_output=True, check=True)
    other.create_database(world.database)
    move_to(trial, other)
    subprocess.run([other.programs / "psql", "-qX", other.url(world.database)], input=dump.stdout, check=True)
    assert_stops(trial, "has been restored into another server")


@on_each_postgres
def test_a_slot_that_the_server_has_invalidated(rig, server):
    trial = trial_on(rig, server({**NO_FSYNC, "max_slot_wal_keep_size": 0}))
    for _segment in range(2):
        trial.feed()
        trial.world.sql("SELECT pg_switch_wal()")
    trial.world.sql("CHECKPOINT")
    assert_stops(trial, "is lost: the server has invalidated it")


@pytest.mark.long
@on_each_postgres
@pytest.mark.parametrize("kafka_is", ["up", pytest.param("frozen", marks=pytest.mark.long)])
def test_the_database_can_shut_down(rig, kafka, server, kafka_is):
    """A sender exits only when all that it sent is confirmed. PostgreSQL 15 also moves the slot back on a restart."""
    database = server({**NO_FSYNC, "wal_sender_timeout": 0})
    trial = trial_on(rig, database)
    txflow = trial.start()
    trial.warm_up(txflow)
    if kafka_is == "frozen":
        kafka.freeze()
    trial.feed(300)
    database.shut_down(seconds=30)
    kafka.thaw()
    database.start()
    trial.feed()
    trial.finish(txflow)


@on_each_postgres
def test_a_publication_that_is_younger_than_the_slot(rig):
    trial = rig.trial(Kind.RELAY)
    world = trial.world
    trial.write_flow(input_keys=f"slot: {world.name}, publication: theirs")
    world.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", world.name)
    trial.feed()
    world.sql("CREATE PUBLICATION theirs FOR TABLE outbox")
    assert_stops(trial, 'publication "theirs" did not exist')


@on_each_postgres
def test_a_publication_that_left_out_inserts_for_a_while(rig):
    trial = rig.trial(Kind.RELAY, input_keys="publication: ours")
    trial.drain()
    trial.world.sql("ALTER PUBLICATION ours SET (publish = 'update')")
    trial.feed()
    trial.world.sql("ALTER PUBLICATION ours SET (publish = 'insert')")
    assert_stops(trial, 'publication "ours" has been changed')


@on_each_postgres
def test_a_partition_whose_rows_are_not_in_the_wal(rig):
    trial = rig.trial(Kind.RELAY)
    trial.world.sql("""DROP TABLE outbox;
        CREATE TABLE outbox (id bigserial, aggregateid text, payload text) PARTITION BY RANGE (id)""")
    trial.drain()
    trial.world.sql("CREATE UNLOGGED TABLE fast PARTITION OF outbox DEFAULT")
    trial.feed()
    assert "go to table fast: it is unlogged" in trial.world.drain(trial.file, status=1)
