"""The `xa` resource, on a scripted switch that checks the protocol and on Berkeley DB."""

import re
import signal

import pytest
from bank import STEPS
from listeners import Status
from programs import BUILDS, threaded

from testbed.proxies import PostgresProxy, Verdict

pytest_plugins = ["programs"]

TABLES = "CREATE TABLE t (n int CHECK (n >= 0)); CREATE TABLE late (n int UNIQUE INITIALLY DEFERRED)"
DATABASE = '  db: {type: postgres, url: "${DATABASE_URL}"}\n'
ONE_PHASE = "40000000"
both_registrations = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def switch_library(name, sanitizer="address"):
    return BUILDS[sanitizer] / "tests" / f"lib{name}-switch.so"


class Run:
    def __init__(self, programs, scenario, script="", *, dynamic=False):
        world, library = programs.world, switch_library("scripted", programs.sanitizer)
        world.sql(f"DROP TABLE IF EXISTS t, late; {TABLES}")
        manager = f"{{type: xa, library: {library}, switch: scripted{'_dynamic' * dynamic}}}"
        file = world.flow_file(f"resources:\n  manager: {manager}\n{DATABASE}")
        env = {"SWITCH": library, "XA_SCRIPT": script} | ({"DYNAMIC": 1} if dynamic else {})
        self.log = programs.run("xa", scenario, file, env=env)
        calls = re.findall(r"^> xa (\w+) (\w+)", self.log, re.MULTILINE)
        self.calls = [
            call + " at once" * (flags == ONE_PHASE)
            for call, flags in calls
            if call not in ("open", "close", "recover")
        ]
        self.work = int(re.search(r"^> committed (\d+)", self.log, re.MULTILINE)[1])
        self.status = (found := re.search(r"^> result (\d)", self.log, re.MULTILINE)) and Status(int(found[1]))
        self.rows = world.sql("SELECT count(*) FROM t")[0][0]
        self.heuristics = world.sql("DELETE FROM txflow_heuristic RETURNING decision, outcome")
        self.outcome = (self.status, self.work, self.rows, self.heuristics)


@both_registrations
def test_each_case_takes_only_the_calls_that_it_needs(programs, dynamic):
    start = [] if dynamic else ["start"]
    for scenario, calls, outcome in [
        ("both", [*start, "end", "prepare", "commit"], (Status.OK, 1, 1)),
        ("manager", [*start, "end", "commit at once"], (Status.OK, 1, 0)),
        ("database", [] if dynamic else ["start", "end", "prepare"], (Status.OK, 0, 1)),
        ("refused", [*start, "end", "prepare", "rollback"], (Status.FAILED, 0, 0)),
    ]:
        run = Run(programs, scenario, dynamic=dynamic)
        assert (run.calls, run.outcome) == (calls, (*outcome, []))


@both_registrations
def test_an_inner_transaction_suspends_the_outer(programs, dynamic):
    assert Run(programs, "nesting", dynamic=dynamic).work == 1011


@threaded
def test_calls_pair_up_on_each_thread(programs):
    run = Run(programs, "threads")
    assert run.work == run.rows == 100


BEFORE_THE_DECISION = {
    Status.FAILED: [100, 103, 104, 105, 106],
    Status.RERUN: [102, 107],
    Status.OUTAGE: [101, 4, -3, -4, -7, -8, 77],
    Status.BLOCKED: [-2, -5, -6, -9],
}


@pytest.mark.long
@pytest.mark.parametrize("call", ["start", "end", "prepare"])
def test_each_result_before_the_decision_rolls_back(programs, call):
    for status, results in BEFORE_THE_DECISION.items():
        for result in results:
            assert Run(programs, "both", f"{call}={result}").outcome == (status, 0, 0, []), result


@pytest.mark.parametrize("script", ["commit=4", "commit=-7 recover=-7 commit=-6 recover=-3 commit=-5"])
def test_phase_two_is_retried(programs, script):
    assert Run(programs, "both", script).outcome == (Status.OK, 1, 1, [])


def test_each_heuristic_outcome_is_stored_and_then_forgotten(programs):
    outcomes = {5: "mixed", 6: "rolled back", 7: "committed", 8: "unknown"}
    for result, outcome in (outcomes | {100: "rolled back", -3: "rolled back"}).items():
        run = Run(programs, "both", f"commit={result}")
        assert run.outcome == (Status.OK, result == 7, 1, [("commit", outcome)])
        assert ("forget" in run.calls) == (result in outcomes) and "heuristic outcome" in run.log
    assert Run(programs, "refused", "rollback=7 forget=-3").outcome == (
        Status.FAILED,
        1,
        0,
        [("rollback", "committed")],
    )
    assert Run(programs, "refused", "rollback=-7 rollback=100").outcome == (Status.FAILED, 0, 0, [])


