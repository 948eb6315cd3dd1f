"""Measures what a relay costs the application that writes the outbox: pgbench's rate with it and without."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.duels.duel import SCALE
from testbed.child import Child
from testbed.servers import Postgres

SCRIPT = Path(__file__).parent / "writers.sql"
CLIENTS = 16
SECONDS = max(1, round(8 * SCALE))
WARM_UP_S = max(1, round(15 * SCALE))


@dataclass
class Slowdown:
    alone: float  # transactions a second
    beside: float
    behind_s: float  # how long the relay went on after the writers had stopped

    @property
    def share(self) -> float:
        return 1 - self.beside / self.alone

    @property
    def score(self) -> float:
        return 1 / max(self.share, 0.01)

    def __str__(self) -> str:
        rates = f"{self.alone:7,.0f}/s to {self.beside:7,.0f}/s"
        return f"writers {rates}  slowdown {self.share:4.0%}  behind {self.behind_s:4.1f} s"


class Writers:
    """Each transaction inserts an order and its outbox row. Each key has one client, so its order is known."""

    def __init__(self, postgres: Postgres, outbox: str, folder: Path) -> None:
        self._postgres, self._log = postgres, folder / "pgbench.log"
        self._script = folder / SCRIPT.name
        self._script.write_text(SCRIPT.read_text().replace("INTO outbox", f"INTO {outbox}"))
        self._runs = 0

    def write(self, seconds: int) -> tuple[int, float]:
        """Gives the transactions, and their rate."""
        self._runs += 1
        with self._postgres.connect() as db:
            db.execute("CHECKPOINT")
        load = [
            "-n",
            "-M",
            "prepared",
            f"-c{CLIENTS}",
            f"-T{seconds}",
            f"-Dn={self._runs}0000000",
            f"-Dclients={CLIENTS}",
        ]
        pgbench = Child(
            [self._postgres.programs / "pgbench", *load, "-f", self._script, self._postgres.url()], self._log
        )
        status = pgbench.wait(seconds + 60)
        figures = re.search(r"actually processed: (\d+).*tps = ([\d.]+)", pgbench.log, re.DOTALL)
        if status or not figures:
            raise pgbench.failure("failed")
        return int(figures[1]), float(figures[2])


def measure_beside(writers: Writers, relay: Child, sent: Callable[[], int]) -> tuple[float, float, int]:
    """Gives the writers' rate, how long the relay went on after them, and all the rows written.

    `sent` counts transaction markers too, so only its standing still shows the end.
    """

    def await_quiet(count: int) -> float:
        began = changed_at = time.monotonic()
        relay.wait_until("it to catch up", lambda: sent() >= count, seconds=120)
        last = None
        while time.monotonic() - changed_at < 1 or last is None:
            if (now := sent()) != last:
                last, changed_at = now, time.monotonic()
            time.sleep(0.05)
        return changed_at - began

    count, _ = writers.write(WARM_UP_S)
    await_quiet(count)
    more, beside = writers.write(SECONDS)
    return beside, await_quiet(count + more), count + more
