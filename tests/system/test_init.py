"""The project that `txflow init` writes works as it says, on SQLite and on servers."""

import http.client
import json
import re
from contextlib import closing

import pytest

from testbed.ports import LOOPBACK, reserve_port

ORDER = {"id": 1, "amount": 25}
ON_POSTGRES = "    type: postgres\n    url: ${DATABASE_URL}\n"
KAFKA = "  bus:\n    type: kafka\n    brokers: ${KAFKA}\n    create_topics: true\n"


@pytest.fixture
def project(world):
    result = world.command("init", world.folder / "shop")
    assert result.returncode == 0, result.stderr
    return world.folder / "shop" / "flow.yaml"


def post(address, order):
    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request("POST", "/orders", json.dumps(order), {"Content-Type": "application/x-www-form-urlencoded"})
        response = connection.getresponse()
        return response.status, response.read()


def assert_invoices_an_order(world, project, resource):
    address = f"{LOOPBACK}:{reserve_port()}"
    txflow = world.start(project, env={"LISTEN": address}).wait_ready()
    status, body = post(address, ORDER)
    assert (status, json.loads(body)) == (201, ORDER)
    assert post(address, {"id": 2, "amount": -1})[0] == 400
    assert post(address, ORDER)[0] == 409

    def tail():
        return world.command("tail", project, resource, "invoices", "--drain").stdout

    txflow.wait_until("the invoice", tail)
    assert txflow.terminate() == 0
    assert tail() == json.dumps(ORDER) + "\n"


def test_the_project_runs_as_written(world, project):
    assert world.command("check", project, "--connect").returncode == 0
    assert_invoices_an_order(world, project, "shop")
    assert (project.parent / "shop.db").is_file()


@pytest.mark.parametrize("with_kafka", [False, True], ids=["PostgreSQL", "PostgreSQL and Kafka"])
def test_the_project_moves_by_changing_its_resources_alone(world, project, with_kafka):
    """No other test uses the topics `orders` and `invoices` on this broker."""
    head, flows = project.read_text().split("\nflows:\n")
    head, changes = re.subn(r" +type: sqlite\n +path: .*\n", ON_POSTGRES, head)
    assert changes == 1
    project.write_text(f"{head}{KAFKA if with_kafka else ''}\nflows:\n{flows}")
    assert_invoices_an_order(world, project, "bus" if with_kafka else "shop")
    assert world.sql("SELECT * FROM orders") == world.sql("SELECT * FROM invoices") == [(1, 25)]
    assert not (project.parent / "shop.db").exists()


def test_init_overwrites_nothing(world, project):
    project.write_text("mine")
    result = world.command("init", project.parent)
    assert (result.returncode, project.read_text()) == (1, "mine")
    assert "exists" in result.stderr
