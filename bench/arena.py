"""Sets up each kind of workload on a pair of servers, and gives every contender the same input."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from bench import orders
from bench.contenders import LEDGER, SHOP, Contender, Flow, Run
from bench.idle import Idle, measure_idle
from bench.latency import measure_latency
from bench.report import Result
from bench.throughput import Gauge, Throughput, measure_throughput
from bench.writers import SECONDS, Slowdown, Writers, measure_beside
from testbed.servers import Kafka, Postgres
from testbed.servers.mariadb import MariaDB

Field = Mapping[str, Contender]
Results = Iterator[tuple[str, Result]]

ORDERS_COLUMNS = "id bigint PRIMARY KEY, customer text, amount bigint, note text"
OUTBOX_COLUMNS = """id uuid PRIMARY KEY, aggregatetype varchar(255) NOT NULL, aggregateid varchar(255) NOT NULL,
    type varchar(255) NOT NULL, payload jsonb"""
POLLED_COLUMNS = """id bigserial PRIMARY KEY, aggregatetype text, aggregateid text, payload jsonb,
    published boolean NOT NULL DEFAULT false"""
PROBE_EVERY = 5000  # rows, since counting the pending ones would take the machine from the contender


class Arena:
    def __init__(self, kafka: Kafka, postgres: Postgres, mariadb: MariaDB | None = None) -> None:
        self._mariadb = mariadb
        self._kafka, self._postgres, self._db = kafka, postgres, postgres.connect()
        self._names = (f"run{number}" for number in itertools.count())
        self._ledger = postgres.connect(postgres.create_database(LEDGER))
        self._backlogs: dict[int, str] = {}
        self._producer = orders.open_producer(kafka, linger_ms=0)

    def from_topic(self, field: Field, count: int, *, to_table: bool, to_topic: bool) -> Results:
        for label, contender in field.items():
            run = self._new_run(self._backlog(count))
            with self._table("orders", ORDERS_COLUMNS):
                yield label, self._timed(contender, run, count, to_table=to_table, to_topic=to_topic)

    def into_two_databases(self, field: Field, count: int) -> Results:
        for label, contender in field.items():
            self._ledger.execute(f"CREATE TABLE orders ({ORDERS_COLUMNS}) WITH (autovacuum_enabled = false)")
            run = self._new_run(self._backlog(count))
            with self._table("orders", ORDERS_COLUMNS):
                result = self._timed(contender, run, count, to_table=True, to_topic=False, to_ledger=True)
            self._ledger.execute("DROP TABLE orders")
            yield label, result

    def into_mariadb(self, field: Field, count: int) -> Results:
        for label, contender in field.items():
            yield label, self._timed_on_mariadb(contender, self._new_run(self._backlog(count)), count)

    def _timed_on_mariadb(self, contender: Contender, run: Run, count: int) -> Throughput:
        assert run.mariadb
        run.mariadb.sql(None, f"CREATE OR REPLACE DATABASE {SHOP}")
        run.mariadb.sql(SHOP, f"CREATE TABLE orders ({ORDERS_COLUMNS})")
        with run.mariadb.connect(SHOP) as db, db.cursor() as cursor:

            def number(query: str) -> int:
                cursor.execute(query)
                return int(cursor.fetchall()[0][-1])

            gauge = functools.partial(number, "SHOW GLOBAL STATUS LIKE 'Handler_write'")
            audit = functools.partial(number, "SELECT count(*) FROM orders")
            return measure_throughput(lambda: contender.start(run), [gauge], audit, count, contender.warms_up)

    def from_program(self, field: Field, count: int) -> Results:
        """Each contender makes the orders itself."""
        for label, contender in field.items():
            with self._table("orders", ORDERS_COLUMNS), self._source(outbox=False) as nothing:
                yield label, self._timed(contender, self._new_run(nothing), count, to_table=True, to_topic=True)

    def from_outbox(self, field: Field, count: int, per_transaction: int) -> Results:
        with self._source(outbox=True) as table:
            runs = {label: self._new_run(table) for label in field}
            for label, contender in field.items():
                contender.claim_slot(runs[label])
            orders.fill_outbox(self._postgres, table, count, per_transaction)
            for label, contender in field.items():
                yield label, self._timed(contender, runs[label], count, to_table=False, to_topic=True)

    def by_polling(self, field: Field, count: int, *, marked: bool) -> Results:
        for label, contender in field.items():
            run = self._new_run(next(self._names))
            with self._table(run.source, POLLED_COLUMNS):
                orders.fill_polled_outbox(self._postgres, run.source, count, marked=marked)
                yield label, self._timed(contender, run, count, to_table=False, to_topic=True, polled=True)

    def beside_writers(self, field: Field) -> Results:
        for label, contender in field.items():
            with self._table("orders", ORDERS_COLUMNS), self._source(outbox=True) as table:
                result = self._slowdown(contender, self._new_run(table))
            yield label, result

    def _slowdown(self, contender: Contender, run: Run) -> Slowdown:
        """The writers run alone before and after, since their tables grow meanwhile."""
        writers = Writers(self._postgres, run.source, run.dir)
        _, before = writers.write(SECONDS)
        self._db.execute(f"TRUNCATE orders, {run.source}")
        contender.claim_slot(run)
        relay = contender.start(run)
        try:
            beside, behind_s, count = measure_beside(
                writers, relay, lambda: sum(self._kafka.end_offsets(run.out).values())
            )
        finally:
            relay.kill()
        self._postgres.drop_slots()
        _, after = writers.write(SECONDS)
        if (published := orders.audit_topic(self._kafka, run.out)) != count:
            raise AssertionError(f"{count} rows were written, and {published} published")
        return Slowdown((before + after) / 2, beside, behind_s)

    def latency(self, field: Field, *, outbox: bool) -> Results:
        for label, contender in field.items():
            with self._table("orders", ORDERS_COLUMNS), self._source(outbox) as source:
                run = self._new_run(source)
                if outbox:
                    contender.claim_slot(run)
                write = functools.partial(self._insert_one if outbox else self._produce_one, source)
                process = contender.start(run)
                try:
                    result = measure_latency(self._kafka, run.out, write)
                finally:
                    process.kill()
            yield label, result

    def idle(self, flow: Flow, *, outbox: bool) -> Idle:
        """A flow that has never run before, on an empty input."""
        with self._table("orders", ORDERS_COLUMNS), self._source(outbox) as source:
            if flow.name.startswith("poll"):
                self._db.execute(f"ALTER TABLE {source} ADD published boolean")
            return measure_idle(functools.partial(flow.start, self._new_run(source)))

    def _timed(
        self,
        contender: Contender,
        run: Run,
        count: int,
        *,
        to_table: bool,
        to_topic: bool,
        polled: bool = False,
        to_ledger: bool = False,
    ) -> Throughput:
        gauges: list[Gauge] = []
        audits: list[Gauge] = []
        if to_topic:
            partitions = self._kafka.partitions(run.out)
            gauges.append(lambda: sum(self._kafka.end_offsets(run.out, partitions).values()))
            audits.append(lambda: orders.audit_topic(self._kafka, run.out))
        if to_table:
            gauges.append(lambda: self._number("SELECT pg_relation_size('orders')"))
            audits.append(lambda: self._number("SELECT count(*) FROM orders"))
        if to_ledger:
            audits.append(lambda: int(self._ledger.execute("SELECT count(*) FROM orders").fetchall()[0][0]))
        if polled:
            gauges.append(self._cleanup_gauge(run.source, count))
            audits.append(lambda: count - self._number(f"SELECT count(*) FROM {run.source} WHERE NOT published"))
        self._db.execute("CHECKPOINT")
        result = measure_throughput(
            lambda: contender.start(run), gauges, lambda: min(audit() for audit in audits), count, contender.warms_up
        )
        self._kafka.delete(run.out)
        return result

    def _cleanup_gauge(self, table: str, count: int) -> Gauge:
        cleaned = 0

        def gauge() -> int:
            nonlocal cleaned
            while cleaned < count:
                probe = min(cleaned + PROBE_EVERY, count)
                if self._number(f"SELECT count(*) FROM {table} WHERE id = {probe - 1} AND NOT published"):
                    break
                cleaned = probe
            return cleaned

        return gauge

    def _new_run(self, source: str) -> Run:
        name = next(self._names)
        folder = self._kafka.dir / name
        folder.mkdir()
        return Run(self._kafka, self._postgres, name, source, self._kafka.create(f"{name}-out"), folder, self._mariadb)

    def _backlog(self, count: int) -> str:
        if count not in self._backlogs:
            self._backlogs[count] = self._kafka.create(next(self._names))
            orders.fill_topic(self._kafka, self._backlogs[count], count)
        return self._backlogs[count]

    @contextmanager
    def _table(self, name: str, columns: str) -> Iterator[None]:
        self._db.execute(f"CREATE TABLE {name} ({columns}) WITH (autovacuum_enabled = false)")
        yield
        self._db.execute(f"DROP TABLE {name}")

    @contextmanager
    def _source(self, outbox: bool) -> Iterator[str]:
        """An empty outbox table, or else an empty topic."""
        name = next(self._names)
        if outbox:
            with self._table(name, OUTBOX_COLUMNS):
                yield name
                self._postgres.drop_slots()
        else:
            yield self._kafka.create(name)

    def _number(self, query: str) -> int:
        return int(self._db.execute(query).fetchall()[0][0])

    def _insert_one(self, table: str, number: int) -> None:
        values = [orders.customer(number).decode(), orders.order(number).decode()]
        self._db.execute(f"INSERT INTO {table} VALUES (gen_random_uuid(), 'order', %s, 'placed', %s)", values)

    def _produce_one(self, topic: str, number: int) -> None:
        self._producer.produce(topic, orders.order(number), orders.customer(number))
        self._producer.poll(0)
