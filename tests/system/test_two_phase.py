"""Flows that write to several databases."""

import json
import sqlite3

import pytest
from bank import Bank, PostgresBooks

from testbed.proxies import PostgresProxy
from testbed.servers import Postgres

TABLE = "CREATE TABLE t (n int PRIMARY KEY CHECK (n >= 0))"


class Pair:
    """The databases `a` and `b`, each with a table `t`. `commands` has the SQL that was sent to `b`."""

    def __init__(self, world, proxy):
        self.world, self.commands = world, []
        self.b = PostgresBooks(world.postgres, f"{world.name}_b")
        proxy.hook = lambda frame: self.commands.append(frame.sql) if frame.kind in ("Query", "Execute") else None
        world.env["B"] = proxy.url(self.b.database)
        world.sql(TABLE)
        self.b.sql(TABLE)
        world.topic("in")
        world.topic("out")

    def flow(self, *steps, keys="", b="", source="{receive: @in}", a='type: postgres, url: "${DATABASE_URL}"'):
        return self.world.flow_file(
            f"""\
resources:
  a: {{{a}}}
  b: {{type: postgres, url: "${{B}}", {b}}}
  bus: {{type: kafka, brokers: "${{KAFKA}}"}}
flows:
  @main:
    input: {source}
    retry: {{attempts: 1}}
    {keys}
    steps:
"""
            + "".join(f"      - {step}\n" for step in steps)
        )

    def drain(self, file, bodies):
        self.world.produce("in", bodies)
        return self.world.drain(file)

    def rows(self):
        assert not self.b.prepared()
        return tuple([n for (n,) in side.sql("SELECT n FROM t ORDER BY n")] for side in (self.world, self.b))

    def prepares(self):
        return sum("PREPARE TRANSACTION" in command for command in self.commands)


def insert(resource, field="n"):
    return f'{{resource: {resource}, sql: "INSERT INTO t VALUES (:body.{field})"}}'


def numbers(count, **special):
    return [{"n": n, "m": special.get(f"m{n}", n)} for n in range(count)]


@pytest.fixture
def pair(world):
    with PostgresProxy(world.postgres) as proxy:
        yield Pair(world, proxy)


def test_batches_share_a_prepare_and_a_failure_in_the_branch_harms_no_neighbour(pair):
    pair.drain(pair.flow(insert("a"), insert("b", "m"), "send: @out"), numbers(300, m70=-1, m150=3))
    good = [n for n in range(300) if n not in (70, 150)]
    assert pair.rows() == (good, good)
    assert [body["n"] for body in pair.world.bodies("out")] == good
    assert [body["n"] for body in pair.world.bodies("in-dlt")] == [70, 150]
    assert 0 < pair.prepares() < 250


@pytest.mark.parametrize("side", ["a", "b"])
def test_a_constraint_that_fails_only_at_the_end_rolls_back_both(pair, side):
    (pair.world if side == "a" else pair.b).sql(
        "ALTER TABLE t ADD late int GENERATED ALWAYS AS (n % 5) STORED UNIQUE INITIALLY DEFERRED"
    )
    pair.drain(pair.flow(insert("a"), insert("b")), numbers(6))
    assert pair.rows() == ([0, 1, 2, 3, 4],) * 2
    assert [body["n"] for body in pair.world.bodies("in-dlt")] == [5]


def test_undo_and_dedupe_reach_into_the_branch(pair):
    steps = f"{insert('a')}, {insert('b')}, {{if: body.n == 1, then: [throw: no]}}"
    attempt = f"{{try: [{steps}], undo: true, catch: [log: caught]}}"
    file = pair.flow("{resource: a, sql: SELECT 1}", "{dedupe: body.n, resource: b}", attempt)
    assert "repeats 3" in pair.drain(file, numbers(3) * 2)
    assert pair.rows() == ([0, 2], [0, 2])


def test_a_branch_that_only_reads_is_not_prepared(pair):
    pair.drain(pair.flow(insert("a"), "{resource: b, sql: SELECT count(*) FROM t}"), numbers(5))
    assert pair.rows() == (list(range(5)), []) and pair.prepares() == 0


def test_sqlite_decides_wherever_it_stands(pair):
    file = pair.flow(insert("b"), insert("a"), a=f'type: sqlite, path: a.db, schema: "{TABLE}"')
    pair.drain(file, numbers(50, m7=-1))
    with sqlite3.connect(pair.world.folder / "a.db") as embedded:
        assert embedded.execute("SELECT count(*), (SELECT count(*) FROM txflow_decision) FROM t").fetchone() == (50, 0)
    assert pair.rows()[1] == list(range(50)) and pair.prepares() > 0


