"""A polled table on either database, and the audit of what came of its rows."""

import json

import pytest
from stores import Store

from testbed.audit import Tally, tally

KEYS = 8
# Parametrizes `postgres` too, so that the same tests run on both versions.
on_each_database = pytest.mark.parametrize(
    ("kind", "postgres"),
    [("sqlite", "usual_postgres"), ("postgres", "usual_postgres"), ("postgres", "postgres18")],
    indirect=["postgres"],
    ids=["sqlite", "postgres", "postgres18"],
)
FLOW = """
flows:
  @{name}:
    input: {{outbox: events, mode: poll, {keys}}}
    {flow_keys}
    steps: [{steps}]
"""


class Polled(Store):
    """The table `events` has rows `{"n": number}` under a few keys. On SQLite it reuses the ids of deleted rows."""

    def __init__(self, world, kind, columns="", *, id_type=None):
        super().__init__(world, kind)
        id_type = id_type or ("integer PRIMARY KEY" if kind == "sqlite" else "bigserial PRIMARY KEY")
        self.sql(f"CREATE TABLE events (id {id_type}, aggregateid text, payload text{columns and ', '}{columns})")
        self.expected = []

    def flow(self, keys="cleanup: delete", steps="send: @out", flow_keys="", name="relay"):
        return self.flow_file(FLOW.format(name=name, keys=keys, steps=steps, flow_keys=flow_keys), kafka=True)

    def feed(self, count, *, id_of=None, db=None):
        """`id_of` is SQL that makes an id from `n`."""
        first = len(self.expected)
        self.expected += [(f"k{n % KEYS}", n) for n in range(first, first + count)]
        (db.execute if db else self.sql)(
            f"WITH RECURSIVE s (n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM s WHERE n < {first + count - 1}) "
            f"INSERT INTO events ({'id, ' if id_of else ''}aggregateid, payload) "
            f"""SELECT {f"{id_of}, " if id_of else ""}'k' || (n % {KEYS}), '{{"n": ' || n || '}}' FROM s"""
        )

    def drain(self, **options):
        return self.world.drain(self.file, **options)

    def pending(self, condition="true"):
        return self.sql(f"SELECT count(*) FROM events WHERE {condition}")[0][0]

    def audit(self):
        found = [(r.key().decode(), json.loads(r.value())["n"]) for r in self.world.read("out")]
        assert (in_kafka := tally(self.expected, found)) == Tally(len(self.expected)), f"in Kafka: {in_kafka}"

    def check(self, *options):
        result = self.world.command("check", self.file, *options)
        return result.returncode, result.stdout + result.stderr
