"""Runs the scenarios of tests/library/transactions*.c, as a plugin."""

import contextlib
import os
import signal

import pytest
from stores import KINDS, Store

from testbed.proxies import KafkaProxy

on_postgres = pytest.mark.parametrize("scene", ["postgres"], indirect=True)
on_each_database = pytest.mark.parametrize("scene", KINDS, indirect=True)


class Scene:
    """The broker `bus` with the topic `out` and, given a `kind`, the database `db`."""

    def __init__(self, programs, kind, cleanup):
        self.programs, self.world, self.kind, self.cleanup = programs, programs.world, kind, cleanup
        self.env = {"OUT": self.world.topic("out")}
        if kind:
            self.store = Store(self.world, kind)
            self.store.sql("CREATE TABLE accounts (id int PRIMARY KEY)")
            self.store.sql("CREATE TABLE cards (account int REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)")
            self.env |= {"SQLITE": self.store.path} if kind == "sqlite" else {}
        else:
            self.env["KAFKA_ALONE"] = "yes"

    def start(self, scenario, *, bus="", rules="", flows=""):
        """`bus` and `rules` are further keys of the broker and of `transactions`."""
        where = "path: shop.db" if self.kind == "sqlite" else "url: '${DATABASE_URL}'"
        db = f"  db: {{type: {self.kind}, {where}}}\n" if self.kind else ""
        file = self.world.flow_file(
            f"resources:\n{db}  bus: {{type: kafka, brokers: '${{KAFKA}}', {bus}}}\n"
            f"transactions: {{id: @program, {rules}}}\n{flows}"
        )
        self.child = self.programs.start("transactions", scenario, file, env=self.env)

    def finish(self):
        if status := self.child.wait(60):
            raise self.child.failure(f"ended with status {status}")

    def run(self, scenario, **keys):
        self.start(scenario, **keys)
        self.finish()

    @contextlib.contextmanager
    def paused_at(self, place):
        self.child.wait_until(place, lambda: f"paused at {place}\n" in self.child.log, interval=0.01)
        yield
        if self.child.running:
            os.kill(self.child.pid, signal.SIGUSR1)

    def watch_kafka(self):
        """Puts a proxy before the broker. `ids` fills with each transactional id that is initialised."""
        self.ids, self.refused_ids, self.fault = [], [], lambda _: None

        def hook(frame):
            if frame.kind == "InitProducerId" and frame.request:
                body = frame.request.data[15 + len(frame.client_id) :]  # which starts with the id's length plus one
                refused = any(frame.data[13:15])
                (self.refused_ids if refused else self.ids).append(body[1 : body[0]].decode())
            return self.fault(frame)

        self.env["KAFKA"] = self.cleanup.enter_context(KafkaProxy(self.world.kafka, hook)).brokers

    def sent(self):
        return self.world.bodies("out")

    def assert_committed(self, numbers):
        assert self.sent() == numbers
        assert not self.kind or self.store.numbers() == numbers


@pytest.fixture
def scene(request, programs):
    """With Kafka alone, unless the test has one of the marks above."""
    with contextlib.ExitStack() as cleanup:
        yield Scene(programs, getattr(request, "param", None), cleanup)
