"""MariaDB decides for Kafka, through kills, freezes, lost replies and outages."""

import json
from functools import partial

import moments
import pytest
from kinds import Kind
from moments import Moment, maria_answered, maria_sent
from test_kills import kill_at_start, kill_at_work
from test_lost_replies import lose
from test_takeover import freeze_at, freeze_at_start, freeze_when_idle
from trial import Trial
from variants import variants

from testbed.proxies import Verdict
from testbed.proxies.mariadb import MariaDBProxy

appends_journal = maria_sent("INSERT INTO txflow_journal")
COMMIT_SENT = Moment(maria_sent("XA COMMIT"), following=appends_journal)
COMMIT_ANSWERED = Moment(maria_answered("XA COMMIT"), following=appends_journal)
HOLDING_LOCKS = {
    "insert sent": Moment(maria_sent("INSERT INTO effects")),
    "journal append sent": Moment(appends_journal),
    "COMMIT sent": COMMIT_SENT,
}
DECIDING = HOLDING_LOCKS | {
    "COMMIT answered": COMMIT_ANSWERED,
    "in a trim": Moment(maria_sent("DELETE j FROM txflow_journal")),
}
POLLING = {
    "round noted": Moment(maria_answered("SET first_row")),
    "cleanup answered": Moment(maria_answered("DELETE FROM `outbox`")),
    "cleanup committed": Moment(maria_answered("XA COMMIT"), following=maria_sent("SET cleaned")),
}
PUBLISHING = {"EndTxn sent": moments.END_TXN_SENT, "EndTxn answered": moments.END_TXN_ANSWERED}
STEPS = {Kind.PROCESS: DECIDING | PUBLISHING, Kind.RELAY: POLLING | PUBLISHING, Kind.SQL_RELAY: DECIDING | POLLING}
STARTING = {
    "tables half made": Moment(maria_answered("CREATE TABLE IF NOT EXISTS txflow_inbox")),
    "claim answered": Moment(maria_answered("INSERT INTO txflow_position")),
    "lease answered": Moment(maria_answered("INSERT INTO txflow_lease")),
}
LOSSES = {
    "COMMIT cut": (COMMIT_SENT, Verdict.CUT),
    "COMMIT swallowed": (COMMIT_SENT, Verdict.MUTE),
    "COMMIT's reply cut": (COMMIT_ANSWERED, Verdict.CUT),
    "COMMIT's reply swallowed": (COMMIT_ANSWERED, Verdict.MUTE),
}


class MariaTrial(Trial):
    """txflow's user has rights on its own database, and the `privileges` on the server."""

    database_type, address_key = "odbc", "connection"

    def __init__(self, server, rig, world, kind, privileges="PROCESS"):
        self.server, self.privileges = server, privileges
        super().__init__(rig, world, kind, input_keys="cleanup: delete" if kind.reads_outbox else "")

    def sql(self, statement, *parameters):
        return self.server.sql(self.world.name, statement, *parameters)

    def create_tables(self):
        name = self.server.create_database(self.world.name)
        self.sql(f"CREATE USER {name}")
        self.sql(f"GRANT ALL ON {name}.* TO {name}")
        self.sql(f"GRANT {self.privileges} ON *.* TO {name}")
        self.sql("CREATE TABLE outbox (id serial PRIMARY KEY, aggregateid text, payload text)")
        self.sql("CREATE TABLE effects (arrival serial, `key` text, n integer)")
        self.world.env["DATABASE_URL"] = self.server.connection(name, name)

    def proxy_database(self, hook):
        proxy = self.rig.cleanup.enter_context(MariaDBProxy(self.server, hook))
        return proxy, proxy.connection(self.world.name, self.world.name)

    def write_flow(self, **options):
        insert = ["sql: INSERT INTO effects (`key`, n) VALUES (:key, :body.n)"] if self.kind.writes_rows else []
        super().write_flow(**options, steps=[*insert, "send: @out"])

    def send(self, messages):
        if not self.kind.reads_outbox:
            return super().send(messages)
        with self.server.connect(self.world.name) as db, db.cursor() as cursor:
            rows = [(key, json.dumps({"n": n})) for key, n in messages]
            return cursor.executemany("INSERT INTO outbox (aggregateid, payload) VALUES (%s, %s)", rows)


@pytest.fixture
def rig(rig, mariadb):
    rig.new_trial = partial(MariaTrial, mariadb)
    yield rig
    mariadb.start()


def at_each(case, steps):
    return {name: partial(case, name, moment) for name, moment in steps.items()}


@variants("kind", STEPS, quick=[Kind.PROCESS])
def test_a_kill_at_each_step(rig, kind):
    rig.side_by_side(kind, at_each(kill_at_work, STEPS[kind]))


def kill_while_making_tables(trial):
    trial.feed(50)
    trial.kill_new_instance_at(STARTING["tables half made"])
    trial.drain()
    trial.audit()


@pytest.mark.long
def test_a_kill_at_each_step_of_a_start(rig):
    cases = {name: partial(kill_at_start, moment) for name, moment in STARTING.items()}
    rig.side_by_side(Kind.PROCESS, cases | {"tables half made": kill_while_making_tables})


@pytest.mark.long
@variants("privileges", ["PROCESS", "USAGE"], quick=["PROCESS"])
def test_a_frozen_instance_that_holds_locks_is_replaced(rig, privileges):
    rig.new_trial = partial(rig.new_trial, privileges=privileges)
    rig.side_by_side(Kind.PROCESS, at_each(freeze_at, HOLDING_LOCKS))


@pytest.mark.long
def test_an_instance_frozen_at_its_start_or_when_idle_is_replaced(rig):
    rig.side_by_side(Kind.PROCESS, at_each(freeze_at_start, STARTING) | {"when idle": freeze_when_idle})


@pytest.mark.long
@pytest.mark.parametrize("kind", [Kind.RELAY, Kind.SQL_RELAY])
def test_a_frozen_relay_is_replaced(rig, kind):
    rig.side_by_side(kind, at_each(freeze_at, STEPS[kind]))


@pytest.mark.long
def test_a_batch_begun_after_a_takeover_is_fenced(rig):
    freeze_at("before XA START", Moment(maria_sent("XA START")), rig.trial(Kind.PROCESS))


def test_a_commit_or_its_reply_is_lost(rig):
    rig.side_by_side(Kind.PROCESS, {name: partial(lose, name, *loss) for name, loss in LOSSES.items()})


@pytest.mark.long
@variants("fault", ["kill", "freeze"], quick=["kill"])
def test_mariadb_goes_down_and_comes_back(rig, mariadb, fault):
    running = [(trial, trial.start()) for trial in map(rig.trial, STEPS)]
    for trial, txflow in running:
        trial.warm_up(txflow)
    for trial, _ in running:
        trial.feed(3000)
    getattr(mariadb, fault)()
    running[0][0].feed(300)
    for _, txflow in running:
        txflow.wait_for_log(r'warn .*database "db"', 60)
    mariadb.start()
    for trial, txflow in running:
        trial.feed(300)
        trial.finish(txflow)
