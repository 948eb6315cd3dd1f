"""A flow that moves money from one database to another and announces each transfer, and the audit of its books."""

import contextlib
import json
import signal
import time
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from moments import Moment, sql_answered, sql_sent
from trial import TAKEOVER_SECONDS
from world import Record

from testbed.audit import open_reader
from testbed.proxies import PostgresProxy, Verdict

ACCOUNTS, PARTITIONS, OPENING_BALANCE = 4, 2, 1_000_000
# Nothing here is idempotent, so a repeat shows. With one attempt, so does any that a fault wrongly costs.
FLOW_FILE = """\
resources:
  payer: {payer}
  payee: {payee}
  bus: {{type: kafka, brokers: "${{KAFKA}}"}}
flows:
  @transfer:
    input: {{receive: @in}}
    retry: {{attempts: 1}}
    workers: {workers}
    steps:
      - {{resource: payer, sql: "UPDATE accounts SET balance = balance - :body.amount WHERE id = :body.account"}}
      - {{resource: payer, sql: "INSERT INTO transfers (n) VALUES (:body.n)"}}
      - {{resource: payee, sql: "UPDATE accounts SET balance = balance + :body.amount WHERE id = :body.account"}}
      - {{resource: payee, sql: "INSERT INTO transfers (n) VALUES (:body.n)"}}
      - send: @out
"""

decides = sql_sent("INSERT INTO txflow_decision")
STEPS = {
    "work sent": Moment(sql_answered("UPDATE accounts")),
    "decision sent": Moment(decides),
    "decision inserted": Moment(sql_answered("INSERT INTO txflow_decision")),
    "prepare sent": Moment(sql_sent("PREPARE TRANSACTION")),
    "prepared": Moment(sql_answered("PREPARE TRANSACTION")),
    "commit sent": Moment(sql_sent("COMMIT"), following=decides),
    "committed": Moment(sql_answered("COMMIT"), following=decides),
    "phase two sent": Moment(sql_sent("COMMIT PREPARED")),
    "phase two done": Moment(sql_answered("COMMIT PREPARED")),
    "decision deleted": Moment(sql_answered("DELETE FROM txflow_decision")),
}


class PostgresBooks:
    """One side of the bank. Another kind of database needs the same methods."""

    def __init__(self, server, name):
        self.server, self.database = server, server.create_database(name)
        self.address = server.url(self.database)
        self.sql("CREATE TABLE accounts (id int PRIMARY KEY, balance bigint); CREATE TABLE transfers (n int)")

    def resource(self, variable):
        return f'{{type: postgres, url: "${{{variable}}}"}}'

    def behind_proxy(self, hook, cleanup):
        return cleanup.enter_context(PostgresProxy(self.server, hook)).url(self.database)

    def sql(self, statement):
        with self.server.connect(self.database) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def prepared(self):
        return [gid for (gid,) in self.sql("SELECT gid FROM pg_prepared_xacts WHERE database = current_database()")]


