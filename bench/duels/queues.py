"""On SQLite, a queue to a table and a second queue. The baselines are variants of the same flow."""

import os
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

from bench import orders
from bench.contenders import HERE
from bench.duels.duel import SCALE, Duel, require
from bench.duels.stopwatch import time_to_exit
from bench.idle import Idle, measure_idle
from bench.throughput import Throughput
from testbed.process import run_command

BACKLOG = int(1_000_000 * SCALE)
UNBATCHED_BACKLOG = int(10_000 * SCALE)  # each of these waits for the disk


class QueueDuel(Duel):
    @property
    def _database(self) -> Path:
        return self.folder / "shop.db"

    def drain(self, flow: str, count: int) -> Throughput:
        backlog = self._backlog(count)
        self._remove_database()
        shutil.copyfile(backlog, self._database)
        os.sync()
        lap = time_to_exit(partial(self.start_flow, flow, "--drain"))
        self._audit(count)
        return lap.throughput(count)

    def idle(self) -> Idle:
        self._remove_database()
        return measure_idle(partial(self.start_flow, "queue"))

    def _remove_database(self) -> None:
        for file in self.folder.glob("shop.db*"):
            file.unlink()

    def _backlog(self, count: int) -> Path:
        """A database whose queue holds this many orders, made once."""
        backlog = self.folder / f"backlog-{count}.db"
        if not backlog.exists():
            self._remove_database()
            lines = b"\n".join(map(orders.order, range(count))).decode()
            sent = run_command("send", HERE / "flows" / "queue.yaml", "shop", "placed", env=self.env, stdin=lines)
            if sent.returncode:
                raise RuntimeError(f"txflow send failed:\n{sent.stderr}")
            with closing(sqlite3.connect(self._database)) as db:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._database.rename(backlog)
        return backlog

    def _audit(self, count: int) -> None:
        with closing(sqlite3.connect(self._database)) as db:
            rows = db.execute("SELECT count(*), min(id), max(id) FROM orders WHERE amount = id % 997 + 1").fetchone()
            require("the table's count, first and last", rows, (count, 0, count - 1))
            queues = db.execute("SELECT queue, count(*) FROM txflow_queue GROUP BY queue").fetchall()
            require("the queues", queues, [("stored", count)])
            for number, (body,) in enumerate(db.execute("SELECT value FROM txflow_queue ORDER BY id")):
                if not body.startswith(b'{"id":%d,' % number):
                    raise AssertionError(f"message {number} of the second queue is {body!r}")


class Queue(QueueDuel):
    baseline = "txflow, a transaction a message"
    target = 20

    def run_txflow(self) -> Throughput:
        return self.drain("queue", BACKLOG)

    def run_baseline(self) -> Throughput:
        return self.drain("queue-unbatched", UNBATCHED_BACKLOG)


class Try(QueueDuel):
    baseline = "txflow, without try"
    target = 0.9  # no cost, less the noise

    def run_txflow(self) -> Throughput:
        return self.drain("queue-try", BACKLOG)

    def run_baseline(self) -> Throughput:
        return self.drain("queue", BACKLOG)
