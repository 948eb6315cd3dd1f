"""A real Kafka broker and a real PostgreSQL server on loopback, for the length of a `with` block."""

from testbed.servers.kafka import Kafka
from testbed.servers.postgres import Connection, Postgres

__all__ = ["Connection", "Kafka", "Postgres"]
