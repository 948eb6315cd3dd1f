"""Compares the orders with everything that should have followed from them."""

from collections.abc import Iterator

from demo.story import Entry, entry_of
from testbed.audit import read_committed
from testbed.servers import Kafka, Postgres
from testbed.tally import Tally, tally

ORDER_EVENTS = "outbox.event.order"
INVOICE_EVENTS = "invoices"


def _orders_on(kafka: Kafka, topic: str) -> Iterator[Entry]:
    for record in read_committed(kafka, topic):
        yield entry_of(record.key(), record.value())


def audit(kafka: Kafka, postgres: Postgres) -> tuple[int, dict[str, Tally]]:
    """The number of orders, and the findings. Order counts for each customer."""
    with postgres.connect() as db:

        def rows(query: str) -> list[Entry]:
            return [(customer, (order_id, amount)) for customer, order_id, amount in db.execute(query)]

        orders = rows("SELECT customer, id, amount FROM orders ORDER BY id")
        invoices = rows("""SELECT customer, order_id, invoices.amount
            FROM invoices LEFT JOIN orders ON orders.id = order_id ORDER BY number""")
    tallies = {
        "events": tally(orders, _orders_on(kafka, ORDER_EVENTS)),
        "invoices": tally(orders, invoices),
        "invoice events": tally(orders, _orders_on(kafka, INVOICE_EVENTS)),
    }
    return len(orders), tallies
