"""A world's database `db` as either SQLite or PostgreSQL, for what must work alike on both."""

import json
import sqlite3
import textwrap
from contextlib import closing

KINDS = ["sqlite", "postgres"]
BUS = "  bus: {type: kafka, brokers: '${KAFKA}', create_topics: {partitions: 1}}\n"


class Store:
    """It has a table `t (place, n)`, in which `place` shows the order of the inserts."""

    def __init__(self, world, kind):
        self.world, self.kind = world, kind
        self.path = world.folder / "shop.db"
        if kind == "sqlite":
            self.sql("PRAGMA journal_mode = WAL")
        place = "integer PRIMARY KEY" if kind == "sqlite" else "serial"
        self.sql(f"CREATE TABLE t (place {place}, n int CHECK (n >= 0))")

    def flow_file(self, flows, *, kafka=False, options=""):
        where = "path: shop.db" if self.kind == "sqlite" else "url: '${DATABASE_URL}'"
        resources = f"resources:\n  db: {{type: {self.kind}, {where}{options and ', '}{options}}}\n"
        self.file = self.world.flow_file(resources + (BUS if kafka else "") + textwrap.dedent(flows))
        return self.file

    def connect(self):
        """In autocommit mode, for a `with` block."""
        if self.kind == "sqlite":
            return closing(sqlite3.connect(self.path, timeout=30, isolation_level=None))
        return self.world.connect()

    def sql(self, statement):
        with self.connect() as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def numbers(self):
        return [n for (n,) in self.sql("SELECT n FROM t ORDER BY place")]

    def count(self):
        return self.sql("SELECT count(*) FROM t")[0][0]

    def send(self, queue, messages):
        """With `txflow send`. Bytes go as they are, and anything else as JSON."""
        lines = [m.decode(errors="surrogateescape") if isinstance(m, bytes) else json.dumps(m) for m in messages]
        result = self.world.command("send", self.file, "db", queue, stdin="\n".join(lines))
        assert result.returncode == 0, result.stderr

    def tail(self, queue):
        result = self.world.command("tail", self.file, "db", queue, "--drain")
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    def values(self, queue):
        """Read without txflow's help, delayed ones included."""
        return [value for (value,) in self.sql(f"SELECT value FROM txflow_queue WHERE queue = '{queue}' ORDER BY id")]

    def bodies(self, queue):
        return [json.loads(value) for value in self.values(queue)]


def numbered(*bounds):
    return [{"n": n} for n in range(*bounds)]


def kill_while_working(store, feed, kills=4, each=600):
    """Each start gets new messages from `feed`, and is killed once it has committed some. Returns their number."""
    for kill in range(kills):
        before = store.count()
        feed(numbered(kill * each, (kill + 1) * each))
        txflow = store.world.start(store.file)
        txflow.wait_until("progress", lambda before=before: store.count() > before + 20, interval=0.002)
        txflow.kill()
    return kills * each
