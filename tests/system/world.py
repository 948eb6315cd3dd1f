"""One test's share of the servers: a database, topics and flow names of its own, and the processes it starts."""

import json
import re
import signal
import subprocess
import textwrap
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Message, Producer

from testbed.audit import read_committed
from testbed.process import Txflow, run_command
from testbed.servers import Kafka, Postgres

RESOURCES = """\
resources:
  db:
    type: postgres
    url: ${DATABASE_URL}
  bus:
    type: kafka
    brokers: ${KAFKA}
"""
CRASH_REPORT = re.compile(r"Sanitizer|runtime error:")
CRASH_STATUSES = {-signal.SIGABRT, -signal.SIGSEGV, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL, -signal.SIGPIPE}


@dataclass(frozen=True)
class Record:
    """`value` is bytes or text to send as they are, None for a tombstone, or anything else to send as JSON."""

    value: object
    key: str | bytes | None = None
    headers: Mapping[str, str | bytes | None] | None = None
    partition: int = -1

    @property
    def raw(self) -> str | bytes | None:
        return self.value if isinstance(self.value, str | bytes | None) else json.dumps(self.value)


class World:
    """In a flow file's text, `@x` stands for `world.named("x")`; `${DATABASE_URL}` and `${KAFKA}` are set.

    Methods take a topic's short name, so `world.topic("in")` creates the topic that `receive: @in` reads.
    """

    def __init__(self, kafka: Kafka, postgres: Postgres, folder: Path) -> None:
        self.kafka, self.postgres = kafka, postgres
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.folder = folder / self.name
        self.folder.mkdir()
        self.database = postgres.create_database(self.name)
        self.env = {"DATABASE_URL": postgres.url(self.database), "KAFKA": kafka.brokers}
        self.processes: list[Txflow] = []

    def named(self, short: str) -> str:
        return f"{self.name}-{short}"

    def flow_file(self, text: str, name: str = "flows.yaml") -> Path:
        """A text with no `resources:` gets the database `db` and the broker `bus`."""
        text = re.sub(r"(?<![\w@])@(?=[a-z])", f"{self.name}-", textwrap.dedent(text).lstrip("\n"))
        path = self.folder / name
        path.write_text(text if re.search(r"^resources:", text, re.MULTILINE) else RESOURCES + text)
        return path

    def start(self, flow_file: Path, *options: str, env: Mapping[str, object] | None = None) -> Txflow:
        """Does not wait: call `wait_ready` on the result."""
        log_file = self.folder / f"{uuid.uuid4().hex[:6]}.log"
        txflow = Txflow(flow_file, *options, env={**self.env, **(env or {})}, log_file=log_file)
        self.processes.append(txflow)
        return txflow

    def drain(
        self,
        flow_file: Path,
        *options: str,
        env: Mapping[str, object] | None = None,
        status: int = 0,
        seconds: float = 90,
    ) -> str:
        """Runs `txflow run --drain`, which must exit with `status`, and returns its log."""
        txflow = self.start(flow_file, "--drain", *options, env=env)
        if (actual := txflow.wait(seconds)) != status:
            raise txflow.failure(f"ended its drain with status {actual}, not {status}")
        return txflow.log

    def command(
        self, *arguments: object, env: Mapping[str, object] | None = None, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command that ends by itself, such as `check`. Any exit status will do, but not a crash."""
        result = run_command(*arguments, env={**self.env, **(env or {})}, stdin=stdin)
        assert result.returncode not in CRASH_STATUSES and not CRASH_REPORT.search(result.stderr), result.stderr
        return result

    def connect(self):
        """In autocommit mode."""
        return self.postgres.connect(self.database)

    def sql(self, statement: str, *parameters: object) -> list[tuple]:
        """On a new connection, so that it also works after the server has been restarted."""
        with self.connect() as db:
            cursor = db.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def topic(self, short: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> str:
        return self.kafka.create(self.named(short), partitions, config)

    def produce(self, short: str, records: Iterable[object]) -> None:
        """Each is a `Record`, or just its value."""
        producer = Producer(
            {
                "bootstrap.servers": self.kafka.brokers,
                "enable.idempotence": True,
                "enable.sparse.connections": False,
                "partitioner": "murmur2_random",
                "message.max.bytes": 100_000_000,
                "queue.buffering.max.messages": 0,
                "log_level": 0,
            }
        )
        errors = []
        for item in records:
            record = item if isinstance(item, Record) else Record(item)
            producer.produce(
                self.named(short),
                record.raw,
                record.key,
                partition=record.partition,
                headers=list((record.headers or {}).items()),
                on_delivery=lambda error, _: error and errors.append(error),
            )
        assert producer.flush(60) == 0 and not errors, errors

    def read(self, short: str, *, await_open: bool = True) -> list[Message]:
        """The topic's committed records, in order within each partition; none if it does not exist."""
        return list(read_committed(self.kafka, self.named(short), await_open=await_open))

    def bodies(self, short: str) -> list:
        return [json.loads(record.value()) for record in self.read(short)]

    def logs(self) -> str:
        return "\n".join(
            f"--- {self.name}, process {number} (status {txflow.status}) ---\n{_whole_log(txflow)[-6000:]}"
            for number, txflow in enumerate(self.processes, 1)
        )

    def kill_processes(self) -> None:
        for txflow in self.processes:
            txflow.kill()

    def assert_no_crash(self) -> None:
        for txflow in self.processes:
            assert txflow.status not in CRASH_STATUSES and not CRASH_REPORT.search(_whole_log(txflow)), (
                f"txflow crashed with status {txflow.status}:\n{_whole_log(txflow)[-8000:]}"
            )


def _whole_log(txflow: Txflow) -> str:
    return txflow.log_file.read_text(errors="replace")
