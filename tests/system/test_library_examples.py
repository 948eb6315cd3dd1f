"""Builds examples/c against the installed library, and runs each program."""

import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from letters import code_of
from world import Record

from testbed import ROOT
from testbed.child import Child, environment
from testbed.process import txflow_program


def run(*command, cwd, env=None, status=0):
    result = subprocess.run(command, cwd=cwd, env=environment(env), capture_output=True, text=True, timeout=90)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    folder = shutil.copytree(ROOT / "examples" / "c", prefix / "examples")
    run("cmake", "--install", txflow_program().parent, "--prefix", prefix, cwd=folder)
    flags = {"CFLAGS": os.environ.get("CFLAGS", "") + " -Werror"}
    run("make", cwd=folder, env=flags | {"PKG_CONFIG_PATH": next(prefix.rglob("txflow.pc")).parent})
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=folder, env=flags)
    run("cmake", "--build", "build", cwd=folder)
    return folder


@pytest.fixture
def world(world):
    """The examples name their own topics, each another."""
    world.named = str
    return world


def values(world, topic):
    return [(record.key(), record.value()) for record in world.read(topic)]


def test_send(folder, world):
    run("./send", "hello", "world", cwd=folder, env=world.env)
    assert values(world, "greetings") == [(None, b"hello"), (None, b"world")]


def test_sql_and_send(folder, world):
    run("./sql_and_send", "17", "25.00", cwd=folder, env=world.env)
    assert "orders_amount_check" in run("./sql_and_send", "18", "-1", cwd=folder, env=world.env, status=1)
    assert world.sql("SELECT id, amount FROM orders") == [(17, 25)]
    assert values(world, "orders-placed") == [(b"17", b"25.00")]


def test_propagation(folder, world):
    assert "no room" not in run("./propagation", "ann", cwd=folder, env=world.env)
    assert "no room" in run("./propagation", "bob", cwd=folder, env=world.env)
    assert "trips_pkey" in run("./propagation", "bob", cwd=folder, env=world.env, status=1)
    names = [world.sql(f"SELECT array_agg(name ORDER BY name) FROM {t}")[0][0] for t in ("attempts", "trips", "rooms")]
    assert names == [["ann", "bob", "bob"], ["ann", "bob"], ["ann"]]


def test_record_listener(folder, world):
    orders = [{"id": 1, "amount": 5}, {"id": 2, "amount": 0}, {"id": 3, "amount": 7}]
    world.topic("orders-to-bill")
    world.produce("orders-to-bill", orders)
    program = Child([folder / "build" / "record_listener"], world.folder / "log", env=world.env, cwd=folder)
    world.processes.append(program)
    program.wait_until("the last order", lambda: len(world.read("orders-billed")) == 2)
    os.kill(program.pid, signal.SIGINT)
    assert program.wait() == 0
    assert world.bodies("orders-billed") == [orders[0], orders[2]]
    assert world.sql("SELECT * FROM invoices ORDER BY 1") == [(1, 5), (3, 7)]
    assert [code_of(letter) for letter in world.read("orders-to-bill-dlt")] == ["23514"]


def test_batch_listener(folder, world):
    world.sql("CREATE TABLE sensors (name text PRIMARY KEY); INSERT INTO sensors VALUES ('roof')")
    world.topic("sensor-readings")
    world.produce("sensor-readings", [Record(value, "roof") for value in ("1.5", "warm", b"\xff", "3")])
    run("./batch_listener", cwd=folder, env=world.env)
    assert world.sql("SELECT * FROM readings ORDER BY 2") == [("roof", 1.5), ("roof", 3)]
    assert world.sql("SELECT reading FROM rejects ORDER BY 1") == [(b"warm",), (b"\xff",)]


def test_libpq(folder, world):
    run("./libpq", cwd=folder, env=world.env)
    world.drain(folder / "libpq.yaml")
    run("./libpq", cwd=folder, env=world.env, status=1)
    assert world.sql("SELECT name FROM members ORDER BY 1") == [("ann",), ("bob",)]
    assert world.bodies("members-joined") == [{"name": "ann"}, {"name": "bob"}]


def test_step_and_feed(folder, tmp_path):
    for last in "50", "1000":
        run("./step_and_feed", last, cwd=folder, env={"NUMBERS_DB": tmp_path / "db"})
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        lucky = [number for (number,) in database.execute("SELECT number FROM lucky")]
    assert lucky == [number for number in range(1001) if sum(map(int, str(number))) == 7]
    assert "libtxflow" not in run("readelf", "-d", "step_and_feed", cwd=folder)
