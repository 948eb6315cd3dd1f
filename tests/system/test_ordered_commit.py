"""`commit: ordered`, and what `check` says of each way to commit."""

import contextlib
import http.client

import pytest

pytest_plugins = ["sites"]

THREE_DATABASES = """
    commit: ordered
    steps:
      - {sql: INSERT INTO marks VALUES (:body), resource: a}
      - {sql: INSERT INTO marks VALUES (:body), resource: b}
      - {sql: INSERT INTO marks VALUES (:body), resource: db}
    """
# Account 9 does not exist, which only the commit of "b" finds out.
FAILS_AT_COMMIT = """
    commit: ordered
    steps:
      - {sql: INSERT INTO marks VALUES (:body), resource: a}
      - {sql: INSERT INTO cards VALUES (:body), resource: b}
      - {sql: INSERT INTO marks VALUES (:body), resource: db}
    """


def add_databases(site):
    a, b = site.add_database("a"), site.add_database("b")
    b.script("CREATE TABLE cards (account integer REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)")
    return a, b


def test_two_databases_are_refused_unless_the_commit_is_ordered(sqlite_site):
    add_databases(sqlite_site)
    assert "commit: ordered" in sqlite_site.refusal(THREE_DATABASES.replace("ordered", "atomic"))
    assert sqlite_site.check(THREE_DATABASES)["guarantee"] == "best-effort"


@pytest.mark.parametrize(
    ("flow", "guarantee"),
    [
        ("steps: [send: out, file: out.txt, {try: [sql: SELECT 1], catch: [], undo: true}]", "exactly-once"),
        ("commit: ordered\nsteps: [send: out, sql: SELECT 1]", "exactly-once"),
        ("steps: [{send: out, transaction: commit}]", "at-least-once"),
        ("steps: [stop]\nfailure: [http: 'http://127.0.0.1/never-called']", "at-least-once"),
        ("commit: ordered\nsteps: [send: out, file: out.txt]", "best-effort"),
    ],
)
def test_check_states_the_guarantee(sqlite_site, flow, guarantee):
    assert sqlite_site.check(flow)["guarantee"] == guarantee


@pytest.mark.parametrize(
    ("listed", "ranks", "order"),
    [
        ("", {}, ["a", "b", "db"]),
        ("commit_order: [b]", {}, ["b", "a", "db"]),
        ("", {"a": 51, "db": 52}, ["b", "a", "db"]),
        ("commit_order: [a, b]", {"b": 1}, ["a", "b", "db"]),
    ],
)
def test_resources_commit_by_the_list_then_by_rank_then_by_first_use(postgres_site, listed, ranks, order):
    """As App Connect commits local resources by priority, and then by first use."""
    databases = dict(zip(("a", "b", "db"), (*add_databases(postgres_site), postgres_site), strict=True))
    for name, database in databases.items():
        database.settings.update({"commit_order": ranks[name]} if name in ranks else {})
        database.script("""
            CREATE TABLE commits (at timestamptz);
            CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
              AS 'BEGIN INSERT INTO commits VALUES (clock_timestamp()); RETURN NULL; END';
            CREATE CONSTRAINT TRIGGER stamp AFTER INSERT ON marks INITIALLY DEFERRED
              FOR EACH ROW EXECUTE FUNCTION stamp()
            """)
    flow = THREE_DATABASES + listed
    assert postgres_site.check(flow)["commit_order"] == order
    postgres_site.run(flow, 1)
    assert [database.marks() for database in databases.values()] == [["1"]] * 3
    assert sorted(databases, key=lambda name: databases[name].rows("SELECT at FROM commits")) == order


def test_the_inputs_database_may_commit_first(each_site):
    a, b = add_databases(each_site)
    each_site.run(THREE_DATABASES + "commit_order: [db]", 1, 2)
    assert (a.marks(), b.marks(), each_site.marks(), each_site.raws("in")) == (["1", "2"], ["1", "2"], ["1", "2"], [])


def test_a_queue_a_table_and_a_file_commit_in_order(each_site):
    each_site.run("commit: ordered\nsteps: [sql: INSERT INTO marks VALUES (:body), send: out, file: out.txt]", 1, 2)
    assert (each_site.marks(), each_site.bodies()) == (["1", "2"], [1, 2])
    assert (each_site.folder / "out.txt").read_text() == "1\n2\n"


