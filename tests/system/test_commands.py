"""`run`, `send`, `tail`, and bad usage."""

import os
import re
import signal

import pytest
from confluent_kafka import Producer
from world import RESOURCES, Record

from testbed.child import Child
from testbed.ports import LOOPBACK, reserve_port
from testbed.process import run_command, txflow_program

# Written against the direction in which messages move.
CHAIN = """
    flows:
      @last:
        input: {receive: @c}
        steps: [sql: "INSERT INTO done VALUES (:body)", send: @d]
      @middle:
        input: {receive: @b}
        steps: [send: @c]
      @relay:
        input: {outbox: outbox}
        steps: [send: @b]
      @first:
        input: {receive: @a}
        steps: [sql: "INSERT INTO outbox (aggregateid, payload) VALUES ('k', :body)"]
    """


@pytest.fixture
def chain(world):
    world.sql("CREATE TABLE outbox (id serial PRIMARY KEY, aggregateid text, payload text); CREATE TABLE done (n int)")
    for topic in "abcd":
        world.topic(topic)
    return world.flow_file(CHAIN)


def test_drain_ends_when_the_output_of_chained_flows_can_be_read(world, chain):
    for count in (500, 1000):
        world.produce("a", range(count - 500, count))
        world.drain(chain)
        assert [int(record.value()) for record in world.read("d", await_open=False)] == list(range(count))


def test_only_the_chosen_flows_run(world, chain):
    world.produce("a", [1])
    world.drain(chain, "--flow", world.named("first"), f"--flow={world.named('relay')}")
    assert (world.bodies("b"), world.bodies("c")) == ([1], [])


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_a_run_with_all_that_it_committed_published(world, chain, stop):
    world.produce("c", range(30_000))
    txflow = world.start(chain, "--flow", world.named("last")).wait_ready()
    txflow.wait_until("the first row", lambda: world.sql("SELECT 1 FROM done LIMIT 1"))
    os.kill(txflow.pid, stop)
    assert txflow.wait() == 0
    assert len(re.findall(r"\bready\b", txflow.log)) == 1
    assert world.bodies("d") == [n for (n,) in world.sql("SELECT n FROM done ORDER BY n")]


def test_ready_waits_for_the_input_and_an_interrupted_drain_fails(world):
    txflow = world.start(world.flow_file("flows: {@main: {input: {receive: @absent}, steps: []}}"), "--drain")
    txflow.wait_for_log("waiting.*does not exist")
    assert txflow.terminate() == 1
    assert "ready" not in txflow.log


def test_ready_is_printed_at_every_log_level(world):
    world.topic("in")
    world.produce("in", [1])
    file = world.flow_file("log: {level: error}\nflows: {@main: {input: {receive: @in}, steps: [log: hello]}}")
    assert re.fullmatch(r".* ready\n", world.drain(file))


def test_a_schema_that_fails_ends_the_run(world):
    world.topic("in")
    resources = RESOURCES.replace("  bus:", "    schema: CREATE TABEL t (n int)\n  bus:")
    file = world.flow_file(resources + "flows: {@main: {input: {receive: @in}, steps: [sql: SELECT 1]}}")
    assert re.search("schema.*TABEL", world.drain(file, status=1))


def test_send_makes_a_message_of_each_line(world):
    world.topic("in")
    many = "".join(f"{n:100}\n" for n in range(50_000))
    lines = f'\ufeff{{"a": 1.50}}\r\n\r\n  not JSON \n\udcff\n{many}last'
    result = world.command("send", world.flow_file(RESOURCES), "bus", world.named("in"), stdin=lines)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    expected = [b'{"a": 1.50}', b"  not JSON ", b"\xff", *many.encode().splitlines(), b"last"]
    assert [record.value() for record in world.read("in")] == expected


def test_send_says_at_which_line_it_stopped(world):
    world.topic("in", 1, {"max.message.bytes": "1000"})
    file = world.flow_file(RESOURCES)
    result = world.command("send", file, "bus", world.named("in"), stdin=f"1\n\n2\n{'9' * 2000}\n3\n")
    assert result.returncode == 1
    assert re.search("line 4 and those after it were not sent.*too large", result.stderr)
    assert world.bodies("in") == [1, 2]


@pytest.mark.parametrize("command", [["send"], ["tail", "--drain"]])
def test_a_missing_topic_is_named(world, command):
    result = world.command(*command, world.flow_file(RESOURCES), "bus", world.named("absent"), stdin="1\n")
    assert result.returncode == 1
    assert f'topic "{world.named("absent")}" does not exist' in result.stderr


def test_tail_prints_committed_bodies_one_a_line_and_consumes_nothing(world):
    topic = world.topic("in", 2)
    file = world.flow_file(RESOURCES)
    assert world.command("tail", file, "bus", topic, "--drain").stdout == ""
    world.produce("in", [Record(value, partition=1) for value in ('{\n"a": 1.50}', None)])
    producer = Producer({"bootstrap.servers": world.kafka.brokers, "transactional.id": world.name, "log_level": 0})
    producer.init_transactions(30)
    for value, end in (("committed", producer.commit_transaction), ("aborted", producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(topic, value, partition=1)
        producer.flush(30)
        end(30)
    for _ in range(2):
        result = world.command("tail", file, "bus", topic, "--drain")
        assert (result.returncode, result.stdout) == (0, '{ "a": 1.50}\nnull\ncommitted\n')


def test_tail_follows_a_topic_until_it_is_stopped(world):
    command = [txflow_program(), "tail", world.flow_file(RESOURCES), "bus", world.named("in")]
    tail = Child(command, world.folder / "tail.log", env=world.env)
    try:
        tail.wait_until("its complaint", lambda: "does not exist" in tail.log)
        world.topic("in")
        for line in ("first", "second"):
            world.produce("in", [line])
            tail.wait_until(line, lambda line=line: tail.log.endswith(f"\n{line}\n"))
        assert tail.terminate() == 0
    finally:
        tail.kill()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "no command"),
        ("start FILE", "unknown command start"),
        ("run", "txflow run FILE"),
        ("run FILE FILE", "wrong number of arguments"),
        ("run FILE --flow", "a value must follow --flow"),
        ("run FILE --flow biling", 'Did you mean "billing"?'),
        ("run FILE --json", "unknown option --json"),
        ("run FILE -xy", "unknown option -x"),
        ("check FILE --flow billing", "unknown option --flow"),
        ("check FILE.absent", "No such file"),
        ("check /", "Is a directory"),
        ("send FILE bus", "txflow send FILE RESOURCE"),
        ("send FILE buss orders", 'Did you mean "bus"?'),
        ("tail FILE bus a/b", "cannot be the name of a topic"),
    ],
)
def test_bad_usage_exits_2(tmp_path, arguments, expected):
    file = tmp_path / "flows.yaml"
    file.write_text(RESOURCES + "flows: {billing: {input: {receive: orders}, steps: []}}")
    nobody = f"{LOOPBACK}:{reserve_port()}"
    env = {"DATABASE_URL": f"postgresql://{nobody}/shop", "KAFKA": nobody}
    result = run_command(*[word.replace("FILE", str(file)) for word in arguments.split()], env=env)
    assert (result.returncode, result.stdout) == (2, "")
    assert expected in result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("--help", "txflow tail FILE"), ("run --help", "--drain"), ("--version", r"^txflow \d+\.\d+\.\d+\n$")],
)
def test_help_and_version_go_to_standard_output(arguments, expected):
    result = run_command(*arguments.split())
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(expected, result.stdout)
