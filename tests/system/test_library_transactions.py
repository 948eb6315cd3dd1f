"""A C program's transactions on a database and Kafka. A row is one of Spring Kafka's behaviours."""

import json
import shutil
import subprocess

import pytest
from moments import COMMIT_ANSWERED, COMMIT_SENT, kafka_sent, sends_output
from programs import threaded
from scenes import on_each_database, on_postgres

from testbed.proxies import PostgresProxy, Trigger, Verdict
from testbed.waiting import wait_for

pytest_plugins = ["programs", "scenes"]

OUTCOMES = {
    "row 17: a send that the broker would refuse fails at once": ("send_refused", [1]),
    "row 18: a timeout ends a running statement": ("timeout_in_a_statement", [1, 2]),
    "row 18: a timeout is not the next transaction's": ("timeout_ends_with_its_transaction", [1, 2]),
    "row 19, row 20: required": ("required", [1, 2, 3]),
    "row 21: rollback-only": ("rollback_only", []),
    "row 22: requires-new": ("requires_new", [1, 2, 3]),
    "row 22: requires-new fails at the outer's own lock": ("inner_needs_the_outers_lock", [1]),
    "row 23: nested undoes rows and sends": ("nested", [1, 2, 3, 4]),
    "row 23: nested does not hide an earlier error": ("nested_does_not_hide_an_earlier_error", []),
    "row 26: an unchecked error cannot commit": ("unchecked_error", []),
    "row 28: a rollback": ("commit_and_roll_back", [1]),
    "row 28: a commit that the database refuses": ("commit_refused", [1]),
    "row 31: an inner Kafka scope does not commit early": ("inner_kafka_scope", []),
    "hooks": ("hooks", [1, 2, 3]),
    "reruns": ("reruns", [1]),
    "dedupe": ("dedupe", [1]),
    "results": ("query_results", [1, 2]),
    "borrowed": ("borrowed", [1, 2, 3, 4]),
    "borrowed in a savepoint": ("borrowed_in_a_savepoint", [1, 2]),
    "borrowed, and a statement fails": ("borrowers_statement_fails", [1]),
    "borrowed, and ended": ("borrower_ends_the_transaction", [1, 2, 3]),
    "misuse: handles": ("null_and_ended_handles", [1]),
    "misuse: options": ("bad_options", [1]),
    "misuse: calls": ("bad_calls", [1]),
    "misuse: scopes out of order": ("scopes_out_of_order", [1]),
    "misuse: a hook ends the outer": ("hook_ends_the_outer", [1]),
    "misuse: too many statements": ("too_many_statements", [1, 2]),
}


@on_each_database
@pytest.mark.parametrize(("scenario", "committed"), OUTCOMES.values(), ids=list(OUTCOMES))
def test_what_commits(scene, scenario, committed):
    scene.run(scenario)
    scene.assert_committed(committed)


@on_each_database
def test_row_14_a_local_kafka_transaction_survives_the_outers_rollback(scene):
    scene.run("local_inside")
    assert (scene.store.numbers(), scene.sent()) == ([], [1])


@on_each_database
@pytest.mark.parametrize("scenario", ["mandatory_and_never", "supports_and_not_supported"], ids=["row 24", "row 25"])
def test_scopes_without_a_transaction(scene, scenario):
    scene.run(scenario, rules="bare_sends: true")
    assert scene.store.numbers() == sorted(scene.sent()) == [1, 2, 3]


@on_each_database
def test_row_18_a_timeout_ends_a_wait_for_a_lock(scene):
    scene.start("timeout_at_a_lock")
    with scene.store.connect() as rival:
        with scene.paused_at("start"):
            rival.execute("BEGIN")
            rival.execute("INSERT INTO accounts VALUES (1)")
        with scene.paused_at("end"):
            rival.execute("ROLLBACK")
    scene.finish()
    scene.assert_committed([1, 2])


@on_postgres
def test_row_18_a_timeout_frees_the_locks_of_an_idle_transaction(scene):
    scene.start("timeout_while_idle")
    with scene.paused_at("lock"):
        scene.store.sql("SET lock_timeout = '10s'; INSERT INTO accounts VALUES (1)")
    scene.finish()
    scene.assert_committed([1, 2])


@on_each_database
def test_row_27_nothing_shows_before_the_commit_and_all_after_a_flush(scene):
    scene.start("hold_before_commit")
    with scene.paused_at("open"):
        scene.assert_committed([])
    with scene.paused_at("flushed"):
        scene.assert_committed([1])
    scene.finish()


