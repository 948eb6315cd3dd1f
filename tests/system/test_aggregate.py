"""The step `aggregate`. Where a test needs a group's time to be up, it moves the deadline in the table."""

import contextlib
import json
import textwrap
import urllib.request
import uuid

import pytest
from sites import SCHEMA, Site
from world import Record

from testbed import ROOT
from testbed.waiting import wait_for

pytest_plugins = ["sites", "desks"]

SEND_GROUP = "{send: %s, value: vars.group}"
EVERY_FATE = f"""
  on_timeout: [{SEND_GROUP % "partial"}]
  on_late: [send: late]
  on_repeat: [send: repeated]
- {SEND_GROUP % "out"}
"""


class MariaSite(Site):
    def __init__(self, folder, server):
        self.server = None
        super().__init__(folder)
        self.server, self.name = server, server.create_database(f"t{uuid.uuid4().hex[:8]}")
        self.resources["db"] = {"type": "odbc", "connection": server.connection(self.name)}
        self.script(SCHEMA)

    def script(self, statements):
        for statement in filter(str.strip, statements.split(";") if self.server else []):
            self.rows(statement)

    def rows(self, query):
        return self.server.sql(self.name, query.replace("SELECT key,", "SELECT `key`,"))


@pytest.fixture
def mariadb_site(tmp_path, mariadb):
    with contextlib.closing(MariaSite(tmp_path, mariadb)) as site:
        yield site


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def site(request):
    return request.getfixturevalue(f"{request.param}_site")


def flow(settings, rest="- send: out", keys=""):
    return f"{keys}\nsteps:\n- aggregate: {{by: body.g, timeout: 1h, {settings}}}\n{rest}"


def member(group, number, **more):
    return {"g": group, "n": number, **more}


def group(by, count, *members, request=None):
    return {"by": by, "count": count, "request": request, "members": list(members)}


def let_time_pass(site, chosen="true"):
    site.script(f"UPDATE txflow_group SET due = 1 WHERE {chosen}")


def stored(site):
    return site.rows("SELECT (SELECT count(*) FROM txflow_group), (SELECT count(*) FROM txflow_member)")[0]


@pytest.mark.parametrize("keys", ["", "batch: {max_messages: 1}"])
def test_a_group_goes_on_once_it_is_whole_even_after_a_restart(site, keys):
    text = flow("count: 3", keys=keys)
    site.run(text, '{"g": "a", "n": 1.10}', member("b", 1), member("a", 2))
    assert site.raws() == []
    site.run(text, member("b", 2), member("a", 3), member("c", 1), member("b", 3))
    assert site.raws()[0].startswith('[{"g": "a", "n": 1.10},')
    assert [[each["n"] for each in body] for body in site.bodies()] == [[1.1, 2, 3], [1, 2, 3]]
    assert stored(site) == (3, 1)


def test_the_fates_of_early_repeated_and_late_replies(site):
    text = flow("count: body.asks, request: body.asks, id: body.n", EVERY_FATE)
    ask_a, ask_b, ask_none = {"g": "a", "asks": 2}, {"g": "b", "asks": 1}, {"g": "none", "asks": 0}
    a1, a2, a3, b1, stray = member("a", 1), member("a", 2), member("a", 3), member("b", 1), member("stray", 1)
    site.run(text, a1, a1, ask_b, ask_b, stray, ask_none)
    site.run(text, a1, a2, ask_a, a3)
    assert site.bodies() == [group("none", 0, request=ask_none), group("a", 2, a1, a2, request=ask_a)]
    assert (site.bodies("repeated"), site.bodies("partial")) == ([a1, ask_b, a1], [])

    let_time_pass(site, "closed = 0")
    site.drain()
    site.run(text, b1)
    assert site.bodies("partial") == [group("b", 1, request=ask_b), group("stray", None, stray)]
    assert site.bodies("late") == [a3, b1]
    assert stored(site) == (4, 0)
    let_time_pass(site)
    site.drain()
    assert stored(site) == (0, 0)


