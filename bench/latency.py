"""Times each message from the moment it is written to its arrival at a read_committed reader."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from bench.orders import order_number
from testbed.audit import open_reader
from testbed.servers import Kafka

PER_SECOND = 1000
COUNT = 24 * PER_SECOND  # only the second half is timed


@dataclass
class Latency:
    p50_ms: float
    p99_ms: float

    @property
    def score(self) -> float:
        return 1 / self.p99_ms

    def __str__(self) -> str:
        return f"p50 {self.p50_ms:7.1f} ms  p99 {self.p99_ms:7.1f} ms"


def measure_latency(kafka: Kafka, out: str, write: Callable[[int], None]) -> Latency:
    sent: dict[int, float] = {}

    def feed() -> None:
        began = time.monotonic()
        for number in range(1, COUNT + 1):
            time.sleep(max(0, began + number / PER_SECOND - time.monotonic()))
            sent[number] = time.monotonic()
            write(number)

    delays = []
    with closing(open_reader(kafka, out)) as reader:
        write(0)
        if reader.poll(60) is None:
            raise AssertionError("no output")
        threading.Thread(target=feed, daemon=True).start()
        for _ in range(COUNT):
            record = reader.poll(30)
            if record is None:
                raise AssertionError("messages are missing")
            arrived, number = time.monotonic(), order_number(record)
            if number > COUNT // 2:
                delays.append(1000 * (arrived - sent[number]))
    delays.sort()
    return Latency(delays[len(delays) // 2], delays[len(delays) * 99 // 100])
