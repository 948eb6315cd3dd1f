"""PgBouncer in transaction mode, which hands each transaction to another server process."""

import time

import pytest
from kinds import Kind
from stores import Store, numbered

from testbed.servers.pgbouncer import PgBouncer, pgbouncer_program

pytestmark = pytest.mark.skipif(not pgbouncer_program(), reason="PgBouncer is not installed")

SETTINGS = """SELECT concat_ws(' ', current_setting('synchronous_commit'), current_setting('lock_timeout'),
              current_setting('jit'), current_setting('idle_in_transaction_session_timeout'))"""


def queue_flow(world, pooler, *steps):
    store = Store(world, "postgres")
    world.env["DATABASE_URL"] = pooler.url(world.database)
    listed = "".join(f"\n      - {step}" for step in steps)
    store.flow_file(f"flows:\n  main:\n    input: {{receive: in}}\n    retry: {{attempts: 1}}\n    steps:{listed}")
    return store


def behind(pooler, trial):
    world = trial.world
    world.env |= {"DIRECT_URL": world.env["DATABASE_URL"], "DATABASE_URL": pooler.url(world.database)}
    trial.file.write_text(trial.file.read_text().replace("  bus:", "    direct_url: ${DIRECT_URL}\n  bus:"))
    return trial


def test_each_transaction_has_the_settings_and_leaves_nothing_in_the_session(world):
    world.sql(f"ALTER DATABASE {world.database} SET synchronous_commit = off; CREATE TABLE seen (settings text)")
    with PgBouncer(world.postgres, {"default_pool_size": 1}) as pooler:
        store = queue_flow(
            world,
            pooler,
            "dedupe: body.n",
            "sql: INSERT INTO t (n) VALUES (:body.n)",
            f"sql: INSERT INTO seen {' '.join(SETTINGS.split())}",
        )
        store.send("in", [*numbered(200), {"n": -1}, *numbered(100, 300)])
        world.drain(store.file)
        assert store.numbers() == list(range(300))
        assert store.bodies("in-dlt") == [{"n": -1}]
        assert world.sql("SELECT DISTINCT settings FROM seen") == [("on 10s off 1min",)]
        assert "does not exist" not in world.command("check", store.file, "--connect").stdout
        with pooler.connect(world.database) as neighbour:
            assert neighbour.execute(SETTINGS).fetchall() == world.sql(SETTINGS)
            assert neighbour.execute("SELECT name FROM pg_prepared_statements").fetchall() == []


def test_a_lease_outlives_the_server_process_that_took_it(world):
    with PgBouncer(world.postgres, {"server_lifetime": 0}) as pooler:
        store = queue_flow(world, pooler, "sql: INSERT INTO t (n) VALUES (:body.n)")
        store.send("in", numbered(50))
        holder = world.start(store.file)
        holder.wait_until("the messages", lambda: store.count() == 50)
        standby = world.start(store.file).wait_ready()
        time.sleep(1.5)
        assert "standing by" in standby.log and "took" not in holder.log + standby.log, "the lease changed hands"


def test_a_step_that_waits_for_its_own_flow_is_found_out(world):
    world.sql("CREATE TABLE one AS SELECT 0 AS n")
    with PgBouncer(world.postgres) as pooler:
        update = "sql: UPDATE one SET n = 1"
        store = queue_flow(world, pooler, update, f"{{{update}, transaction: commit}}")
        store.send("in", [1])
        assert "deadlock" in world.drain(store.file)


@pytest.mark.long
@pytest.mark.parametrize("pool_size", [1, 20])
def test_a_slow_statement_is_waited_for(world, pool_size):
    with PgBouncer(world.postgres, {"default_pool_size": pool_size}) as pooler:
        store = queue_flow(world, pooler, "sql: INSERT INTO t (n) SELECT :body.n::int FROM pg_sleep(9)")
        store.send("in", numbered(1))
        log = world.drain(store.file, seconds=40)
        assert (store.numbers(), "waiting" in log) == ([0], False)


def test_the_wal_is_not_read_through_the_pooler(rig):
    trial = rig.trial(Kind.RELAY)
    with PgBouncer(trial.world.postgres) as pooler:
        trial.world.env["DATABASE_URL"] = pooler.url(trial.world.database)
        trial.start().wait_for_log("through a pooler.*direct_url")
        assert "direct_url" in trial.world.command("check", trial.file, "--connect").stdout


def test_polling_needs_no_direct_url(rig):
    trial = rig.trial(Kind.RELAY, input_keys="mode: poll, cleanup: delete")
    with PgBouncer(trial.world.postgres) as pooler:
        trial.world.env["DATABASE_URL"] = pooler.url(trial.world.database)
        trial.feed(1000)
        trial.drain()
        trial.audit()


def survive_kills(pooler, trial):
    behind(pooler, trial).feed(300)
    first = trial.start()
    trial.warm_up(first)
    second = trial.start()
    trial.feed(2000)
    first.kill()
    trial.feed(300)
    pooler.kill()
    pooler.start()
    trial.feed(300)
    trial.finish(second)


def survive_a_freeze_with_locks(pooler, trial):
    world = behind(pooler, trial).world
    zombie = trial.start()
    trial.warm_up(zombie)
    with world.connect() as db, db.transaction():
        db.execute("LOCK effects IN SHARE MODE")
        trial.feed(300)
        zombie.wait_until("a wait for the lock", lambda: world.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        zombie.freeze()
    frozen_at = time.monotonic()
    successor = trial.start()
    trial.await_takeover("frozen behind a pooler", frozen_at)
    assert "ended server process" in successor.log
    zombie.thaw()
    trial.feed(50)
    trial.finish(zombie, successor)


@pytest.mark.long
@pytest.mark.parametrize(
    ("case", "kind"),
    [
        (survive_kills, Kind.SQL_RELAY),
        pytest.param(survive_kills, Kind.RELAY, marks=pytest.mark.long),
        pytest.param(survive_kills, Kind.PROCESS, marks=pytest.mark.long),
        pytest.param(survive_a_freeze_with_locks, Kind.PROCESS, marks=pytest.mark.long),
    ],
)
def test_exactly_once_behind_the_pooler(rig, postgres, case, kind):
    with PgBouncer(postgres, {"default_pool_size": 4}) as pooler:
        case(pooler, rig.trial(kind))