def test_without_steps_of_their_own_they_become_dead_letters(site):
    refused = [member("a", 1), member("a", 3), {"n": 1}, member("x" * 257, 1), member("c", 1, of=10001), {"g": "d"}]
    text = flow("count: body.of, id: body.n")
    site.run(text, member("a", 1), refused[0], member("a", 2, of=2), *refused[1:], member("b", 1))
    assert site.bodies("in-dlt") == refused
    assert site.codes() == ["repeat", "late", "missing-field", "expression", "expression", "missing-field"]
    assert stored(site) == (2, 1)
    let_time_pass(site)
    assert 'group "b" was not whole in time' in site.drain()
    assert site.bodies("txflow-timeouts-main-dlt") == [group("b", None, member("b", 1))]
    assert len(site.bodies()) == 1


def test_a_timeout_needs_no_traffic_and_is_retried(site):
    site.write("""
        retry: {attempts: 3, backoff: 1ms}
        steps:
          - set: {key: body.g, headers.from: body.n}
          - aggregate: {by: body.g, count: 2, timeout: 50ms}
            on_timeout:
              - sql: INSERT INTO marks VALUES (:vars.group.by)
              - if: meta.attempt < 3 or key == "never"
                then: [throw: not yet]
              - send: partial
          - send: out
        failure: [send: failed]
        """)
    site.send(member("a", 1), member("never", 2))
    site.start().wait_until("both timeouts", lambda: site.queue("partial") and site.queue("failed"))
    (partial,) = site.queue("partial")
    assert (partial.key, partial.headers, json.loads(partial.raw)) == ("a", {"from": "1"}, [member("a", 1)])
    assert (site.bodies("failed"), site.marks(), site.raws()) == ([[member("never", 2)]], ["a"], [])


def test_the_flows_catch_takes_refusals_and_timeouts(site):
    text = flow("count: body.of", keys="catch: [{send: caught, value: error.code}]\nundo: false")
    site.run(text, member("a", 1, of=1), member("a", 2), member("b", 1, of="two"), member("c", 1))
    assert stored(site) == (2, 1)
    let_time_pass(site)
    site.drain()
    assert site.raws("caught") == ["late", "expression", "timeout"]


def test_a_failure_after_the_step_gives_the_other_members_back(site):
    text = flow("count: 2", "- if: body[2].bad\n  then: [throw: bad]\n- send: out")
    good = [member(name, number) for name in "abcdefgh" for number in (1, 2)]
    site.run(text, *good[:9], member("e", 0, bad=True), *good[9:])
    assert site.bodies() == [good[at : at + 2] for at in range(0, 16, 2)]
    assert site.bodies("in-dlt") == [member("e", 0, bad=True)]


def test_each_element_of_an_xml_document_can_be_a_member(sqlite_site):
    text = """
        input: {receive: in, format: xml}
        steps:
          - each: body.r.q
            do:
              - aggregate: {by: 'body["@g"]', count: 2, timeout: 1h, value: raw}
              - send: out
          - {send: done, value: 1}
        """
    sqlite_site.run(text, '<r><q g="a">1</q><q g="b">2</q><q g="a">3</q></r>', '<r><q g="b">4</q></r>')
    assert sqlite_site.bodies() == [['<q g="a">1</q>', '<q g="a">3</q>'], ['<q g="b">2</q>', '<q g="b">4</q>']]
    assert len(sqlite_site.raws("done")) == 2


def test_a_large_group_and_one_that_is_too_large(site):
    big = [member("a", number, text="x" * 3_000_000) for number in range(3)]
    site.run(flow("count: 3, id: body.n"), *big, member("a", 0), member("a", 3))
    assert site.codes() == ["too-large", "repeat"]
    assert site.bodies() == [[*big[:2], member("a", 3)]]


def test_a_group_that_is_named_anew_by_each_run_still_commits(sqlite_site):
    sqlite_site.run("steps: [aggregate: {by: uuid(), count: 1, timeout: 1h}, send: out]", *range(50))
    assert sqlite_site.bodies() == [[number] for number in range(50)]
    assert stored(sqlite_site) == (50, 0)


def test_a_lost_member_stops_the_flow(sqlite_site):
    sqlite_site.run(flow("count: 2"), member("a", 1))
    sqlite_site.script("DELETE FROM txflow_member")
    txflow = sqlite_site.begin(flow("count: 2"), member("a", 2))
    assert txflow.wait() == 1 and 'has lost a row of group "a"' in txflow.log


