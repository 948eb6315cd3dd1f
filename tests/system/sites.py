"""Fixtures for flows on queue tables, which need no broker. A test file names this module in `pytest_plugins`."""

import contextlib
import json
import sqlite3
import textwrap
import uuid
from dataclasses import dataclass

import psycopg
import pytest
from world import CRASH_REPORT, CRASH_STATUSES

from testbed.ports import LOOPBACK, reserve_port
from testbed.process import Txflow, run_command

SCHEMA = """
    CREATE TABLE marks (name text);
    CREATE TABLE accounts (id integer PRIMARY KEY, balance integer NOT NULL CHECK (balance >= 0));
    INSERT INTO accounts VALUES (1, 100), (2, 100);
    """


@dataclass(frozen=True)
class Queued:
    key: str | None
    raw: str | None
    headers: dict[str, str | None]


def decode_headers(encoded):
    """A count, and then each name and value after its length."""
    texts, at = [], 4
    while at < len(encoded):
        size = int.from_bytes(encoded[at : at + 4], signed=True)
        texts.append(None if size < 0 else encoded[at + 4 : at + 4 + size].decode(errors="replace"))
        at += 4 + max(size, 0)
    return dict(zip(texts[::2], texts[1::2], strict=True))


def decode(cell):
    return None if cell is None else bytes(cell).decode()


class Database:
    """Has the tables `marks` and `accounts`, and is read by a client that is not txflow."""

    def __init__(self, name, folder, postgres):
        self.is_sqlite = postgres is None
        if self.is_sqlite:
            self.address = str(folder / f"{name}.db")
            self.settings = {"type": "sqlite", "path": self.address}
        else:
            self.address = postgres.url(postgres.create_database(f"t{uuid.uuid4().hex[:8]}"))
            self.settings = {"type": "postgres", "url": self.address}
        self.script(SCHEMA)

    def connect(self):
        """In autocommit mode."""
        if not self.is_sqlite:
            return psycopg.connect(self.address, autocommit=True)
        connection = sqlite3.connect(self.address, timeout=30, isolation_level=None)
        connection.execute("PRAGMA synchronous = OFF")
        return contextlib.closing(connection)

    def script(self, statements):
        with self.connect() as db:
            (db.executescript if self.is_sqlite else db.execute)(statements)

    def rows(self, query):
        with self.connect() as db:
            return db.execute(query).fetchall()

    def marks(self):
        return sorted(name for (name,) in self.rows("SELECT name FROM marks"))

    def balances(self):
        return [balance for (balance,) in self.rows("SELECT balance FROM accounts ORDER BY id")]

    def queue(self, name):
        rows = self.rows(f"SELECT key, value, headers FROM txflow_queue WHERE queue = '{name}' ORDER BY id")
        return [Queued(decode(key), decode(raw), decode_headers(headers or b"")) for key, raw, headers in rows]

    def raws(self, name="out"):
        return [message.raw for message in self.queue(name)]

    def bodies(self, name="out"):
        return [json.loads(raw) for raw in self.raws(name)]

    def codes(self, name="in-dlt"):
        return [letter.headers.get("kafka_dlt-exception-cause-fqcn") for letter in self.queue(name)]

    def causes(self, name="in-dlt"):
        return [letter.headers["kafka_dlt-exception-message"] for letter in self.queue(name)]


class Site(Database):
    """A folder with a flow file, whose database `db` this is."""

    def __init__(self, folder, postgres=None):
        super().__init__("db", folder, postgres)
        self.folder, self.postgres = folder, postgres
        self.file = folder / "flows.yaml"
        self.resources = {"db": self.settings}
        self.env = {"no_proxy": "*"}
        self.processes = []
        self.port = None

    def add_database(self, name):
        database = Database(name, self.folder, self.postgres)
        self.resources[name] = database.settings
        return database

    def listen(self):
        """The address of the `http` inputs of the flows written from now on."""
        self.port = reserve_port()
        return f"{LOOPBACK}:{self.port}"

    def write(self, flow):
        """`flow` is the keys of the flow `main`. By default it reads the queue `in`, with one attempt."""
        flow = textwrap.dedent(flow).strip("\n").rstrip()
        keys = {line.partition(":")[0] for line in flow.splitlines()}
        if "input" not in keys:
            flow += "\ninput: {receive: in, resource: db}"
            flow += "" if "retry" in keys else "\nretry: {attempts: 1}"
        listen = f"listen: {LOOPBACK}:{self.port}\n" if self.port else ""
        self.file.write_text(
            f"resources: {json.dumps(self.resources)}\n{listen}flows:\n  main:\n{textwrap.indent(flow, '    ')}\n"
        )

    def place_of(self, text):
        """How an error names the step on the one line of the flow file that holds `text`."""
        (number,) = (n for n, line in enumerate(self.file.read_text().splitlines(), 1) if text in line)
        return f"{self.file.name}:{number}:"

    def command(self, name, *arguments, stdin=""):
        result = run_command(name, self.file, *arguments, env=self.env, stdin=stdin)
        assert result.returncode not in CRASH_STATUSES and not CRASH_REPORT.search(result.stderr), result.stderr
        return result

    def check(self, flow):
        self.write(flow)
        result = self.command("check", "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["flows"][0]

    def refusal(self, flow):
        self.write(flow)
        result = self.command("check")
        assert result.returncode == 2, result.stdout + result.stderr
        return result.stderr

    def send(self, *messages, queue="in", resource="db"):
        """A string goes as it is, and anything else as JSON."""
        lines = "".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in messages)
        result = self.command("send", resource, queue, stdin=lines)
        assert result.returncode == 0, result.stderr

    def start(self, *options):
        log_file = self.folder / f"{len(self.processes)}.log"
        self.processes.append(Txflow(self.file, *options, env=self.env, log_file=log_file))
        return self.processes[-1]

    def finish(self, txflow):
        """Waits for a drain to succeed, and returns its log."""
        if status := txflow.wait(20):
            raise txflow.failure(f"ended its drain with status {status}")
        return txflow.log

    def drain(self):
        return self.finish(self.start("--drain"))

    def begin(self, flow, *messages):
        """Starts a drain of the messages, and does not wait for it."""
        self.write(flow)
        self.send(*messages)
        return self.start("--drain")

    def run(self, flow, *messages):
        return self.finish(self.begin(flow, *messages))

    def close(self):
        for txflow in self.processes:
            txflow.kill()
            log = txflow.log_file.read_text(errors="replace")
            print(log[-3000:])
            assert txflow.status not in CRASH_STATUSES and not CRASH_REPORT.search(log), log[-8000:]


@pytest.fixture
def sqlite_site(tmp_path):
    with contextlib.closing(Site(tmp_path)) as site:
        yield site


@pytest.fixture
def postgres_site(tmp_path, postgres):
    with contextlib.closing(Site(tmp_path, postgres)) as site:
        yield site


@pytest.fixture(params=["sqlite", "postgres"])
def each_site(request):
    return request.getfixturevalue(f"{request.param}_site")
