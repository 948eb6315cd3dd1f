"""`try`, `catch`, `undo`, `rethrow`, a flow's `catch`, and `failure` steps."""

import pytest

pytest_plugins = ["sites"]

ERROR_CODES = ["thrown", "23505", "missing-field", "expression", "rows"]


@pytest.mark.parametrize("undo", ["true", "false"])
@pytest.mark.parametrize("work_before", [True, False])
def test_undo_decides_whether_rows_sends_and_lines_from_before_the_error_stay(each_site, undo, work_before):
    """App Connect's TryCatch keeps them: it has no savepoint."""
    each_site.run(
        f"""
        steps:
          - if: {str(work_before).lower()}
            then:
              - sql: INSERT INTO marks VALUES ('before')
              - send: before
          - try:
              - sql: INSERT INTO marks VALUES ('tried')
              - send: tried
              - file: tried.txt
              - switch: body.kind
                cases:
                  thrown:
                    - throw: refused
                  "23505":
                    - sql: INSERT INTO accounts VALUES (1, 0)
                  missing-field:
                    - sql: INSERT INTO marks VALUES (:body.absent)
                  expression:
                    - lua: vars.x = 1 + body.absent
                  rows:
                    - sql: DELETE FROM accounts WHERE id = 9
                      expect_rows: 1
              - sql: INSERT INTO marks VALUES ('unreached')
            undo: {undo}
            catch:
              - sql: INSERT INTO marks VALUES ('caught')
              - send: out
                value: error.code
          - sql: INSERT INTO marks VALUES ('after')
        """,
        *({"kind": kind} for kind in ERROR_CODES),
    )
    count, kept = len(ERROR_CODES), len(ERROR_CODES) * (undo == "false")
    assert each_site.raws() == ERROR_CODES
    assert (
        each_site.marks()
        == ["after"] * count + ["before"] * count * work_before + ["caught"] * count + ["tried"] * kept
    )
    assert (len(each_site.queue("before")), len(each_site.queue("tried"))) == (count * work_before, kept)
    lines = each_site.folder / "tried.txt"
    assert (len(lines.read_text().splitlines()) if lines.exists() else 0) == kept


@pytest.mark.parametrize("outer", ["true", "false"])
@pytest.mark.parametrize("inner", ["true", "false"])
def test_nested_tries_each_undo_their_own_work_after_sql_errors(each_site, outer, inner):
    each_site.run(
        f"""
        steps:
          - if: body == 1
            then:
              - sql: INSERT INTO marks VALUES ('1 first')
          - try:
              - sql: INSERT INTO marks VALUES (:body || ' outer')
              - try:
                  - sql: INSERT INTO marks VALUES (:body || ' inner')
                  - sql: INSERT INTO accounts VALUES (1, 0)
                undo: {inner}
                catch:
                  - sql: INSERT INTO marks VALUES (:body || ' inner ' || :error.code)
              - try:
                  - sql: INSERT INTO marks VALUES (:body || ' sound')
                undo: {inner}
                catch: []
              - sql: UPDATE accounts SET balance = -1
            undo: {outer}
            catch:
              - sql: INSERT INTO marks VALUES (:body || ' outer ' || :error.code)
        """,
        1,
        2,
    )
    kept = ["outer 23514"]
    if outer == "false":
        kept += ["outer", "inner 23505", "sound", *["inner"] * (inner == "false")]
    assert each_site.marks() == sorted(["1 first", *(f"{n} {name}" for n in (1, 2) for name in kept)])


