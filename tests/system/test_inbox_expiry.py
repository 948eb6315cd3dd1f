"""`dedupe` forgets an id after `keep`, and no sooner."""

import time

import pytest
from stores import KINDS, Store, numbered

FLOWS = """
    flows:
      main:
        input: {{receive: in}}
        steps:
          - dedupe: body.n
            {keep}
          - sql: INSERT INTO t (n) VALUES (:body.n)
    """


@pytest.fixture(params=KINDS)
def store(request, world):
    return Store(world, request.param)


def add_ids(store, flow, count, days_old):
    """Those of several ages lie mixed in the order of the keys."""
    sqlite = store.kind == "sqlite"
    identity = f"CAST(n || '/{days_old}' AS {'blob' if sqlite else 'bytea'})"
    claimed = f"datetime('now', '-{days_old} days')" if sqlite else f"now() - interval '{days_old} days'"
    store.sql(
        f"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}) "
        f"INSERT INTO txflow_inbox SELECT '{flow}', {identity}, {claimed} FROM numbers"
    )


def ids(store, flow="main"):
    return store.sql(f"SELECT count(*) FROM txflow_inbox WHERE flow = '{flow}'")[0][0]


def test_only_this_flows_ids_of_more_than_thirty_days_go(store):
    store.world.drain(store.flow_file(FLOWS.format(keep="")))
    for flow, days_old in ("main", 31), ("main", 29), ("other", 400), ("main", 45):
        add_ids(store, flow, 20_000, days_old)
    instances = [store.world.start(store.file) for _ in range(2)]
    instances[0].wait_until("the sweep", lambda: ids(store) <= 20_000)
    assert [txflow.wait_ready().terminate() for txflow in instances] == [0, 0]
    assert (ids(store), ids(store, "other")) == (20_000, 20_000)
    assert not any("warn" in txflow.log for txflow in instances)


def test_a_drain_sweeps_too_and_the_longest_keep_counts(store):
    store.flow_file(FLOWS.format(keep="keep: 3d\n          - {dedupe: body.m, keep: 1d}"))
    store.world.drain(store.file)
    add_ids(store, "main", 10, 2)
    add_ids(store, "main", 100, 4)
    store.world.drain(store.file)
    assert ids(store) == 10


def test_an_id_is_a_repeat_until_it_expires_although_the_sweeper_dies(store):
    store.flow_file(FLOWS.format(keep="keep: 2s"))
    first = store.world.start(store.file).wait_ready()
    first.wait_until("its lease", lambda: store.sql("SELECT 1 FROM txflow_lease WHERE name = 'inbox/main'"))
    second = store.world.start(store.file).wait_ready()
    sent = time.monotonic()
    store.send("in", numbered(3) * 2)
    second.wait_until("the messages", lambda: store.count() == 3)
    first.kill()
    second.wait_until("the expiry", lambda: ids(store) == 0)
    assert time.monotonic() - sent >= 2
    store.send("in", numbered(3))
    second.wait_until("the messages again", lambda: store.numbers() == [0, 1, 2] * 2)