def test_each_result_of_a_commit_in_one_phase(programs):
    for result, status, heuristic in [
        (103, Status.FAILED, None),
        (-3, Status.OUTAGE, None),
        (-6, Status.BLOCKED, None),
        (-7, Status.UNKNOWN, None),
        (5, Status.UNKNOWN, "mixed"),
        (6, Status.FAILED, "rolled back"),
        (7, Status.OK, "committed"),
        (8, Status.UNKNOWN, "unknown"),
    ]:
        expected = (status, result == 7, 0, [("commit", heuristic)] if heuristic else [])
        assert Run(programs, "manager", f"commit={result}").outcome == expected


def berkeley_flow(world, library, switch):
    (world.folder / "home").mkdir(exist_ok=True)
    return world.flow_file(f"""\
resources:
  manager: {{type: xa, library: {library}, switch: {switch}, open: {world.folder / "home"}}}
{DATABASE}flows:
  @main:
    input: {{receive: numbers}}
    retry: {{attempts: 1}}
    steps: [call: count]
""")


def send(world, file, numbers):
    assert world.command("send", file, "db", "numbers", stdin="".join(f"{n}\n" for n in numbers)).returncode == 0


def assert_counted_once(programs, file, numbers):
    counts = re.findall(r"^> count (\S+) (\d+)", programs.run("xa", "berkeley", file), re.MULTILINE)
    assert sorted((int(n), int(count)) for n, count in counts) == [(n, 1) for n in numbers]
    assert programs.world.sql("SELECT n FROM t ORDER BY n") == [(n,) for n in numbers]


def kill_at(programs, file, step, nth=1):
    world = programs.world
    with PostgresProxy(world.postgres) as proxy:
        trigger = proxy.hook = STEPS[step].trigger(Verdict.CUT, lambda: world.processes[-1].kill(), nth)
        child = programs.start("xa", "berkeley", file, env={"DATABASE_URL": proxy.url(world.database)})
        trigger.wait()
    assert child.status == -signal.SIGKILL


def test_berkeley_db_commits_and_rolls_back_with_postgres(programs):
    programs.world.sql(TABLES)
    file = berkeley_flow(programs.world, "libdb-5.3.so", "db_xa_switch")
    send(programs.world, file, [*range(100), -1, *range(100, 200)])
    assert_counted_once(programs, file, range(200))
    assert programs.world.command("tail", file, "db", "numbers-dlt", "--drain").stdout == "-1\n"


def test_berkeley_db_recovers_from_a_kill_at_each_step(programs):
    programs.world.sql(TABLES)
    file = berkeley_flow(programs.world, switch_library("berkeley"), "berkeley_switch")
    sender = programs.world.flow_file(f"resources:\n{DATABASE}", "sender.yaml")
    for round_, step in enumerate(["decision inserted", "commit sent", "committed", "decision deleted"]):
        send(programs.world, sender, range(round_ * 10, round_ * 10 + 10))
        kill_at(programs, file, step)
        assert_counted_once(programs, file, range(round_ * 10 + 10))


def test_a_branch_that_berkeley_dbs_own_switch_cannot_end_keeps_its_decision(programs):
    world = programs.world
    world.sql(TABLES)
    file = berkeley_flow(world, "libdb-5.3.so", "db_xa_switch")
    send(world, file, [0])
    kill_at(programs, file, "committed")
    stuck = programs.start("xa", "berkeley", file)
    stuck.wait_until("the refusal", lambda: 'xa_commit on "manager" gave XAER_PROTO' in stuck.log)
    stuck.kill()
    assert re.search(r"commit +manager +prepared", world.command("in-doubt", "list", file).stdout)
    assert_counted_once(programs, berkeley_flow(world, switch_library("berkeley"), "berkeley_switch"), [0])


def test_what_cannot_work_is_named(world):
    flows = "flows: {main: {input: {timer: 1s}, steps: [call: count]}}\n"
    absent = world.flow_file(
        f"resources:\n  manager: {{type: xa, library: libdb-5.3.so, switch: nothing}}\n{DATABASE}{flows}"
    )
    assert "undefined symbol: nothing" in world.command("check", absent, "--connect").stdout
    alone = world.flow_file(
        "resources:\n  manager: {type: xa, library: x, switch: y}\n" + flows.replace("timer: 1s", "http: POST /")
    )
    assert "needs a database to keep the decision" in world.command("check", alone).stderr