def test_a_file_in_one_transaction(desk):
    desk.sql("CREATE TABLE t (n text)")
    file = desk.flow_file("""
        flows:
          main:
            input: {files: in/*.jsonl, settle: 1ms, transaction: file}
            steps:
              - aggregate: {by: body.g, count: 2, timeout: 1h}
              - sql: INSERT INTO t VALUES (:body[1].n)
        """)
    desk.deliver("in/a.jsonl", "".join(json.dumps(member(g, f"{g}{n}")) + "\n" for n in (1, 2) for g in "ab"))
    desk.drain(file)
    assert sorted(desk.column("SELECT n FROM t")) == ["a1", "b1"]


def test_the_flow_in_the_manual(sqlite_site):
    site = sqlite_site
    manual = (ROOT / "docs" / "aggregate.md").read_text()
    site.file.write_text(f"resources: {json.dumps(site.resources)}\n{manual.split('```yaml')[1].split('```')[0]}")
    site.file.write_text(site.file.read_text().replace("30s", "1h"))
    requests = [{"quote": 1, "suppliers": ["x", "y"]}, {"quote": 2, "suppliers": ["x"]}]
    site.send(*requests, queue="quote-requests")
    site.drain()
    assert (site.bodies("ask-x"), site.bodies("ask-y")) == (requests, requests[:1])
    replies = [{"quote": 1, "supplier": name} for name in "yxz"]
    site.send(*replies, queue="quote-replies")
    let_time_pass(site, "id = CAST('2' AS BLOB)")
    assert "z answered too late" in site.drain()
    assert (site.bodies("quotes"), site.bodies("partial-quotes")) == ([replies[:2]], [[]])


@pytest.mark.parametrize("commit", ["atomic", "ordered"])
def test_an_http_request_fans_out_and_is_gathered_in_a_second_database(postgres_site, commit):
    site = postgres_site
    address = site.listen()
    groups = site.add_database("groups")
    site.write(
        """
        input: [{http: POST /ask}, {receive: in, resource: db}]
        commit: COMMIT
        steps:
          - if: body.suppliers
            then:
              - {each: body.suppliers, as: to, do: [{send: asked, resource: db, value: vars.to}]}
              - reply: 202
          - aggregate: {by: body.g, request: body.suppliers, count: len(body.suppliers), timeout: 1h}
            resource: groups
            on_timeout: [{send: partial, resource: db}]
          - {send: out, resource: db, value: vars.group}
        """.replace("COMMIT", commit)
    )
    txflow = site.start().wait_ready()
    ask = {"g": "a", "suppliers": ["x", "y"]}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}/ask", json.dumps(ask).encode(), timeout=60) as answer:
        assert answer.status == 202
    replies = [member("a", name) for name in site.raws("asked")]
    site.send(*replies)
    txflow.wait_until("the group", site.raws)
    assert site.bodies() == [group("a", 2, *replies, request=ask)]
    site.send(member("b", 1))
    txflow.wait_until("the stray reply", lambda: stored(groups) == (2, 1))
    let_time_pass(groups, "closed = 0")
    txflow.wait_until("its timeout", lambda: site.bodies("partial") == [[member("b", 1)]])


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ("[aggregate: {by: key, count: 2}]", "timeout"),
        ("[STEP, STEP]", "already has an aggregate step"),
        ("[{do: [STEP], transaction: commit}]", "commits at once"),
        ("[{try: [], catch: [STEP], undo: true}]", "in a catch"),
    ],
)
def test_what_is_refused_at_load(sqlite_site, steps, problem):
    steps = steps.replace("STEP", "aggregate: {by: key, count: 2, timeout: 1s}")
    assert problem in sqlite_site.refusal(f"steps: {steps}")


def test_the_graph_shows_each_fate_as_a_branch_of_the_step(sqlite_site):
    sqlite_site.write(flow("count: 2", EVERY_FATE))
    graph = sqlite_site.command("graph").stdout
    assert all(f'f0_1 -->|"on_{fate}"|' in graph for fate in ("timeout", "late", "repeat"))
    assert "txflow-timeouts" not in graph