def test_a_catch_sees_the_message_as_it_entered_and_vars_as_they_were_left(sqlite_site):
    """As in App Connect, where the message is restored and the Environment is not."""
    sqlite_site.run(
        """
        steps:
          - set: {body.entered: true, key: '"entered"', headers.h: '"entered"', vars.old: 1}
          - try:
              - set: {body.entered: false, key: '"tried"', headers.h: '"tried"', headers.new: 1, vars.old: 2}
              - lua: body.lua = 1; vars.new = {3}
              - throw: order {{ body.id }} is refused
            undo: true
            catch:
              - send: out
              - send: facts
                value: '{vars = vars, error = error}'
              - set: {body.caught: true}
          - send: out
        """,
        '{"id": 7}',
    )
    caught, after = sqlite_site.queue("out")
    assert (caught.raw, caught.key, caught.headers) == ('{"id": 7,"entered":true}', "entered", {"h": "entered"})
    assert after.raw == '{"id": 7,"entered":true,"caught":true}'
    (facts,) = sqlite_site.bodies("facts")
    assert sqlite_site.place_of("throw:") in facts["error"].pop("step")
    assert facts == {"vars": {"old": 2, "new": [3]}, "error": {"message": "order 7 is refused", "code": "thrown"}}


@pytest.mark.parametrize(("undo", "passed"), [("true", [2]), ("false", [])])
@pytest.mark.parametrize("first_step", ["log: nothing yet", "sql: SELECT 1"])
def test_undo_takes_back_a_dedupe_claim(each_site, undo, passed, first_step):
    each_site.run(
        f"""
        steps:
          - {first_step}
          - try:
              - dedupe: '"same"'
              - if: body == 1
                then: [throw: refused]
              - send: out
            undo: {undo}
            catch: [send: caught]
        """,
        1,
        2,
        3,
    )
    assert (each_site.bodies("caught"), each_site.bodies()) == ([1], passed)


@pytest.mark.parametrize("undo", ["true", "false"])
def test_neighbours_in_a_batch_are_unharmed_and_uncharged(each_site, undo):
    """With App Connect's commit count, one failure rolls back the messages that share its commit."""
    log = each_site.run(
        f"""
        steps:
          - try:
              - sql: INSERT INTO marks VALUES (:body.n)
              - sql: INSERT INTO accounts VALUES (:body.n, :body.balance)
            undo: {undo}
            catch:
              - log: caught {{{{ body.n }}}}.
              - if: body.n == 200
                then: [rethrow]
          - send: out
            value: array(body.n, meta.attempt)
        """,
        *({"n": n, "balance": -1 if n % 50 == 0 else 0} for n in range(3, 300)),
    )
    committed = [n for n in range(3, 300) if n != 200]
    assert each_site.bodies() == [[n, 1] for n in committed]
    assert each_site.marks() == sorted(str(n) for n in committed if n % 50 or undo == "false")
    assert len(each_site.balances()) == 2 + 297 - 5
    assert each_site.codes() == ["23514"]
    assert [log.count(f"caught {n}.") for n in range(50, 300, 50)] == [1] * 5


def test_each_element_can_fail_alone(each_site):
    each_site.run(
        """
        steps:
          - each: body
            do:
              - try:
                  - send: out
                  - sql: INSERT INTO accounts VALUES (:body, 0)
                undo: true
                catch: [send: caught]
        """,
        [1, 3, 3, 4, 2, 5],
    )
    assert (each_site.bodies(), each_site.bodies("caught")) == ([3, 4, 5], [1, 3, 2])
    assert each_site.balances() == [100, 100, 0, 0, 0]


def test_an_error_unwinds_to_the_nearest_try_and_rethrow_passes_the_same_one_on(each_site):
    """As in App Connect, where an exception goes to the nearest TryCatch upstream."""
    each_site.run(
        """
        steps:
          - try:
              - try:
                  - sql: INSERT INTO accounts VALUES (1, 0)
                undo: false
                catch:
                  - send: out
                    value: error
                  - try: [throw: another]
                    undo: true
                    catch: []
                  - rethrow
            undo: false
            catch:
              - send: out
                value: error
        """,
        {},
    )
    inner, outer = each_site.bodies()
    assert inner == outer
    assert outer["code"] == "23505" and each_site.place_of("INSERT") in outer["step"]


def test_a_try_covers_no_later_step_and_kept_work_shares_the_flows_fate(each_site):
    """As a node's Failure terminal in App Connect covers nothing downstream."""
    each_site.run(
        """
        steps:
          - try:
              - sql: INSERT INTO marks VALUES ('tried')
              - if: body == 1
                then: [throw: early]
            undo: false
            catch: [send: out]
          - throw: late
        """,
        1,
        2,
    )
    assert (each_site.marks(), each_site.raws(), each_site.causes()) == ([], [], ["late", "late"])


