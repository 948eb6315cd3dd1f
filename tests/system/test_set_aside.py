"""What holds a flow up becomes a dead letter, the flow goes on, and the letter can be replayed."""

import pytest
from repairs import Mender, numbers_on
from world import Record

FAILS = "{if: body.n == tonumber(env.BAD), then: [throw: bad]}"
INSERT = "{sql: 'INSERT INTO t VALUES (:body.n)'}"
LONG = pytest.mark.long


@pytest.mark.long
@pytest.mark.parametrize(
    ("mode", "steps"),
    [("wal", FAILS), pytest.param("wal", f"{FAILS}, {INSERT}", marks=LONG), pytest.param("poll", FAILS, marks=LONG)],
    ids=["wal", "wal-sql", "poll"],
)
def test_an_event_at_which_a_running_relay_is_paused(world, mode, steps):
    world.sql(
        "CREATE TABLE t (n int); CREATE TABLE events (id serial PRIMARY KEY, aggregateid text, kind text, payload text)"
    )
    world.sql("""INSERT INTO events SELECT n, 'k', 'out', '{"n": ' || n || '}' FROM generate_series(1, 3) n""")
    world.topic("out")
    file = world.flow_file(f"""
        flows:
          @main:
            input: {{outbox: events, mode: {mode}, cleanup: delete}}
            retry: {{attempts: 1}}
            steps: [{steps}, send: '{world.name}-{{{{ meta.kind }}}}']
        """)
    mender = Mender(world, file)
    instance = world.start(file, env={"BAD": 2})
    instance.wait_for_log("paused at")
    assert "dead letters: 1" in mender.run("dead-letters set-aside", env={"BAD": 2})
    instance.wait_until("the next event", lambda: numbers_on(world) == [1, 3])
    assert [(letter["message"], letter["error"]) for letter in mender.letters()] == [("2", "bad")]
    mender.run("dead-letters replay", env={"BAD": 0})
    assert [record.headers() for record in world.read("out")] == [[("id", id)] for id in (b"1", b"3", b"2")]
    assert instance.terminate() == 0


@LONG
@pytest.mark.parametrize("steps", [FAILS, f"{FAILS}, {INSERT}"], ids=["kafka", "postgres"])
def test_only_the_paused_partitions_message_is_touched(world, steps):
    world.sql("CREATE TABLE t (n int)")
    world.topic("in", 2)
    world.topic("out")
    world.produce("in", [Record({"n": n}, partition=0) for n in (1, 2, 3)])
    flow = f"input: {{receive: @in}}, workers: 1, retry: {{attempts: 1}}, failure: pause, steps: [{steps}, send: @out]"
    mender = Mender(world, world.flow_file(f"flows:\n  @main: {{{flow}}}"))
    world.env["BAD"] = 2
    instance = world.start(mender.file)
    instance.wait_for_log("paused at")
    assert "the flow is running" in mender.run("dead-letters set-aside", status=1)
    assert instance.terminate() == 0
    world.produce("in", [Record({"n": 2}, partition=1)])

    assert "dead letters: 1" in mender.run("dead-letters set-aside")
    assert [letter["message"] for letter in mender.letters()] == [f"{world.named('in')}/0/1"]
    assert numbers_on(world) == [1]
    world.drain(mender.file, env={"BAD": 0})
    mender.run("dead-letters replay", env={"BAD": 0})
    assert sorted(body["n"] for body in world.bodies("out")) == [1, 2, 2, 3]


@pytest.mark.parametrize("by_topic", [False, pytest.param(True, marks=LONG)])
def test_a_record_that_blocks_the_journal(world, kafka, by_topic):
    topic = world.topic("out")
    flow = "input: {receive: in, resource: db}, steps: [{send: @out, headers: {h: body.n}}]"
    mender = Mender(world, world.flow_file(f"flows:\n  @main: {{{flow}}}"))
    instance = world.start(mender.file).wait_ready()

    def enqueue(*bodies):
        lines = "\n".join(f'{{"n": {n}, "pad": "{world.name * size}"}}' for n, size in bodies)
        assert world.command("send", mender.file, "db", "in", stdin=lines).returncode == 0

    enqueue((0, 0))
    instance.wait_until("the first record", lambda: numbers_on(world))
    # A rival for the publisher's lease keeps the output in the journal while the topic's limit shrinks.
    world.sql(
        "UPDATE txflow_lease SET owner = gen_random_uuid(), backend = 0, until = 'infinity' WHERE name LIKE 'journal/%'"
    )
    instance.wait_for_log("standing by")
    enqueue((1, 0), (2, 1000), (3, 0))
    instance.wait_until("the commit", lambda: not world.sql("SELECT 1 FROM txflow_queue"))
    kafka.configure(topic, {"max.message.bytes": "2000"})
    world.sql("DELETE FROM txflow_lease WHERE name LIKE 'journal/%'")
    instance.wait_for_log("paused at")

    refused = [2, 3] if by_topic else [2]
    mender.run("dead-letters set-aside", "--output", *["--topic", topic] * by_topic)
    aside = mender.numbers()
    assert aside in (refused, [1, *refused] if by_topic else refused)
    assert {letter["output_to"] for letter in mender.letters()} == {topic}
    enqueue((4, 0))
    passed = [n for n in range(5) if n not in aside]
    instance.wait_until("later output", lambda: numbers_on(world) == passed)

    assert "too large" in mender.run("dead-letters replay", "--text", world.name * 1000, status=1)
    kafka.configure(topic, {"max.message.bytes": "1000000"})
    mender.run("dead-letters replay")
    assert [record.headers() for record in world.read("out")] == [[("h", b"%d" % n)] for n in passed + aside]
    assert instance.terminate() == 0
