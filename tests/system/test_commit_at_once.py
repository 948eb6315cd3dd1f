"""`transaction: commit`, its deadlock with its own flow, and `lock_timeout`."""

import time

import pytest

pytest_plugins = ["sites"]


def test_sql_send_file_and_do_survive_a_rollback_once_for_each_attempt(each_site):
    """App Connect's transaction modes Commit and No."""
    each_site.run(
        """
        retry: {attempts: 2, backoff: 1ms}
        steps:
          - sql: INSERT INTO marks VALUES (:body || ' alone')
            transaction: commit
          - send: early
            transaction: commit
          - file: early.txt
            transaction: commit
          - transaction: commit
            do:
              - sql: INSERT INTO marks VALUES (:body || ' group')
              - send: grouped
              - file: grouped.txt
          - sql: INSERT INTO marks VALUES (:body || ' flow')
            transaction: automatic
          - send: out
          - if: body == 2
            then: [throw: refused]
        """,
        1,
        2,
        3,
    )
    runs = [1, 2, 2, 3]
    assert each_site.marks() == sorted(
        ["1 flow", "3 flow", *(f"{n} {way}" for n in runs for way in ("alone", "group"))]
    )
    assert (each_site.bodies("early"), each_site.bodies("grouped"), each_site.bodies()) == (runs, runs, [1, 3])
    assert [(each_site.folder / name).read_text() for name in ("early.txt", "grouped.txt")] == ["1\n2\n2\n3\n"] * 2


def test_a_group_commits_whole_or_not_at_all_and_its_error_can_be_caught(each_site):
    each_site.run(
        """
        steps:
          - try:
              - transaction: commit
                do:
                  - send: out
                  - sql: INSERT INTO marks VALUES (:body)
                  - sql: INSERT INTO accounts VALUES (:body, 0)
            undo: false
            catch:
              - send: caught
                value: error.code
        """,
        3,
        1,
        4,
    )
    assert (each_site.marks(), each_site.bodies(), each_site.raws("caught")) == (["3", "4"], [3, 4], ["23505"])


def test_undo_leaves_what_has_committed_and_a_group_can_hold_a_try_a_result_and_a_stop(each_site):
    each_site.run(
        """
        steps:
          - try:
              - transaction: commit
                do:
                  - sql: INSERT INTO accounts VALUES (3, 30) RETURNING balance
                    into: vars.opened
                  - try:
                      - sql: INSERT INTO marks VALUES ('undone')
                      - sql: INSERT INTO accounts VALUES (3, 0)
                    undo: true
                    catch: []
              - throw: refused
            undo: true
            catch: []
          - transaction: commit
            do:
              - sql: INSERT INTO marks VALUES (:vars.opened.balance)
              - stop
          - send: out
        """,
        {},
    )
    assert (each_site.balances(), each_site.marks(), each_site.raws()) == ([100, 100, 30], ["30"], [])
    assert each_site.codes() == []


def test_a_catch_that_has_undone_the_work_can_commit_at_once_and_rethrow(each_site):
    flow = """
        steps:
          - try:
              - sql: UPDATE accounts SET balance = 0
              - throw: refused
            undo: true
            catch:
              - sql: INSERT INTO marks VALUES (:error.message)
                transaction: commit
              - rethrow
        """
    each_site.run(flow, {})
    assert (each_site.marks(), each_site.balances(), each_site.codes()) == (["refused"], [100, 100], ["thrown"])


def test_an_automatic_step_may_come_first_and_its_work_is_not_seen(postgres_site):
    """On one connection App Connect refuses this order with BIP4001."""
    postgres_site.run(
        """
        steps:
          - sql: UPDATE accounts SET balance = 0
          - sql: INSERT INTO marks SELECT sum(balance) FROM accounts
            transaction: commit
          - throw: refused
        """,
        {},
    )
    assert (postgres_site.marks(), postgres_site.balances()) == (["200"], [100, 100])


def test_it_may_write_to_a_second_database(each_site):
    audit = each_site.add_database("audit")
    each_site.run(
        """
        steps:
          - {sql: UPDATE accounts SET balance = 0, resource: db}
          - {sql: INSERT INTO marks VALUES ('seen'), resource: audit, transaction: commit}
          - throw: refused
        """,
        {},
    )
    assert (audit.marks(), each_site.balances()) == (["seen"], [100, 100])


SAME_ROW = """
    steps:
      - sql: UPDATE accounts SET balance = balance - 1 WHERE id = 1
      - sql: INSERT INTO marks VALUES ('between')
      - sql: UPDATE accounts SET balance = balance + 5 WHERE id = :body
        transaction: commit
    """


def test_a_wait_for_the_flows_own_lock_fails_within_two_seconds_and_names_both_steps(postgres_site):
    """App Connect hangs here until the database's lock timeout."""
    postgres_site.write(SAME_ROW)
    txflow = postgres_site.start().wait_ready()
    postgres_site.send(1, 2)
    sent = time.monotonic()
    txflow.wait_for_log("dead letter")
    assert time.monotonic() - sent < 2
    txflow.wait_until("the second message", lambda: not postgres_site.raws("in"))
    assert (postgres_site.codes(), postgres_site.balances()) == (["deadlock"], [99, 105])
    (cause,) = postgres_site.causes()
    assert "deadlock" in cause
    assert postgres_site.place_of("balance - 1") in cause and postgres_site.place_of("balance + 5") in cause


