"""Money moves between two PostgreSQL databases, whatever happens at each step of the commit."""

import time

import pytest
from bank import STEPS, Bank, PostgresBooks, cut_connection, freeze_txflow, kill_databases, kill_txflow, side_by_side

from testbed.proxies import Verdict
from testbed.servers import Postgres


@pytest.fixture
def bank(world):
    with Bank(world) as made:
        yield made


@pytest.fixture
def bank_on_own_servers(world):
    with (
        Postgres({"fsync": "off"}) as first,
        Postgres({"fsync": "off"}) as second,
        Bank(world, PostgresBooks(first, "payer"), PostgresBooks(second, "payee")) as made,
    ):
        yield made


@pytest.mark.parametrize("fault", [kill_txflow, cut_connection, freeze_txflow], ids=lambda fault: fault.__name__)
def test_a_fault_at_each_step(new_world, fault):
    side_by_side(lambda: Bank(new_world()), fault, STEPS)


@pytest.mark.parametrize(
    "steps", [("prepared", "committed"), pytest.param(STEPS, marks=pytest.mark.long)], ids=["in doubt", "all"]
)
def test_each_database_is_killed(bank_on_own_servers, steps):
    kill_databases(bank_on_own_servers, {name: STEPS[name] for name in steps})


def test_output_waits_while_a_branch_is_down_in_phase_two(bank_on_own_servers):
    bank = bank_on_own_servers
    txflow = bank.watch()
    before = bank.count
    bank.strike(STEPS["phase two sent"], Verdict.CUT, bank.payee.server.kill)
    txflow.wait_until("recovery to try", lambda: "recovery: waiting" in txflow.log)
    time.sleep(1)
    assert len(bank.rows(bank.payer)) > before
    assert len(bank.world.read("out")) == before, "an event came early"
    bank.payee.server.start()
    bank.finish(txflow)


def test_a_commit_that_arrives_late_is_not_taken_for_a_rollback(bank):
    txflow = bank.watch()
    bank.payer.sql("""
        CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON transfers
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()
    """)
    recoverer = bank.start_without_traffic().wait_ready(60)
    with bank.payer.server.connect(bank.payer.database) as blocker:
        blocker.execute("SELECT pg_advisory_lock(7)")
        bank.feed(1)
        waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
        txflow.wait_until("its commit to wait", lambda: bank.payer.sql(waiting))
        txflow.kill()
        time.sleep(3)
        assert bank.payee.prepared(), "the books disagree"
    bank.await_settled(recoverer)
    assert bank.rows(bank.payer) == bank.rows(bank.payee) == list(range(bank.count)), "the books disagree"


def test_a_branch_is_settled_after_its_step_has_been_removed(bank):
    bank.kill_at(STEPS["committed"])
    lines = bank.file.read_text().splitlines(keepends=True)
    bank.file.write_text("".join(line for line in lines if "resource: payee" not in line))
    bank.await_settled(bank.start())
    assert bank.rows(bank.payee) and set(bank.rows(bank.payee)) <= set(bank.rows(bank.payer))


def test_a_standby_that_lists_no_branch_proves_nothing(bank_on_own_servers):
    bank = bank_on_own_servers
    bank.kill_at(STEPS["committed"])
    with Postgres({"fsync": "off"}, standby_of=bank.payee.server) as standby:
        bank.payee.server.kill()
        bank.payee.server, bank.world.env["PAYEE"] = standby, standby.url(bank.payee.database)
        txflow = bank.start_without_traffic()
        txflow.wait_until("the standby to be noticed", lambda: '"payee" is a standby' in txflow.log)
        assert bank.payer.sql("SELECT 1 FROM txflow_decision")
        bank.payee.sql("SELECT pg_promote()")
        bank.await_settled(txflow)
        assert bank.rows(bank.payer) == bank.rows(bank.payee), "the books disagree"


@pytest.mark.long
def test_two_instances_with_two_workers_each_leave_live_branches_and_others_alone(world):
    with Bank(world, workers=2) as bank:
        foreign = ["billing-7", "txflow1-" + "a" * 24 + "-00000000001-" + "b" * 15 + ":1", "txflow1-x'; DROP--:1"]
        for gid in foreign:
            bank.payee.sql(f"""BEGIN; PREPARE TRANSACTION '{gid.replace("'", "''")}'""")
        instances = [bank.start(), bank.start()]
        for _ in range(10):
            bank.feed(100)
            bank.await_events()
        assert set(foreign) <= set(bank.payee.prepared())
        for txflow in instances:
            txflow.wait_until(
                "a word on the stray branch", lambda txflow=txflow: "its decider is not at hand" in txflow.log
            )
        for gid in foreign:
            bank.payee.sql(f"""ROLLBACK PREPARED '{gid.replace("'", "''")}'""")
        bank.finish(*instances)