@on_postgres
@pytest.mark.parametrize(("moment", "committed"), [(COMMIT_SENT, [1]), (COMMIT_ANSWERED, [1, 2])], ids=["lost", "made"])
def test_row_28_a_commit_in_doubt_is_unknown_and_still_atomic(scene, moment, committed):
    with PostgresProxy(scene.world.postgres) as proxy:
        scene.env["DATABASE_URL"] = proxy.url(scene.world.database)
        scene.start("database_in_doubt")
        with scene.paused_at("start"):
            proxy.hook = moment.trigger(Verdict.CUT)
        with scene.paused_at("doubt"):
            wait_for("the output, with no further traffic", lambda: scene.sent() == committed, 20)
        scene.finish()
    scene.assert_committed([*committed, 3])


@on_postgres
def test_a_connection_that_was_lost_in_the_pool_is_replaced(scene):
    scene.start("connection_lost_while_idle")
    with scene.paused_at("idle"):
        scene.store.sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    scene.finish()
    scene.assert_committed([1, 2])


@on_each_database
@pytest.mark.parametrize("killed", [False, True], ids=["outage", "kill and a restart with no traffic"])
def test_row_29_output_that_kafka_did_not_take_is_published_later(scene, killed):
    scene.watch_kafka()
    scene.start("commit_without_kafka")
    with scene.paused_at("start"):
        scene.fault = lambda frame: Verdict.CUT if kafka_sent("Produce")(frame) else None
    with scene.paused_at("committed"):
        assert scene.store.numbers() == [1, 2] and len(scene.world.read("out", await_open=False)) == 1
        if killed:
            scene.child.kill()
        scene.fault = lambda _: None
    if killed:
        scene.start("do_nothing")
        with scene.paused_at("start"):
            wait_for("the output", lambda: len(scene.sent()) > 1)
    scene.finish()
    scene.assert_committed([1, 2])


@on_each_database
def test_row_29_database_first_reports_a_partial_commit(scene):
    scene.start("database_first")
    with scene.paused_at("open"):
        scene.world.kafka.configure(scene.env["OUT"], {"cleanup.policy": "compact"})  # which refuses a null key
    scene.finish()
    assert (scene.store.numbers(), scene.sent()) == ([1, 2], [1])


@on_each_database
def test_row_30_what_a_hook_does_after_the_commit_cannot_spoil_it(scene):
    scene.run("hook_fails_after_commit", rules="max_open: 1")
    scene.assert_committed([1, 2, 3])


@on_each_database
def test_row_31_kafka_first_reports_a_partial_commit(scene):
    scene.run("kafka_first")
    assert (scene.store.numbers(), scene.sent()) == ([1, 3], [1, 2, 3])


def flow(steps):
    return f"flows:\n  @flow:\n    input: {{receive: @in, resource: bus}}\n    steps: {steps}\n"


@pytest.mark.long
@on_postgres
def test_row_32_a_listeners_rows_are_not_repeated_when_kafka_fails(scene):
    scene.world.topic("in")
    scene.world.produce("in", range(100))
    scene.watch_kafka()
    scene.fault = Trigger(sends_output, Verdict.CUT, action=lambda: scene.child.kill())
    scene.start("listen_and_store", flows=flow("[call: store]"))
    scene.fault.wait()
    assert scene.store.numbers() and scene.world.read("out", await_open=False) == []
    scene.run("listen_and_store", flows=flow("[call: store]"))
    scene.assert_committed(list(range(100)))


@threaded
@pytest.mark.parametrize("scene", ["postgres", "sqlite", None], indirect=True)
def test_sixteen_threads(scene, sanitizer):
    scene.run("sixteen_threads", rules="max_open: 12, max_wait: 60s")
    sent, wanted = scene.sent(), [n for n in range(400) if n % 5]
    assert sorted(sent, key=lambda n: n // 25) == wanted  # each thread's in its order
    assert not scene.kind or sorted(scene.store.numbers()) == wanted


@on_each_database
def test_an_outbox_event_on_the_callers_connection(scene):
    uuid, payload = ("uuid", "jsonb") if scene.kind == "postgres" else ("text", "text")
    scene.store.sql(
        f"CREATE TABLE outbox (id {uuid}, aggregatetype text, aggregateid text, type text, payload {payload})"
    )
    scene.run("own_outbox")
    events = "SELECT length(CAST(id AS text)), aggregatetype, aggregateid, type, CAST(payload AS text) FROM outbox"
    assert scene.store.sql(events) == [(36, "order", "o'1", "order", "1")]
    assert scene.store.numbers() == [1]


@on_each_database
def test_a_locale_with_a_decimal_comma(scene, tmp_path):
    command = ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"]
    if not shutil.which("localedef") or subprocess.run(command, check=False).returncode:
        pytest.skip("localedef cannot make a German locale")
    scene.env |= {"LOCPATH": tmp_path, "LOCALE": "de_DE"}
    scene.world.topic("in")
    scene.world.produce("in", [{"price": 2.5}])
    scene.run("decimal_comma", flows=flow("[set: {body.price: body.price * 0.5}, send: @out]"))
    assert [json.loads(record.value()) for record in scene.world.read("out")] == [{"price": 1.25}]