@pytest.mark.parametrize("undo", ["true", "false"])
@pytest.mark.parametrize("catcher", ["flow", "group"])
def test_the_deadlock_can_be_caught_and_the_flow_still_commits(each_site, undo, catcher):
    each_site.run(
        f"""
        steps:
          - if: body == 1
            then:
              - sql: UPDATE accounts SET balance = 1
          - transaction: {"commit" if catcher == "group" else "automatic"}
            do:
              - try:
                  - sql: UPDATE accounts SET balance = balance + 1
                    transaction: {"commit" if catcher == "flow" else "automatic"}
                undo: {undo}
                catch:
                  - set: {{vars.code: error.code}}
          - send: out
            value: vars.code or "none"
        """,
        1,
        2,
    )
    assert (each_site.raws(), each_site.balances()) == (["deadlock", "none"], [2, 2])


def test_check_warns_of_a_deadlock_on_postgres_and_refuses_it_on_sqlite(each_site):
    if each_site.is_sqlite:
        complaint, holder = each_site.refusal(SAME_ROW), "between"
    else:
        (complaint,), holder = each_site.check(SAME_ROW)["warnings"], "balance - 1"
    assert "deadlock" in complaint
    assert each_site.place_of(holder) in complaint and each_site.place_of("balance + 5") in complaint


def test_on_sqlite_a_deadlock_that_depends_on_the_message_is_a_warning_and_then_an_error(sqlite_site):
    flow = """
        steps:
          - if: body == 1
            then:
              - sql: UPDATE accounts SET balance = 0
          - send: out
            transaction: commit
        """
    (warning,) = sqlite_site.check(flow)["warnings"]
    sqlite_site.run(flow, 1, 2)
    (cause,) = sqlite_site.causes()
    for text in warning, cause:
        assert "deadlock" in text and sqlite_site.place_of("UPDATE") in text and sqlite_site.place_of("send:") in text
    assert (sqlite_site.bodies(), sqlite_site.balances()) == ([2], [100, 100])


@pytest.mark.parametrize(
    "flow",
    [
        "steps: [{sql: DELETE FROM marks, transaction: commit}, sql: DELETE FROM marks]",
        "steps: [{sql: DELETE FROM marks, transaction: commit}, {sql: DELETE FROM marks, transaction: commit}]",
        "steps: [sql: DELETE FROM marks]\nfailure: [{sql: DELETE FROM marks, transaction: commit}]",
        "failure: [sql: DELETE FROM marks]\nsteps: [{sql: DELETE FROM marks, transaction: commit}]",
        "catch: [sql: DELETE FROM marks]\nundo: false\nsteps: [{sql: DELETE FROM marks, transaction: commit}]",
    ],
)
def test_check_is_silent_where_no_lock_can_be_held_yet_and_states_at_least_once(sqlite_site, flow):
    report = sqlite_site.check(flow)
    assert (report["warnings"], report["guarantee"]) == ([], "at-least-once")
    assert len(report["weakened_by"]) == flow.count("transaction: commit")


@pytest.mark.parametrize("transaction", ["automatic", "commit"])
def test_a_wait_for_another_clients_lock_is_a_catchable_lock_timeout(postgres_site, transaction):
    postgres_site.settings["lock_timeout"] = "300ms"
    with postgres_site.connect() as rival, rival.transaction():
        rival.execute("SELECT FROM accounts WHERE id = 1 FOR UPDATE")
        postgres_site.run(
            f"""
            steps:
              - sql: INSERT INTO marks VALUES (:body)
              - try:
                  - sql: UPDATE accounts SET balance = 0 WHERE id = :body
                    transaction: {transaction}
                undo: false
                catch:
                  - send: out
                    value: error.code
            """,
            1,
            2,
        )
    assert (postgres_site.raws(), postgres_site.marks(), postgres_site.balances()) == (["55P03"], ["1", "2"], [100, 0])


def test_a_lock_timeout_on_a_second_sqlite_database_can_be_caught(sqlite_site):
    audit = sqlite_site.add_database("audit")
    audit.settings["lock_timeout"] = "100ms"
    flow = """
        steps:
          - try:
              - {sql: INSERT INTO marks VALUES (:body), resource: audit, transaction: commit}
            undo: false
            catch:
              - {send: out, value: error.code, resource: db}
        """
    sqlite_site.run(flow, 1)
    with audit.connect() as rival:
        rival.execute("BEGIN IMMEDIATE")
        sqlite_site.run(flow, 2)
    assert (sqlite_site.raws(), audit.marks()) == (["55P03"], ["1"])


def test_a_connection_of_its_own_that_died_while_idle_costs_no_attempt(postgres_site):
    postgres_site.write("""
        steps:
          - sql: INSERT INTO marks VALUES (pg_backend_pid())
            transaction: commit
          - send: out
        """)
    postgres_site.send(1)
    txflow = postgres_site.start().wait_ready()
    txflow.wait_until("the first message", postgres_site.raws)
    assert postgres_site.rows("SELECT pg_terminate_backend(name::int, 5000) FROM marks") == [(True,)]
    postgres_site.send(2)
    txflow.wait_until("the second message", lambda: not postgres_site.raws("in"))
    assert (postgres_site.bodies(), len(postgres_site.marks())) == ([1, 2], 2)
