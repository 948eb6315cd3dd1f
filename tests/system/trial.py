"""A flow under a known load, whose instances can run behind fault proxies, and the audit of what it did."""

import contextlib
import json
import signal
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Producer
from kinds import Kind
from moments import Moment
from world import World

from testbed.audit import Tally, open_reader, tally
from testbed.process import Txflow
from testbed.proxies import Frame, KafkaProxy, PostgresProxy, Verdict

Hook = Callable[[Frame], Verdict | None]

KEYS = 8
PARTITIONS = 4
# The promise is 20 s. The rest is slack for a machine that runs dozens of flows and four brokers at once.
TAKEOVER_SECONDS = 20 + 10
# Large bursts reach the database as COPY, and small ones as a pipeline of INSERTs.
BURSTS = (120, KEYS)

TABLES = """
    CREATE TABLE outbox (id bigserial PRIMARY KEY, aggregateid text, payload text);
    CREATE TABLE effects (arrival bigserial, key text, n integer);
"""
# With one attempt, any attempt that a fault wrongly costs shows as a dead letter or a pause.
FLOW_FILE = """\
resources:
  db:
    type: {type}
    {address_key}: ${{DATABASE_URL}}
  bus:
    type: kafka
    brokers: ${{KAFKA}}
    properties:
      client.id: ${{INSTANCE:-txflow}}
flows:
  @flow:
    input: {input}
    retry: {{attempts: 1}}
    batch: {{max_messages: {batch}}}
    {keys}
    steps:
{steps}
"""
INSERT = "sql: INSERT INTO effects (key, n) VALUES (:key, :body.n)"


class Rig:
    """What a test's trials share: the broker's one proxy, which tells instances apart by their client id."""

    def __init__(self, kafka, new_world: Callable[[], World], cleanup: contextlib.ExitStack) -> None:
        self._new_world, self.cleanup = new_world, cleanup
        self.new_trial: Callable[..., Trial] = Trial
        self.hooks: dict[str, Hook] = {}
        self.kafka_proxy = cleanup.enter_context(KafkaProxy(kafka, self._ask_hook))
        self.producer = Producer(
            {
                "bootstrap.servers": kafka.brokers,
                "enable.idempotence": True,
                "reconnect.backoff.max.ms": 200,
                "log_level": 0,
            }
        )

    def _ask_hook(self, frame) -> Verdict | None:
        hook = self.hooks.get(frame.client_id)
        return hook(frame) if hook else None

    def trial(self, kind: Kind, **flow_options) -> Trial:
        return self.new_trial(self, self._new_world(), kind, **flow_options)

    def side_by_side(self, kind: Kind, cases: Mapping[str, Callable[[Trial], None]]) -> None:
        """Runs each case on a trial of its own, all at once, since they spend their time waiting for timeouts."""

        def failure_of(name: str) -> str:
            trial = self.trial(kind)
            try:
                cases[name](trial)
            except Exception:
                return f"=== {name} ({trial.world.name}) ===\n{traceback.format_exc()}"
            finally:
                trial.world.kill_processes()
            return ""

        with ThreadPoolExecutor(len(cases)) as pool:
            failures = "".join(pool.map(failure_of, cases))
        if failures:
            raise AssertionError(failures)


class Watched:
    """An instance behind proxies. `hook` sees its frames to and from both servers, and may be replaced at any time."""

    def __init__(self, trial: Trial, hook: Hook | None = None, *, held: bool = False) -> None:
        """No frame of a `held` instance passes before `let_run`, so that its hook can name the process."""
        rig, world, name = trial.rig, trial.world, uuid.uuid4().hex
        self.hook = hook
        self._started = threading.Event()
        rig.hooks[name] = self._ask_hook
        self.database_proxy, url = trial.proxy_database(self._ask_hook)
        self.txflow = world.start(
            trial.file, env={"INSTANCE": name, "KAFKA": rig.kafka_proxy.brokers, "DATABASE_URL": url}
        )
        if not held:
            self.let_run()

    def let_run(self) -> None:
        self._started.set()

    def _ask_hook(self, frame: Frame) -> Verdict | None:
        self._started.wait()
        hook = self.hook
        return hook(frame) if hook else None


