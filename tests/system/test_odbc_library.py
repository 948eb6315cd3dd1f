"""A C program's transactions on MariaDB and Kafka."""

import pytest
from scenes import Scene
from test_library_transactions import OUTCOMES
from test_odbc_faults import COMMIT_ANSWERED
from variants import variants

from testbed.proxies import Verdict
from testbed.proxies.mariadb import MariaDBProxy

pytest_plugins = ["marias", "programs"]

COMMITTED = dict(OUTCOMES.values())
QUICK = ["requires_new", "inner_needs_the_outers_lock", "nested"]
SLOW = ["required", "rollback_only", "unchecked_error", "dedupe", "timeout_ends_with_its_transaction"]


class MariaScene(Scene):
    def __init__(self, programs, maria):
        self.programs, self.world, self.kind, self.store = programs, programs.world, "odbc", maria
        self.env = {"OUT": self.world.topic("out")}
        maria.sql("CREATE TABLE accounts (id int PRIMARY KEY)")

    def start(self, scenario):
        file = self.store.flow_file("transactions: {id: @program}", kafka=True)
        self.child = self.programs.start("transactions", scenario, file, env=self.env)


@pytest.fixture
def scene(programs, maria):
    return MariaScene(programs, maria)


@variants("scenario", QUICK + SLOW, quick=QUICK)
def test_what_commits(scene, scenario):
    scene.run(scenario)
    scene.assert_committed(COMMITTED[scenario])


def test_a_timeout_ends_a_wait_for_a_lock(scene):
    scene.start("timeout_at_a_lock")
    with scene.store.connect() as rival, rival.cursor() as cursor:
        with scene.paused_at("start"):
            cursor.execute("BEGIN")
            cursor.execute("INSERT INTO accounts VALUES (1)")
        with scene.paused_at("end"):
            cursor.execute("ROLLBACK")
    scene.finish()
    scene.assert_committed([1, 2])


def test_a_timeout_frees_the_locks_of_an_idle_transaction(scene):
    scene.start("timeout_while_idle")
    with scene.paused_at("lock"):
        scene.store.sql("INSERT INTO accounts VALUES (1)")
    scene.finish()
    scene.assert_committed([1, 2])


def test_a_lost_reply_to_a_commit_is_an_unknown_outcome(scene):
    with MariaDBProxy(scene.store.server) as proxy:
        scene.env["MARIADB"] = proxy.connection(scene.store.database)
        scene.start("database_in_doubt")
        with scene.paused_at("start"):
            proxy.hook = COMMIT_ANSWERED.trigger(Verdict.CUT)
        with scene.paused_at("doubt"):
            assert scene.store.numbers() == [1, 2]
        scene.finish()
    scene.assert_committed([1, 2, 3])


@pytest.mark.long
def test_sixteen_threads_share_commits(scene):
    scene.run("sixteen_threads")
    assert sorted(scene.store.numbers()) == sorted(scene.sent()) == [n for n in range(400) if n % 5]
