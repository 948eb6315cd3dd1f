"""Shows how far the orders have got."""

import time
from collections.abc import Callable
from dataclasses import astuple, dataclass


@dataclass
class Counts:
    orders: int = 0
    events: int = 0
    invoices: int = 0
    invoice_events: int = 0


class Progress:
    def __init__(self, count: Callable[[], Counts]) -> None:
        self._count = count
        self._began = time.monotonic()
        self.counts = Counts()
        print(f"\n{'':6}{'orders':>10}{'events':>10}{'invoices':>10}{'invoice events':>16}")

    def show(self, remark: str = "") -> None:
        self.counts = self._count()
        figures = "{:10,}{:10,}{:10,}{:16,}".format(*astuple(self.counts))
        print(f"{time.monotonic() - self._began:4.1f} s{figures}   {remark}".rstrip(), flush=True)