class Trial:
    """Messages are `{"n": number}` under a few keys. The flow has no dedupe, so that any repeat shows."""

    database_type, address_key = "postgres", "url"

    def __init__(self, rig: Rig, world: World, kind: Kind, **flow_options) -> None:
        self.rig, self.world, self.kind = rig, world, kind
        self.expected: list[tuple[str, int]] = []
        self._seen: set[int] = set()
        self._numbers = iter(range(1 << 30))
        self.create_tables()
        if not kind.reads_outbox:
            world.topic("in", PARTITIONS)
        self.output_topic = world.topic("out", PARTITIONS)
        self._reader = open_reader(world.kafka, self.output_topic)
        rig.cleanup.callback(self._reader.close)
        self.write_flow(**flow_options)

    def sql(self, statement: str) -> list[tuple]:
        return self.world.sql(statement)

    def create_tables(self) -> None:
        self.sql(TABLES)

    def proxy_database(self, hook: Hook):
        """The proxy, and the address that leads through it."""
        proxy = self.rig.cleanup.enter_context(PostgresProxy(self.world.postgres, hook))
        return proxy, proxy.url(self.world.database)

    def write_flow(self, *, input_keys: str = "", keys: str = "", batch: int = 200, steps=None) -> None:
        source = "outbox: outbox" if self.kind.reads_outbox else "receive: @in"
        steps = steps or [*([INSERT] if self.kind.writes_rows else []), "send: @out"]
        self.file = self.world.flow_file(
            FLOW_FILE.format(
                input=f"{{{source}{', ' if input_keys else ''}{input_keys}}}",
                type=self.database_type,
                address_key=self.address_key,
                keys=keys,
                batch=batch,
                steps="\n".join(f"      - {step}" for step in steps),
            )
        )

    def start(self) -> Txflow:
        return self.world.start(self.file)

    def watch(self, hook: Hook | None = None, *, held: bool = False) -> Watched:
        return Watched(self, hook, held=held)

    def kill_new_instance_at(self, moment: Moment, nth: int = 1) -> None:
        victim = self.watch(held=True)
        kill = victim.hook = moment.trigger(Verdict.CUT, victim.txflow.kill, nth)
        victim.let_run()
        victim.txflow.wait_until(
            "the moment of its kill", lambda: kill.fired or victim.txflow.status == -signal.SIGKILL
        )

    def drain(self) -> str:
        return self.world.drain(self.file)

    def new_messages(self, count: int) -> list[tuple[str, int]]:
        return [(f"k{n % KEYS}", n) for _, n in zip(range(count), self._numbers, strict=False)]

    def feed(self, count: int = KEYS) -> None:
        messages = self.new_messages(count)
        self.send(messages)
        self.expected += messages

    def send(self, messages, *, padding: int = 0) -> None:
        """Without expecting them. To an outbox they go in one transaction."""
        if self.kind.reads_outbox:
            with self.world.connect() as db:
                insert_rows(db, messages, padding=padding)
            return
        for key, n in messages:
            self.rig.producer.produce(self.world.named("in"), json.dumps({"n": n}), key, partition=n % PARTITIONS)
        assert self.rig.producer.flush(60) == 0

    def feed_until(self, what: str, holds: Callable[[], object], seconds: float = 60) -> None:
        deadline = time.monotonic() + seconds
        while not holds():
            assert time.monotonic() < deadline, f"fed messages for {seconds} s without {what}"
            for burst in BURSTS:
                self.feed(burst)
                time.sleep(0.2)

    def feed_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.feed_until("the time passing", lambda: time.monotonic() > end)

    def warm_up(self, txflow: Txflow) -> None:
        txflow.wait_ready(60)
        self.feed()
        self.await_output()

    def await_output(self, seconds: float = 60) -> None:
        """Until every message fed so far can be read."""
        deadline = time.monotonic() + seconds
        missing = {n for _, n in self.expected} - self._seen
        while missing:
            assert time.monotonic() < deadline, f"{len(missing)} messages are not in the output after {seconds:.0f} s"
            assert any(txflow.running for txflow in self.world.processes), "every instance has exited"
            arrived = {json.loads(r.value())["n"] for r in self._reader.consume(10_000, 0.1) if not r.error()}
            self._seen |= arrived
            missing -= arrived

    def await_takeover(self, fault: str, since: float) -> None:
        """Output must resume for every key, and so on every partition."""
        self.feed()
        self.await_output(since + TAKEOVER_SECONDS - time.monotonic())
        print(f"takeover: {self.kind}, {fault}: {time.monotonic() - since:.1f} s")

    def published(self, *, await_open: bool = True) -> list[tuple[str, int]]:
        return [(r.key().decode(), json.loads(r.value())["n"]) for r in self.world.read("out", await_open=await_open)]

    def rows(self) -> list[tuple[str, int]]:
        return self.sql("SELECT e.key, n FROM effects e ORDER BY arrival")

    def dead_letter_keys(self) -> list[bytes]:
        if self.kind.reads_outbox:
            return [key for (key,) in self.sql("SELECT d.key FROM txflow_dead_letter d")]
        return [record.key() for record in self.world.read("in-dlt")]

    def assert_no_output_ahead_of_rows(self) -> None:
        if self.kind.writes_rows:
            published = set(self.published(await_open=False))
            assert not published - set(self.rows())

    def audit(self, dead_letters=()) -> None:
        flawless = Tally(len(self.expected))
        assert (in_kafka := tally(self.expected, self.published())) == flawless, f"in Kafka: {in_kafka}"
        if self.kind.writes_rows:
            assert (in_table := tally(self.expected, self.rows())) == flawless, f"in the table: {in_table}"
        assert self.dead_letter_keys() == list(dead_letters)
        assert not any("paused at" in txflow.log for txflow in self.world.processes)

    def finish(self, *survivors: Txflow, dead_letters=()) -> None:
        """The survivors must complete the work and stop cleanly, and one more run must find nothing to repeat."""
        self.await_output()
        for txflow in survivors:
            assert txflow.terminate() == 0
        self.drain()
        self.audit(dead_letters)


def insert_rows(db, messages, *, padding: int = 0) -> None:
    db.execute(
        "INSERT INTO outbox (aggregateid, payload) SELECT key, json_build_object('n', n) || repeat(' ', %s) "
        "FROM unnest(%s::text[], %s::integer[]) AS message (key, n)",
        [padding, [key for key, _ in messages], [n for _, n in messages]],
    )
