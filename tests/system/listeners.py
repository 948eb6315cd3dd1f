"""A plugin that runs tests/library/listeners*.c, whose handlers do what each event says, and judges the results."""

import os
import re
import textwrap
from enum import IntEnum

import pytest
from confluent_kafka import Consumer, TopicPartition
from world import Record

from testbed.child import Child

Status = IntEnum("Status", "OK FAILED INVALID BLOCKED RERUN OUTAGE UNKNOWN STOP PARTIAL", start=0)
TABLES = """
    CREATE TABLE t (place serial, n int UNIQUE CHECK (n >= 0), borrowed int CHECK (borrowed >= 0),
                    transaction xid8 DEFAULT pg_current_xact_id());
    CREATE TABLE recovered (n int, code text)
"""
OBEY = "{call: obey, with: {out: @out}}"
OBEY_WITHOUT_SQL = "{call: obey, uses: bus, with: {out: @out, only_sends: yes}}"
on_each_decider = pytest.mark.parametrize("steps", [OBEY, OBEY_WITHOUT_SQL], ids=["database", "Kafka"])


def events(count, special=None):
    """The numbers below `count`. `special` gives some of them a deed, or more fields."""
    fields = {n: {"do": value} if isinstance(value, str) else value for n, value in (special or {}).items()}
    return [{"n": n, **fields.get(n, {})} for n in range(count)]


def all_but(count, *left_out):
    return [n for n in range(count) if n not in left_out]


class Listener:
    """One flow that reads the topic `in`. Its handler stores each number in the table `t` and sends it to `out`."""

    def __init__(self, programs) -> None:
        self.programs = programs
        self.world = world = programs.world
        self.name = world.named("main")
        self.items = world.folder / "items"
        self._mended = world.folder / "mended"
        world.sql(TABLES)
        world.topic("out")

    def given(
        self, records, *keys, steps=OBEY, partitions=1, source="{receive: @in}", retry="attempts: 3, backoff: 1ms"
    ):
        """`keys` are further lines of the flow."""
        if records is not None:
            self.world.topic("in", partitions)
            self.world.produce("in", records)
        lines = [f"input: {source}", f"retry: {{{retry}}}", f"steps: [{steps}]", *keys]
        self.stores = "only_sends" not in steps
        self.file = self.world.flow_file("flows:\n  @main:\n" + textwrap.indent("\n".join(lines), "    ") + "\n")
        return self

    def start(self, scenario="records", *options) -> Child:
        env = {"FLOW": self.name, "MENDED": self._mended, "ITEMS": self.items}
        self.process = self.programs.start("listeners", self.file, scenario, *options, env=env)
        return self.process

    def drain(self, scenario="records", status=Status.OK) -> str:
        assert self.start(scenario, "drain").wait() == status, self.process.log[-4000:]
        return self.process.log

    def stop(self) -> None:
        assert self.process.terminate() == Status.OK

    def signal(self, number) -> None:
        os.kill(self.process.pid, number)

    def mend(self) -> None:
        self._mended.touch()

    def wait_for_log(self, pattern) -> None:
        self.process.wait_until(pattern, lambda: re.search(pattern, self.process.log, re.MULTILINE), 30, 0.01)

    def wait_for_rows(self, count) -> None:
        self.process.wait_until(f"{count} rows", lambda: len(self.stored()) >= count)

    def reports(self, kind) -> list[tuple]:
        """The words of the latest process's lines of one kind."""
        lines = re.findall(rf"^> {kind} (.*)$", self.process.log, re.MULTILINE)
        return [tuple(int(word) if re.fullmatch(r"-?\d+", word) else word for word in line.split()) for line in lines]

    def attempts(self, number) -> list[int]:
        """Those that the handler has seen. It may see one twice, in a batch and then alone."""
        return sorted({attempt for n, attempt in self.reports("call") if n == number})

    def stored(self) -> list[int]:
        return [n for (n,) in self.world.sql("SELECT n FROM t ORDER BY place")]

    def transactions(self) -> int:
        return self.world.sql("SELECT count(DISTINCT transaction) FROM t")[0][0]

    def recovered(self) -> list[tuple]:
        return self.world.sql("SELECT n, code FROM recovered ORDER BY n")

    def letters(self, topic="in-dlt") -> list[tuple]:
        """Each one's number and code."""
        return [(int(re.search(rb"-?\d+", letter.value())[0]), _code(letter)) for letter in self.world.read(topic)]

    def group_offset(self) -> int:
        consumer = Consumer({"bootstrap.servers": self.world.kafka.brokers, "group.id": self.name})
        try:
            return consumer.committed([TopicPartition(self.world.named("in"), 0)], 30)[0].offset
        finally:
            consumer.close()

    def assert_committed(self, numbers, letters=(), arrange=list) -> None:
        assert arrange(self.world.bodies("out")) == numbers, "in Kafka"
        assert arrange(self.stored()) == (numbers if self.stores else [])
        assert arrange(self.letters()) == list(letters)


@pytest.fixture
def listener(programs):
    return Listener(programs)


def spread(bodies, partitions):
    return [Record(body, partition=body["n"] % partitions) for body in bodies]


def _code(letter):
    return dict(letter.headers()).get("kafka_dlt-exception-cause-fqcn", b"").decode()