def test_an_empty_catch_goes_on_and_stop_ends_the_message(sqlite_site):
    sqlite_site.run(
        """
        steps:
          - try:
              - sql: INSERT INTO marks VALUES (:body)
              - if: body == 1
                then: [stop]
              - throw: ignored
            undo: true
            catch: []
          - try:
              - if: body == 2
                then: [throw: ends]
            undo: true
            catch: [send: caught, stop]
          - send: out
        """,
        1,
        2,
        3,
    )
    assert (sqlite_site.marks(), sqlite_site.bodies("caught"), sqlite_site.bodies()) == (["1"], [2], [3])


@pytest.mark.parametrize(
    ("flow", "complaint"),
    [
        ("steps: [{try: [stop], undo: true}]", "there is no catch"),
        ("steps: [{try: [stop], catch: []}]", 'needs the key "undo"'),
        ("steps: [stop]\ncatch: []", 'needs the key "undo"'),
        ("steps: [stop]\nundo: true", "there is no catch"),
        ("steps: [rethrow]", "there is no error here"),
        ("steps: [{try: [rethrow], catch: [], undo: true}]", "there is no error here"),
        ("steps: [{try: [stop], catch: [], undo: true}, rethrow]", "there is no error here"),
    ],
)
def test_a_try_that_could_lose_an_error_unnoticed_is_refused(sqlite_site, flow, complaint):
    """App Connect's TryCatch discards the message if Catch is not wired."""
    assert complaint in sqlite_site.refusal(flow)


def test_a_missing_table_is_waited_for_and_never_caught(each_site):
    txflow = each_site.begin(
        """
        steps:
          - try:
              - sql: INSERT INTO late VALUES (:meta.attempt)
            undo: false
            catch: [send: caught]
        catch: [send: caught]
        undo: true
        """,
        {},
    )
    txflow.wait_for_log("waiting at")
    each_site.script("CREATE TABLE late (attempt integer)")
    each_site.finish(txflow)
    assert (each_site.rows("SELECT * FROM late"), each_site.raws("caught"), each_site.codes()) == ([(1,)], [], [])


@pytest.mark.parametrize("undo", ["true", "false"])
def test_a_lost_connection_is_never_caught(postgres_site, undo):
    postgres_site.script("CREATE SEQUENCE runs")
    postgres_site.run(
        f"""
        steps:
          - file: runs.txt
            transaction: commit
          - try:
              - sql: INSERT INTO marks VALUES ('tried')
              - sql: SELECT CASE WHEN nextval('runs') = 1 THEN pg_terminate_backend(pg_backend_pid()) END
            undo: {undo}
            catch: [send: caught]
        """,
        {},
    )
    assert (postgres_site.folder / "runs.txt").read_text() == "{}\n{}\n"
    assert (postgres_site.marks(), postgres_site.raws("caught"), postgres_site.codes()) == (["tried"], [], [])


@pytest.mark.parametrize("undo", ["true", "false"])
def test_a_flows_catch_commits_if_it_ends_normally_and_rolls_all_back_if_it_fails(each_site, undo):
    """With `undo: false` this is the Catch terminal of App Connect's input nodes."""
    each_site.run(
        f"""
        steps:
          - sql: INSERT INTO marks VALUES (:body || ' work')
          - set: {{body: 0}}
          - sql: INSERT INTO accounts VALUES (1, 0)
        undo: {undo}
        catch:
          - sql: INSERT INTO marks VALUES (:body || ' caught')
          - send: out
          - if: body == 2
            then: [throw: the catch fails too]
        """,
        1,
        2,
    )
    assert each_site.marks() == ["1 caught", *["1 work"] * (undo == "false")]
    assert (each_site.bodies(), each_site.bodies("in-dlt")) == ([1], [2])
    assert each_site.causes() == ["the catch fails too"]


