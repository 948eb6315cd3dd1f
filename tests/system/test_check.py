"""`txflow check` states each flow's plan, and with --connect what the servers lack."""

import json
import re

from world import RESOURCES

from testbed.servers import Postgres

FLOWS = """\
flows:
  relay:
    input: {outbox: outbox}
    steps: [send: @events]
  forward:
    input: {receive: @events}
    steps: [send: @copies]
  billing:
    input: {receive: @orders}
    steps:
      - sql: INSERT INTO invoices (id) VALUES (nextval('numbers'))
      - if: body.paid
        then:
          - sql: UPDATE accounts SET paid = true WHERE id = :body.id
      - send: @invoices
    failure:
      - sql: INSERT INTO failures (cause) VALUES (:error.message)
"""
TABLES = """CREATE TABLE outbox (id serial, aggregateid text, payload text); CREATE SEQUENCE numbers;
            CREATE TABLE invoices (id int); CREATE TABLE accounts (id int, paid boolean);
            CREATE TABLE failures (cause text);"""
TOPICS = ["events", "copies", "orders", "invoices"]


def problems(world, file, env=None):
    """Those that the JSON report has for each flow. The server of the tests runs without fsync."""
    result = world.command("check", file, "--connect", "--json", env=env)
    flows = json.loads(result.stdout)["flows"]
    assert result.returncode == any(flow["problems"] for flow in flows)
    return {flow["name"]: "\n".join(each for each in flow["problems"] if "fsync" not in each) for flow in flows}


def state_of_servers(world):
    return (
        world.sql("SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1"),
        world.sql("SELECT slot_name FROM pg_replication_slots UNION ALL SELECT pubname FROM pg_publication"),
        sorted(topic for topic in world.kafka.admin.list_topics(timeout=30).topics if world.name in topic),
    )


def test_the_report_states_each_guarantee_and_decider(world):
    file = world.flow_file(FLOWS)
    text, report = world.command("check", file), world.command("check", file, "--json")
    assert (text.returncode, report.returncode) == (0, 0)
    assert re.findall(r"^(\w+): exactly-once$", text.stdout, re.MULTILINE) == ["relay", "forward", "billing"]
    flows = json.loads(report.stdout)["flows"]
    assert [(flow["name"], flow["guarantee"], flow["decider"], flow["commit_order"]) for flow in flows] == [
        ("relay", "exactly-once", "bus", ["bus"]),
        ("forward", "exactly-once", "bus", ["bus"]),
        ("billing", "exactly-once", "db", ["db", "bus"]),
    ]
    assert flows[0]["failure"] == "pause"
    assert "no order column" in flows[0]["notes"][0]
    assert world.named("events-dlt") in flows[1]["failure"]


def test_connect_names_each_missing_table_column_and_topic(world):
    world.sql("CREATE TABLE accounts (id int)")
    before = state_of_servers(world)
    found = problems(world, world.flow_file(FLOWS))
    named = {flow: set(re.findall(r'"([^"]+)"(?: of relation "\w+")? does not', text)) for flow, text in found.items()}
    assert named == {
        "relay": {"outbox", world.named("events")},
        "forward": {world.named("events"), world.named("copies")},
        "billing": {"invoices", "paid", "failures", world.named("orders"), world.named("invoices")},
    }
    assert state_of_servers(world) == before


def test_connect_counts_on_the_schema_and_create_topics_but_creates_nothing(world):
    resources = RESOURCES.replace("  bus:", f"    schema: {json.dumps(TABLES)}\n  bus:") + "    create_topics: true\n"
    before = state_of_servers(world)
    assert problems(world, world.flow_file(resources + FLOWS)) == {"relay": "", "forward": "", "billing": ""}
    assert state_of_servers(world) == before


def test_connect_names_each_missing_grant_and_runs_no_statement(world):
    world.sql(f"{TABLES} CREATE ROLE {world.name} LOGIN; GRANT INSERT ON failures TO {world.name}")
    for topic in TOPICS:
        world.topic(topic)
    file = world.flow_file(FLOWS)
    assert problems(world, file) == {"relay": "", "forward": "", "billing": ""}
    assert world.sql("SELECT is_called FROM numbers") == [(False,)]

    found = problems(world, file, {"DATABASE_URL": world.env["DATABASE_URL"].replace("postgres@", f"{world.name}@")})
    assert re.findall(r"permission denied for table (\w+)", found["billing"]) == ["invoices", "accounts"]
    assert "CREATE on schema public" in found["billing"]
    for need in ("REPLICATION", "SELECT", "publication"):
        assert need in found["relay"]


def test_connect_names_each_server_setting(world):
    with Postgres({"wal_level": "replica", "fsync": "off"}) as server:
        result = world.command("check", world.flow_file(FLOWS), "--connect", env={"DATABASE_URL": server.url()})
    assert result.returncode == 1
    assert "wal_level is replica" in result.stdout
    assert "fsync off" in result.stdout
