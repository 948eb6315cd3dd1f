"""PostgreSQL's statistics on a queue or a journal are always out of date. The work must not depend on them."""

import pytest
from stores import Store, numbered
from versions import on_each_postgres_in_long_runs

from testbed.waiting import wait_for

BACKLOG = 30_000
FILL_QUEUE = """
    INSERT INTO txflow_queue (queue, due, value)
    SELECT '{queue}', {due}, convert_to(json_build_object('n', n)::text, 'UTF8') FROM generate_series(0, {count} - 1) n
"""
STALE = {
    "none": "SELECT",
    "of an empty table": "ANALYZE txflow_queue",
    "of another queue": FILL_QUEUE.format(queue="other", due=0, count=300) + "; ANALYZE txflow_queue",
    "of delayed messages": FILL_QUEUE.format(queue="in", due="n + 1", count=300) + "; ANALYZE txflow_queue",
    "of a backlog": FILL_QUEUE.format(queue="in", due=0, count=300) + "; ANALYZE txflow_queue",
}
FLOW = """
    flows:
      @main:
        input: {receive: in}
        batch: {max_messages: 500}
        steps:
          - sql: INSERT INTO t (n) VALUES (:body.n)
    """


def rows_read(world, table):
    """A server process reports its counts as it ends."""
    others = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    wait_for("txflow's connections to end", lambda: not world.sql(others))
    return world.sql("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = %s", table)[0][0]


def prepare_queue(world, statistics, count, due=0):
    store = Store(world, "postgres")
    world.drain(store.flow_file(FLOW))
    world.sql("ALTER TABLE txflow_queue SET (autovacuum_enabled = false)")
    world.sql(f"{STALE[statistics]}; DELETE FROM txflow_queue")
    world.sql(FILL_QUEUE.format(queue="in", due=due, count=count))
    return store


@on_each_postgres_in_long_runs
@pytest.mark.parametrize("statistics", STALE)
def test_a_queues_backlog_is_not_read_again_for_each_batch(world, statistics):
    store = prepare_queue(world, statistics, BACKLOG)
    world.drain(store.file)
    assert store.numbers() == list(range(BACKLOG))
    assert rows_read(world, "txflow_queue") < 5 * BACKLOG, "too many rows were read"


def test_nor_is_a_backlog_of_delayed_messages(world):
    store = prepare_queue(world, "none", BACKLOG, due="1 + n / 100")
    world.drain(store.file)
    assert store.numbers() == list(range(BACKLOG))
    assert rows_read(world, "txflow_queue") < 8 * BACKLOG, "too many rows were read"


def test_nor_is_one_that_tail_prints(world):
    store = prepare_queue(world, "none", BACKLOG)
    assert len(store.tail("in")) == BACKLOG
    assert rows_read(world, "txflow_queue") < 5 * BACKLOG, "too many rows were read"


def test_a_journal_is_read_and_trimmed_without_reading_those_of_other_flows(world):
    store = Store(world, "postgres")
    world.topic("out")
    flow = FLOW.replace("{receive: in}", "{receive: in, resource: db}") + "      - {send: @out, resource: bus}"
    world.drain(store.flow_file(flow, kafka=True))
    fill = "INSERT INTO txflow_journal SELECT '{}', 'bus', n, 0, 0 FROM generate_series({}) n"
    world.sql("ALTER TABLE txflow_journal SET (autovacuum_enabled = false)")
    world.sql(fill.format(world.named("main"), "-300, -1") + "; ANALYZE txflow_journal")
    world.sql("DELETE FROM txflow_journal WHERE seq < 0; " + fill.format("other", f"1, {BACKLOG}"))
    store.send("in", numbered(1200))
    world.drain(store.file)
    assert world.bodies("out") == numbered(1200)
    assert rows_read(world, "txflow_journal") < BACKLOG, "too many rows were read"