def test_malformed_json_can_be_caught_and_otherwise_goes_to_failure_at_once(sqlite_site):
    """As a message that fails validation goes to the Failure terminal of App Connect's input node."""
    sqlite_site.run(
        """
        retry: {attempts: 5, backoff: 1h}
        steps:
          - try: [log: "{{ body.id }}"]
            undo: true
            catch:
              - if: raw == "{second"
                then: [rethrow]
              - send: caught
        failure:
          - send: failed
        """,
        "{first",
        "{second",
    )
    assert (sqlite_site.raws("caught"), sqlite_site.raws("failed")) == (["{first"], ["{second"])


def test_an_uncaught_error_rolls_back_and_the_message_comes_again(each_site):
    """As in App Connect: one transaction for each input, and the threshold counts all attempts."""
    each_site.run(
        """
        retry: {attempts: 3, backoff: 1ms}
        steps:
          - sql: INSERT INTO marks VALUES (:body || ' on attempt ' || :meta.attempt)
          - send: out
          - if: meta.attempt < body
            then: [throw: not yet]
        """,
        1,
        4,
        3,
    )
    assert each_site.marks() == ["1 on attempt 1", "3 on attempt 3"]
    assert (each_site.bodies(), each_site.bodies("in-dlt"), each_site.raws("in")) == ([1, 3], [4], [])


def test_failure_steps_see_the_real_error_in_a_fresh_transaction_and_run_once(each_site):
    """App Connect's Failure path lacks the exception, and runs as many times again before the backout queue."""
    log = each_site.run(
        """
        retry: {attempts: 3, backoff: 1ms}
        steps:
          - sql: INSERT INTO marks VALUES ('work')
          - set: {body.changed: true, vars.old: 1}
          - sql: UPDATE accounts SET balance = -1
        failure:
          - log: failure of {{ body.n }}.
          - send: out
            value: '{body = body, code = error.code, step = error.step, old = vars.old}'
          - try:
              - sql: INSERT INTO accounts VALUES (1, 0)
            undo: false
            catch: []
          - sql: INSERT INTO marks VALUES (:body.n || ' ' || :error.code)
          - if: body.n == 2
            then: [throw: the failure steps fail too]
          - if: body.n == 3
            then: [rethrow]
        """,
        *({"n": n} for n in (1, 2, 3)),
    )
    (seen,) = each_site.bodies()
    assert each_site.place_of("UPDATE") in seen.pop("step")
    assert seen == {"body": {"n": 1}, "code": "23514"}
    assert each_site.marks() == ["1 23514"]
    assert (each_site.bodies("in-dlt"), each_site.codes()) == ([{"n": 2}, {"n": 3}], ["23514"] * 2)
    assert [log.count(f"failure of {n}.") for n in (1, 2, 3)] == [1, 1, 1]
    assert "the failure steps fail too" in log


def test_the_count_of_attempts_survives_a_kill(each_site):
    """As MQ's backout count survives a restart."""
    txflow = each_site.begin(
        """
        retry: {attempts: 2, backoff: 1h}
        steps:
          - throw: attempt {{ meta.attempt }}
        """,
        {},
    )
    txflow.wait_for_log("attempt 1 of 2 failed")
    txflow.kill()
    each_site.drain()
    assert each_site.causes() == ["attempt 2"]


@pytest.mark.parametrize("undo", ["true", "false"])
def test_an_error_that_makes_sqlite_end_the_whole_transaction_fails_the_message(sqlite_site, undo):
    """The work from before the `try` is gone, so no catch may commit the rest."""
    sqlite_site.run(
        f"""
        steps:
          - sql: INSERT INTO marks VALUES (:body)
          - try:
              - sql: INSERT OR ROLLBACK INTO accounts VALUES (:body, 0)
            undo: {undo}
            catch: []
          - send: out
        """,
        3,
        1,
        4,
    )
    assert (sqlite_site.marks(), sqlite_site.bodies(), sqlite_site.codes()) == (["3", "4"], [3, 4], ["23505"])