class Bank(contextlib.ExitStack):
    """The payer's database decides, and the payee's is a branch."""

    def __init__(self, world, payer=None, payee=None, workers=1):
        super().__init__()
        self.world = world
        self.payer = payer or PostgresBooks(world.postgres, f"{world.name}_payer")
        self.payee = payee or PostgresBooks(world.postgres, f"{world.name}_payee")
        self.count = 0
        self.hook = None
        self._seen = set()
        for books in self.payer, self.payee:
            books.sql("INSERT INTO accounts VALUES " + ", ".join(f"({n}, {OPENING_BALANCE})" for n in range(ACCOUNTS)))
        world.topic("in", PARTITIONS)
        world.topic("none")
        self._reader = open_reader(world.kafka, world.topic("out", PARTITIONS))
        self.callback(self._reader.close)
        self.callback(world.kill_processes)
        world.env |= {"PAYER": self.payer.address, "PAYEE": self.payee.address}
        resources = {"payer": self.payer.resource("PAYER"), "payee": self.payee.resource("PAYEE")}
        self.file = world.flow_file(FLOW_FILE.format(workers=workers, **resources))

    def start(self):
        return self.world.start(self.file)

    def start_without_traffic(self):
        """Another flow on the same databases, which claims nothing of the first."""
        text = (
            self.file.read_text()
            .replace(self.world.named("transfer"), "@idle")
            .replace(self.world.named("in"), "@none")
        )
        return self.world.start(self.world.flow_file(text, "idle.yaml"))

    def watch(self):
        """An instance that has moved some money, and whose frames to and from both databases `hook` sees."""
        sides = {"PAYER": self.payer, "PAYEE": self.payee}
        env = {
            name: books.behind_proxy(lambda frame: self.hook and self.hook(frame), self)
            for name, books in sides.items()
        }
        txflow = self.world.start(self.file, env=env).wait_ready(60)
        self.feed()
        self.await_events()
        self.await_settled(txflow)
        return txflow

    def strike(self, moment, verdict=Verdict.PASS, action=None):
        self.hook = trigger = moment.trigger(verdict, action)
        self.feed()
        trigger.wait()

    def kill_at(self, moment):
        txflow = self.watch()
        self.strike(moment, Verdict.CUT, txflow.kill)
        assert txflow.status == -signal.SIGKILL

    def feed(self, count=ACCOUNTS):
        numbers = range(self.count, self.count + count)
        self.count += count
        bodies = ({"n": n, "account": n % ACCOUNTS, "amount": n + 1} for n in numbers)
        self.world.produce("in", [Record(body, partition=body["account"] % PARTITIONS) for body in bodies])

    def new_events(self):
        """No event may come before both of its rows."""
        arrived = {json.loads(r.value())["n"] for r in self._reader.consume(10_000, 0.1) if not r.error()}
        assert not arrived or arrived <= {*self.rows(self.payer)} & {*self.rows(self.payee)}, "an event came early"
        self._seen |= arrived
        return arrived

    def await_events(self, seconds=60):
        deadline = time.monotonic() + seconds
        while len(self._seen) < self.count:
            assert time.monotonic() < deadline, f"{self.count - len(self._seen)} events are missing after {seconds} s"
            self.new_events()

    def await_takeover(self):
        self.feed()
        self.await_events(TAKEOVER_SECONDS)

    def rows(self, books):
        return sorted(n for (n,) in books.sql("SELECT n FROM transfers"))

    def unsettled(self):
        prepared = [gid for books in (self.payer, self.payee) for gid in books.prepared() if gid.startswith("txflow")]
        return [*prepared, *self.payer.sql("SELECT gid FROM txflow_decision")]

    def await_settled(self, txflow):
        txflow.wait_until("every branch to end", lambda: not self.unsettled(), interval=0.2)

    def audit(self):
        moved = self.count * (self.count + 1) // 2
        balances = [int(books.sql("SELECT sum(balance) FROM accounts")[0][0]) for books in (self.payer, self.payee)]
        assert balances == [ACCOUNTS * OPENING_BALANCE + sign * moved for sign in (-1, 1)], "the books disagree"
        events = sorted(body["n"] for body in self.world.bodies("out"))
        assert self.rows(self.payer) == self.rows(self.payee) == events == list(range(self.count)), "the books disagree"
        assert not self.unsettled() and not self.world.read("in-dlt")
        assert not self.payer.sql("SELECT * FROM txflow_heuristic")

    def finish(self, *survivors):
        self.await_events()
        self.await_settled(survivors[0])
        for txflow in survivors:
            assert txflow.terminate() == 0
        self.audit()


def side_by_side(new_bank: Callable[[], Bank], case, moments: Mapping[str, Moment]) -> None:
    """Runs `case(bank, moment)` for each moment at once, since they spend their time waiting for timeouts."""

    def failure_of(name):
        with new_bank() as bank:
            try:
                case(bank, moments[name])
            except Exception:
                return f"=== {name} ({bank.world.name}) ===\n{traceback.format_exc()}"
        return ""

    with ThreadPoolExecutor(len(moments)) as pool:
        failures = "".join(pool.map(failure_of, moments))
    if failures:
        raise AssertionError(failures)


def kill_txflow(bank, moment):
    bank.kill_at(moment)
    successor = bank.start()
    bank.await_takeover()
    bank.finish(successor)


def cut_connection(bank, moment):
    txflow = bank.watch()
    bank.strike(moment, Verdict.CUT)
    bank.finish(txflow)


def freeze_txflow(bank, moment):
    txflow = bank.watch()
    bank.strike(moment, action=txflow.freeze)
    rival = bank.start()
    bank.await_takeover()
    txflow.thaw()
    bank.feed()
    bank.finish(txflow, rival)


def kill_databases(bank, moments):
    """Each side needs a server of its own."""
    txflow = bank.watch()
    for moment in moments.values():
        for books in bank.payer, bank.payee:
            bank.strike(moment, action=books.server.kill)
            books.server.start()
            bank.await_events()
            bank.await_settled(txflow)
    bank.finish(txflow)
