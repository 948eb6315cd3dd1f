"""Compares the orders with everything that should have followed from them."""

import json
from collections.abc import Iterator

from testbed.audit import read_committed, tally
from testbed.servers import Kafka, Postgres

ORDER_EVENTS = "outbox.event.order"
INVOICE_EVENTS = "invoices"


def _orders_on(kafka: Kafka, topic: str) -> Iterator[tuple[str, tuple[int, int]]]:
    for record in read_committed(kafka, topic):
        order = json.loads(record.value() or b"{}")
        yield (record.key() or b"").decode(), (order.get("id"), order.get("amount"))


def audit(kafka: Kafka, postgres: Postgres) -> bool:
    """Prints the findings, and returns whether all is well. Order counts for each customer."""
    with postgres.connect() as db:

        def rows(query: str) -> list[tuple[str, tuple[int, int]]]:
            return [(customer, (order_id, amount)) for customer, order_id, amount in db.execute(query)]

        orders = rows("SELECT customer, id, amount FROM orders ORDER BY id")
        invoices = rows("""SELECT customer, order_id, invoices.amount
            FROM invoices LEFT JOIN orders ON orders.id = order_id ORDER BY number""")
    tallies = {
        "events": tally(orders, _orders_on(kafka, ORDER_EVENTS)),
        "invoices": tally(orders, invoices),
        "invoice events": tally(orders, _orders_on(kafka, INVOICE_EVENTS)),
    }
    print(f"{'':16}{'found':>8}{'lost':>8}{'duplicated':>12}{'reordered':>12}{'unexpected':>12}")
    print(f"{'orders':16}{len(orders):8,}")
    for name, t in tallies.items():
        print(f"{name:16}{t.found:8,}{t.lost:8,}{t.duplicated:12,}{t.reordered:12,}{t.unexpected:12,}")
    return all(t.clean for t in tallies.values())
