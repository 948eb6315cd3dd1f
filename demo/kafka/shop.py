"""The application. It knows nothing of Kafka or txflow: it writes each order and its outbox row in one transaction."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from psycopg.types.json import Jsonb

from testbed.servers import Postgres

ORDERS_PER_SECOND = 500
CUSTOMERS = 20
# The application's own tables, as in examples/orders.yaml. It needs them before txflow has ever run.
SCHEMA = """
    CREATE TABLE orders (id bigint PRIMARY KEY, customer text NOT NULL, amount numeric NOT NULL);
    CREATE TABLE outbox (
        id uuid PRIMARY KEY, aggregatetype text NOT NULL, aggregateid text NOT NULL, type text NOT NULL, payload jsonb)
"""


class Shop:
    """Takes orders in the background for the length of a `with` block."""

    def __init__(self, postgres: Postgres) -> None:
        self._db = postgres.connect()
        self._db.execute(SCHEMA)
        self._closing = threading.Event()
        self._thread = ThreadPoolExecutor(1)
        self.orders = 0

    def place_order(self) -> None:
        number = self.orders + 1
        order = {"id": number, "customer": f"customer-{number % CUSTOMERS}", "amount": number % 97 + 1}
        with self._db.transaction():
            self._db.execute("INSERT INTO orders VALUES (%(id)s, %(customer)s, %(amount)s)", order)
            self._db.execute(
                "INSERT INTO outbox VALUES (gen_random_uuid(), 'order', %s, 'placed', %s)",
                [order["customer"], Jsonb(order)],
            )
        self.orders = number

    def __enter__(self) -> Self:
        self._trading = self._thread.submit(self._trade)
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._trading.result()
        self._db.close()

    def _trade(self) -> None:
        while not self._closing.wait(1 / ORDERS_PER_SECOND):
            self.place_order()
