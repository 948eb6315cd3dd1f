"""The demo passes with nothing but Python's standard library, and its audit can fail."""

import os
import subprocess
import sys
from contextlib import closing

from stores import Store

from demo.books import Books
from demo.story import KILLS, verdict
from testbed import ROOT
from testbed.tally import Tally


def test_the_demo_passes_without_any_package():
    command = [sys.executable, "-S", "-m", "demo"]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("kill -9") == KILLS
    assert "nothing is lost" in result.stdout


def test_the_audit_sees_a_lost_and_a_repeated_order(world):
    store = Store(world, "sqlite")
    store.sql("CREATE TABLE orders AS SELECT 'ann' AS customer, 1 AS id, 5 AS amount")
    store.sql("CREATE TABLE invoices AS SELECT customer, id AS order_id, amount FROM orders, (VALUES (1), (2))")
    store.sql("CREATE TABLE txflow_queue (id, queue, key, value)")
    with closing(Books(store.path)) as books:
        tallies = books.audit([("ann", (1, 5))])
    assert (tallies["orders"], tallies["events"]) == (Tally(1), Tally(0, lost=1))
    assert tallies["invoices"] == Tally(2, duplicated=1)
    assert verdict(1, tallies) == 1
