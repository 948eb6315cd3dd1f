"""What txflow costs while there is nothing to do."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil

from testbed.process import Txflow

IDLE_S = 3


@dataclass
class Idle:
    ready_s: float
    memory_mb: float


def measure_idle(start: Callable[[], Txflow]) -> Idle:
    began = time.monotonic()
    with start() as txflow:
        txflow.wait_ready()
        ready_s = time.monotonic() - began
        time.sleep(IDLE_S)
        return Idle(ready_s, psutil.Process(txflow.pid).memory_info().rss / 1e6)
