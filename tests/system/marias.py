"""A world's database `db` as MariaDB behind ODBC. A test file names this module in `pytest_plugins`."""

import textwrap

import pytest
from stores import BUS, Store


class Maria(Store):
    """It has a table `t (place, n)`, in which `place` shows the order of the inserts."""

    def __init__(self, world, server):
        self.world, self.server = world, server
        self.database = server.create_database(world.name)
        world.env["MARIADB"] = server.connection(self.database)
        self.sql("CREATE TABLE t (place serial, n int CHECK (n >= 0))")

    def flow_file(self, flows, *, kafka=False, options=""):
        resources = f"resources:\n  db: {{type: odbc, connection: '${{MARIADB}}'{options and ', '}{options}}}\n"
        self.file = self.world.flow_file(resources + (BUS if kafka else "") + textwrap.dedent(flows))
        return self.file

    def connect(self):
        return self.server.connect(self.database)

    def sql(self, statement, *parameters):
        return self.server.sql(self.database, statement, *parameters)

    def write(self, steps, *, keys="", options=""):
        """A flow that runs the steps for the queue `in`, with one attempt."""
        head = f"flows:\n  main:\n    input: {{receive: in}}\n    retry: {{attempts: 1}}\n    {keys}\n    steps:\n"
        return self.flow_file(head + textwrap.indent(textwrap.dedent(steps).strip("\n"), " " * 6), options=options)

    def run(self, steps, messages, **settings):
        self.write(steps, **settings)
        self.send("in", messages)
        return self.world.drain(self.file)


@pytest.fixture
def maria(world, mariadb):
    yield Maria(world, mariadb)
    world.kill_processes()
    mariadb.start()