def test_a_failure_midway_names_each_fate_and_the_message_comes_again(each_site):
    a, b = add_databases(each_site)
    each_site.run(FAILS_AT_COMMIT + "retry: {attempts: 2, backoff: 1ms}", 1, 9, 2)
    assert (a.marks(), each_site.marks()) == (["1", "2", "9", "9"], ["1", "2"])
    assert b.rows("SELECT * FROM cards ORDER BY 1") == [(1,), (2,)]
    assert each_site.codes() == ["partial-commit"]
    assert 'partial commit ("a" committed, "b" rolled back, "db" rolled back)' in each_site.causes()[0]


def test_a_failure_of_the_first_commit_is_no_partial_commit(each_site):
    a, _ = add_databases(each_site)
    each_site.run(FAILS_AT_COMMIT + "commit_order: [b]", 9)
    assert (a.marks(), each_site.marks(), each_site.codes()) == ([], [], ["23503"])


def test_a_lost_commit_is_reported_as_unknown(postgres_site):
    a, b = add_databases(postgres_site)
    b.script("""
        CREATE SEQUENCE commits;
        CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS
          'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()) WHERE nextval(''commits'') = 1; RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER hang_up AFTER INSERT ON marks INITIALLY DEFERRED
          FOR EACH ROW EXECUTE FUNCTION hang_up()
        """)
    log = postgres_site.run(THREE_DATABASES, 1)
    assert 'partial commit ("a" committed, "b" unknown, "db" rolled back)' in log
    assert (a.marks(), b.marks(), postgres_site.marks(), postgres_site.codes()) == (["1", "1"], ["1"], ["1"], [])


def test_a_failed_step_rolls_back_every_resource_and_undo_reaches_them_all(each_site):
    a, b = add_databases(each_site)
    each_site.run(
        """
        commit: ordered
        steps:
          - {sql: INSERT INTO marks VALUES (:body), resource: a}
          - try:
              - {sql: INSERT INTO marks VALUES ('undone'), resource: a}
              - {send: undone, resource: a}
              - {sql: INSERT INTO marks VALUES ('undone'), resource: b}
              - {sql: UPDATE accounts SET balance = -1, resource: b}
            undo: true
            catch:
              - {sql: INSERT INTO marks VALUES (:body), resource: b}
          - if: body == 2
            then: [throw: refused]
        """,
        1,
        2,
        3,
    )
    assert (a.marks(), b.marks(), a.raws("undone"), each_site.codes()) == (["1", "3"], ["1", "3"], [], ["thrown"])


def test_dedupe_makes_the_redelivery_after_a_partial_commit_visible(each_site):
    a, b = add_databases(each_site)
    each_site.run(
        """
        commit: ordered
        retry: {attempts: 2, backoff: 1ms}
        steps:
          - dedupe: meta.id
            resource: a
            on_repeat:
              - {sql: INSERT INTO cards VALUES (1), resource: b}
          - {sql: INSERT INTO marks VALUES ('once'), resource: a}
          - {sql: INSERT INTO cards VALUES (9), resource: b}
        """,
        {},
    )
    assert (a.marks(), b.rows("SELECT * FROM cards"), each_site.codes()) == (["once"], [(1,)], [])


def test_an_http_client_gets_a_fault_for_a_partial_commit(each_site):
    a, _ = add_databases(each_site)
    address = each_site.listen()
    each_site.write(FAILS_AT_COMMIT + "  - reply: 201\n    input: {http: POST /cards}")
    txflow = each_site.start().wait_ready()
    answers = []
    for account in "9", "1":
        with contextlib.closing(http.client.HTTPConnection(address, timeout=20)) as client:
            client.request("POST", "/cards", account)
            response = client.getresponse()
            answers.append((response.status, response.read().decode()))
    (status, fault), (next_status, _) = answers
    assert (status, next_status) == (500, 201)
    assert "partial" in fault and "cards" not in fault and "FOREIGN" not in fault.upper()
    assert (a.marks(), each_site.marks()) == (["1", "9"], ["1"])
    txflow.wait_for_log(r'partial commit \("a" committed, "b" rolled back, "db" rolled back\)')


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [("commit: ordered\ncommit_order: [bd]", '"bd"'), ("commit: ordered\ncommit_order: db", "list")],
)
def test_a_wrong_commit_order_is_refused(sqlite_site, keys, complaint):
    assert complaint in sqlite_site.refusal(f"steps: [send: out]\n{keys}")
