"""Reads the SQLite file with a client of its own, which shares nothing with txflow."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from demo.progress import Counts
from demo.story import Entry, entry_of
from testbed.tally import Tally, tally

ORDER_EVENTS = "shipping"
INVOICE_EVENTS = "invoices"


class Books:
    def __init__(self, database: Path) -> None:
        self._db = sqlite3.connect(database, timeout=30)

    def count(self) -> Counts:
        queue = "SELECT count(*) FROM txflow_queue WHERE queue = ?"
        query = f"SELECT (SELECT count(*) FROM orders), ({queue}), (SELECT count(*) FROM invoices), ({queue})"
        return Counts(*self._db.execute(query, [ORDER_EVENTS, INVOICE_EVENTS]).fetchall()[0])

    def audit(self, confirmed: list[Entry]) -> dict[str, Tally]:
        """Compares what the customers were told with everything that should have followed."""
        found = {
            "orders": self._rows("SELECT customer, id, amount FROM orders ORDER BY rowid"),
            "events": self._queue(ORDER_EVENTS),
            "invoices": self._rows("SELECT customer, order_id, amount FROM invoices ORDER BY rowid"),
            "invoice events": self._queue(INVOICE_EVENTS),
        }
        return {name: tally(confirmed, entries) for name, entries in found.items()}

    def close(self) -> None:
        self._db.close()

    def _rows(self, query: str) -> Iterator[Entry]:
        for customer, order_id, amount in self._db.execute(query):
            yield customer, (order_id, amount)

    def _queue(self, name: str) -> Iterator[Entry]:
        for key, body in self._db.execute("SELECT key, value FROM txflow_queue WHERE queue = ? ORDER BY id", [name]):
            yield entry_of(key, body)
