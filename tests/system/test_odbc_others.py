"""A database behind ODBC that is not MariaDB can only commit by itself. Here it is PostgreSQL."""

import pytest
from stores import Store, numbered

from testbed.ports import LOOPBACK
from testbed.servers.mariadb import has_odbc_driver

DRIVER = "PostgreSQL Unicode"
pytestmark = pytest.mark.skipif(not has_odbc_driver(DRIVER), reason="PostgreSQL's ODBC driver is not installed")

FLOW_FILE = """
    resources:
      db: {{type: sqlite, path: shop.db}}
      other: {{type: odbc, connection: '${{OTHER}}', {resource}}}
    flows:
      main:
        input: {{receive: in, resource: db}}
        retry: {{attempts: 1}}
        {flow}
        steps:
          - sql: INSERT INTO copies VALUES (:body.n, :body.text)
            resource: other
          - sql: SELECT n + :body.n AS twice, text FROM copies WHERE n = :body.n
            resource: other
            into: vars.row
          - sql: INSERT INTO t (n) SELECT :vars.row.twice WHERE :vars.row.text = :body.text
            resource: db
    """
TEXT = "it's 😀 \\ ?"
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


@pytest.fixture
def store(world):
    world.env["OTHER"] = (
        f"DRIVER={{{DRIVER}}};SERVER={LOOPBACK};PORT={world.postgres.port};DATABASE={world.database};UID=postgres;"
        "CommLog=0"
    )
    world.sql("CREATE TABLE copies (n int CHECK (n <> 2), text text)")
    return Store(world, "sqlite")


def feed(store, *, resource="", flow=""):
    store.file = store.world.flow_file(FLOW_FILE.format(resource=resource, flow=flow))
    store.send("in", [{"n": n, "text": TEXT} for n in (1, 2, 3, -4)])


def assert_refused(world, file):
    check = world.command("check", file, "--connect")
    assert check.returncode == 1
    for said in check.stdout, world.drain(file, status=1):
        assert "commit: ordered" in said and "coordinated: false" in said
    assert (world.sql(TABLES), world.sql("SELECT * FROM copies")) == ([("copies",)], [])


@pytest.mark.parametrize("remedy", [{"resource": "coordinated: false"}, {"flow": "commit: ordered"}], ids=str)
def test_it_runs_sql_as_a_part_that_commits_by_itself(world, store, remedy):
    feed(store, **remedy)
    assert world.command("check", store.file, "--connect").returncode == 0
    world.drain(store.file)
    assert world.sql("SELECT * FROM copies ORDER BY n") == [(1, TEXT), (3, TEXT)]
    assert store.numbers() == [2, 6]
    assert [body["n"] for body in store.bodies("in-dlt")] == [2, -4]
    assert world.sql(TABLES) == [("copies",)]


def test_it_cannot_be_a_branch(world, store):
    feed(store)
    assert_refused(world, store.file)


@pytest.mark.parametrize("source", ["receive: @in", "timer: 1s"])
def test_it_cannot_keep_a_position(world, store, source):
    world.topic("in")
    world.produce("in", numbered(1))
    file = world.flow_file(f"""
        resources:
          other: {{type: odbc, connection: '${{OTHER}}'}}
          bus: {{type: kafka, brokers: '${{KAFKA}}'}}
        flows:
          @main:
            input: {{{source}}}
            steps:
              - sql: INSERT INTO copies VALUES (1, 'a')
        """)
    assert_refused(world, file)


def test_a_topic_feeds_it_in_order_through_a_lost_connection(world, store):
    world.topic("in")
    file = world.flow_file("""
        resources:
          other: {type: odbc, connection: '${OTHER}'}
          bus: {type: kafka, brokers: '${KAFKA}'}
        flows:
          @main:
            input: {receive: @in}
            commit: ordered
            retry: {attempts: 1}
            steps:
              - sql: INSERT INTO copies VALUES (:body.n, 'a')
        """)
    txflow = world.start(file)
    for n in 10, 11:
        world.produce("in", [{"n": n}])
        txflow.wait_until("the row", lambda n=n: world.sql("SELECT n FROM copies WHERE n = %s", n))
        world.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    assert world.read("in-dlt") == []