@pytest.mark.long
@pytest.mark.parametrize("last", [0, -1], ids=["good", "bad"])
def test_a_file_too_large_for_memory_commits_whole_or_not_at_all(pair, last):
    lines = [{"n": n, "m": n, "pad": "x" * 500} for n in range(1, 20_000)] + [{"n": 0, "m": last}]
    (pair.world.folder / "in.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    source = "{files: '*.jsonl', transaction: file, settle: 0s}"
    pair.world.drain(pair.flow(insert("a"), insert("b", "m"), source=source))
    assert pair.rows() == ((list(range(20_000)),) * 2 if last == 0 else ([], []))


def test_a_copy_of_the_decider_can_be_a_branch_and_the_decider_itself_cannot(pair):
    file = pair.flow(insert("a"), insert("b"))
    pair.drain(file, [])
    pair.b.sql(f"UPDATE txflow_schema SET id = '{pair.world.sql('SELECT id FROM txflow_schema')[0][0]}'")
    pair.drain(file, numbers(1))
    assert pair.rows() == ([0], [0])
    assert "are one database" in pair.world.drain(file, status=1, env={"B": pair.world.env["DATABASE_URL"]})


def test_check_states_the_two_phases(pair):
    file = pair.flow(insert("a"), insert("b"), "send: @out")
    text = pair.world.command("check", file).stdout
    assert "exactly-once" in text
    assert (
        text.index('"b" prepares')
        < text.index('decider  "a"')
        < text.index('"b" commits what')
        < text.index('"bus" gets')
    )
    assert json.loads(pair.world.command("check", file, "--json").stdout)["flows"][0]["commit_order"] == [
        "a",
        "b",
        "bus",
    ]


def test_a_resource_that_is_not_coordinated_commits_by_itself_and_check_names_its_step(pair):
    pair.world.sql("ALTER TABLE t ADD late int GENERATED ALWAYS AS (n % 2) STORED UNIQUE INITIALLY DEFERRED")
    file = pair.flow(insert("b"), insert("a"), b="coordinated: false")
    text = pair.world.command("check", file).stdout
    assert "best-effort" in text and f'{file}:11:9: "b" has coordinated: false, so this step is outside' in text
    assert 'partial commit ("b" committed, "a" rolled back)' in pair.drain(file, numbers(3))
    assert pair.rows() == ([0, 1], [0, 1, 2]) and pair.prepares() == 0


def test_a_branch_that_notifies_waits_with_the_remedy(pair):
    pair.world.produce("in", numbers(1))
    txflow = pair.world.start(pair.flow(insert("a"), insert("b"), "{resource: b, sql: NOTIFY news}"))
    txflow.wait_until("the remedy", lambda: 'To make "b" decide, put a step on it first' in txflow.log)
    assert pair.rows() == ([], []) and not pair.world.read("in-dlt")


def test_a_server_that_cannot_prepare_gets_a_remedy_and_costs_no_attempt(world):
    with (
        Postgres({"max_prepared_transactions": 0, "fsync": "off"}) as server,
        Bank(world, payee=PostgresBooks(server, "payee")) as bank,
    ):
        remedy = "ALTER SYSTEM SET max_prepared_transactions"
        assert remedy in world.command("check", bank.file, "--connect").stdout
        bank.feed()
        txflow = bank.start()
        txflow.wait_until("the remedy", lambda: remedy in txflow.log)
        txflow.freeze()
        bank.payee.sql("ALTER SYSTEM SET max_prepared_transactions = 1")
        server.kill()
        server.start()
        bank.payee.sql("BEGIN; PREPARE TRANSACTION 'in the way'")
        txflow.thaw()
        txflow.wait_until("the other remedy", lambda: "Raise max_prepared_transactions" in txflow.log)
        bank.payee.sql("ROLLBACK PREPARED 'in the way'")
        bank.finish(txflow)


def test_a_new_relay_says_that_it_waits_for_a_prepared_transaction(world):
    world.topic("out")
    world.sql("CREATE TABLE outbox (id int, aggregateid text, payload text)")
    world.sql("BEGIN; CREATE TABLE other (); PREPARE TRANSACTION 'of another program'")
    txflow = world.start(world.flow_file("flows: {@main: {input: {outbox: outbox}, steps: [send: @out]}}"))
    txflow.wait_for_log("waiting for a prepared transaction", 60)
    world.sql("COMMIT PREPARED 'of another program'")
    txflow.wait_ready()
