"""What the two demos share: when to kill, and how to end."""

import json
import random
import sys
import time
from collections.abc import Callable, Mapping
from typing import NoReturn

from demo.progress import Progress
from testbed.process import Txflow
from testbed.tally import Tally

KILLS = 4
BUSY_TICKS = 2
PATIENCE_S = 60

# The customer, whose orders must stay in order, and the order's id and amount.
Entry = tuple[str, tuple[int, int]]


def entry_of(key: bytes | None, body: bytes | None) -> Entry:
    order = json.loads(body or b"{}")
    return (key or b"").decode(), (order.get("id"), order.get("amount"))


def watch_until_busy(txflow: Txflow, progress: Progress, tick_s: float) -> None:
    """Returns once newer orders have gone all the way for a while, so that each kill interrupts real work."""
    earlier_orders, deadline = progress.counts.orders, time.monotonic() + PATIENCE_S
    busy_ticks = 0
    while busy_ticks < BUSY_TICKS:
        time.sleep(tick_s)
        progress.show()
        busy_ticks += progress.counts.invoice_events > earlier_orders
        if not txflow.running:
            raise txflow.failure(f"exited with status {txflow.wait()}")
        if time.monotonic() > deadline:
            raise txflow.failure(f"did not catch up in {PATIENCE_S} s")
    time.sleep(random.uniform(0, tick_s / 2))


def verdict(placed: int, tallies: Mapping[str, Tally]) -> int:
    """Prints the audit's findings, and returns the exit status."""
    print(f"{'':16}{'found':>8}{'lost':>8}{'duplicated':>12}{'reordered':>12}{'unexpected':>12}")
    print(f"{'placed':16}{placed:8,}")
    for name, t in tallies.items():
        print(f"{name:16}{t.found:8,}{t.lost:8,}{t.duplicated:12,}{t.reordered:12,}{t.unexpected:12,}")
    clean = all(t.clean for t in tallies.values())
    print(f"\nAfter {KILLS} kills, nothing is lost, duplicated or reordered." if clean else "\nThe audit FAILED.")
    return 0 if clean else 1


def tell(story: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(story())
    except (RuntimeError, OSError) as error:
        sys.exit(f"\nThe demo failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
