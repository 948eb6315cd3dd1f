"""Times a program that ends by itself."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil

from bench.throughput import Throughput
from testbed.child import Child

LIMIT_S = 600
INTERVAL_S = 0.02


@dataclass
class Lap:
    seconds: float
    cpu_s: float
    machine_s: float
    peak_mb: float
    log: str

    def throughput(self, count: int) -> Throughput:
        return Throughput(count / self.seconds, 1e6 * self.cpu_s / count, 1e6 * self.machine_s / count, self.peak_mb)


def _machine_s() -> float:
    times = psutil.cpu_times()
    return times.user + times.system + times.softirq


def time_to_exit(start: Callable[[], Child], server: Child | None = None) -> Lap:
    """CPU and memory are the program's own, or those of the `server` that it drives."""
    began, machine_before = time.monotonic(), _machine_s()
    process = start()
    watched = psutil.Process((server or process).pid)
    cpu_s, peak = 0.0, 0
    try:
        while process.running:
            if time.monotonic() - began > LIMIT_S:
                raise process.failure(f"still runs after {LIMIT_S} s")
            with contextlib.suppress(psutil.NoSuchProcess):
                times = watched.cpu_times()
                cpu_s, peak = times.user + times.system, max(peak, watched.memory_info().rss)
            time.sleep(INTERVAL_S)
        seconds = time.monotonic() - began
    finally:
        process.kill()
    if process.status:
        raise process.failure(f"exited with status {process.status}")
    return Lap(seconds, cpu_s, _machine_s() - machine_before, peak / 1e6, process.log)