def test_a_timeout_waits_for_a_member_that_is_completing_its_group(postgres_site):
    site = postgres_site
    site.run(
        flow("count: 2", EVERY_FATE + "- sql: UPDATE accounts SET balance = 0 RETURNING id\n  into: vars.x"),
        member("a", 1),
    )
    txflow = site.start().wait_ready()
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with site.connect() as db, db.transaction():
        db.execute("LOCK accounts")
        site.script("UPDATE txflow_group SET due = (extract(epoch FROM now()) + 3) * 1000")
        site.send(member("a", 2))
        txflow.wait_until("two to wait, or the timeout", lambda: len(site.rows(waiting)) == 2 or site.raws("partial"))
    txflow.wait_until("the second member", lambda: site.raws("out") or site.raws("late"))
    assert txflow.terminate() == 0
    site.drain()
    fates = [len(site.raws(queue)) for queue in ("out", "partial", "late")]
    assert fates in ([1, 0, 0], [0, 1, 1]), "a group went on twice"


def test_inputs_that_bring_the_members_of_the_same_groups_at_once(site):
    inputs = "input: [{receive: in0}, {receive: in1}, {receive: in2}]\nbatch: {max_messages: 50}"
    site.write(flow("count: 3, id: body.n", keys=inputs))
    for number in range(3):
        site.send(*(member(name, number) for name in range(1000)), queue=f"in{number}")
    for txflow in [site.start("--drain") for _ in range(2)]:
        assert txflow.wait(120) == 0
    gathered = sorted(sorted((each["g"], each["n"]) for each in body) for body in site.bodies())
    assert gathered == [[(name, number) for number in range(3)] for name in range(1000)]


@pytest.mark.long
def test_members_on_all_partitions_at_once_with_two_instances_and_kills(world):
    """Some groups lack a member, and the time of others is up while their members arrive."""
    world.sql("CREATE TABLE fates (fate text, g int, members jsonb)")
    world.topic("in", partitions=4)
    note = "sql: \"INSERT INTO fates VALUES ('%s', :%s, :body)\""
    file = world.flow_file(
        textwrap.dedent(f"""
        resources:
          db: {{type: postgres, url: "${{DATABASE_URL}}"}}
          bus: {{type: kafka, brokers: "${{KAFKA}}", properties: {{session.timeout.ms: 6000}}}}
        flows:
          @main:
            input: {{receive: @in}}
            batch: {{max_messages: 200}}
            steps:
              - aggregate: {{by: body.g, count: 4, id: body.n, timeout: 2s}}
                on_timeout: [{note % ("timeout", "vars.group.by")}]
                on_late: [set: {{body: array(body)}}, {note % ("late", "body[1].g")}]
              - {note % ("whole", "vars.group.by")}
        """)
    )
    sent = []

    def feed():
        first = sent[-1]["g"] + 1 if sent else 0
        more = [member(g, n) for g in range(first, first + 1000) for n in range(4 - (g % 10 == 0))]
        world.produce("in", [Record(each, partition=each["n"]) for each in more])
        sent.extend(more)

    def count_done():
        return world.sql("SELECT coalesce(sum(jsonb_array_length(members)), 0) FROM fates")[0][0]

    instances = [world.start(file).wait_ready() for _ in range(2)]
    for _ in range(2):
        feed()
        wait_for("all so far", lambda: count_done() >= len(sent), 120)
        feed()
        victim = instances.pop(0)
        victim.kill()
        instances.append(world.start(file))
    wait_for("all members", lambda: count_done() >= len(sent), 120)
    fates = world.sql("SELECT fate, g, members FROM fates")
    assert sorted((each["g"], each["n"]) for _, _, members in fates for each in members) == [
        (each["g"], each["n"]) for each in sent
    ]
    assert sorted(g for fate, g, _ in fates if fate != "late") == list(range(4000))
    assert {(fate, len(members) == 4) for fate, _, members in fates} <= {
        ("whole", True),
        ("timeout", False),
        ("late", False),
    }
    assert world.sql("SELECT count(*) FROM txflow_member") == [(0,)]
