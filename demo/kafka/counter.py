"""Counts the rows and the committed records so far."""

import psycopg
from confluent_kafka import Consumer

from demo.kafka.audit import INVOICE_EVENTS, ORDER_EVENTS
from demo.progress import Counts
from testbed.audit import open_reader
from testbed.servers import Kafka, Postgres


class _TopicCounter:
    """Counts committed records as they come. Offsets would also count aborted ones and transaction markers."""

    def __init__(self, kafka: Kafka, topic: str) -> None:
        self._kafka, self._topic = kafka, topic
        self._reader: Consumer | None = None
        self._count = 0

    def count(self) -> int:
        if self._reader is None and self._kafka.partitions(self._topic):
            self._reader = open_reader(self._kafka, self._topic)
        if self._reader is not None:
            self._count += sum(not record.error() for record in self._reader.consume(100_000, 0.02))
        return self._count

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()


class Counter:
    def __init__(self, kafka: Kafka, postgres: Postgres) -> None:
        self._db = postgres.connect()
        self._events, self._invoice_events = _TopicCounter(kafka, ORDER_EVENTS), _TopicCounter(kafka, INVOICE_EVENTS)

    def count(self) -> Counts:
        # Downstream first, so that no column runs ahead of the one that feeds it.
        invoice_events, invoices = self._invoice_events.count(), self._rows("invoices")
        events, orders = self._events.count(), self._rows("orders")
        return Counts(orders, events, invoices, invoice_events)

    def _rows(self, table: str) -> int:
        try:
            return int(self._db.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0])
        except psycopg.errors.UndefinedTable:
            return 0

    def close(self) -> None:
        self._events.close()
        self._invoice_events.close()
        self._db.close()
