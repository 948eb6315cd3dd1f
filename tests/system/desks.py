"""Fixtures for worlds that have no broker, and so start in no time. A module names this one in `pytest_plugins`."""

import contextlib
import sqlite3
import textwrap
import uuid

import pytest
from world import World

SQLITE = "type: sqlite, path: shop.db"
POSTGRES = "type: postgres, url: '${DATABASE_URL}'"


class Desk(World):
    """A folder and the database `db`: on PostgreSQL if given a server, and otherwise on SQLite."""

    def __init__(self, folder, postgres=None):
        self.postgres, self.folder, self.processes = postgres, folder, []
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.database = postgres and postgres.create_database(self.name)
        self.env = {"DATABASE_URL": postgres.url(self.database)} if postgres else {}

    def flow_file(self, text, name="flows.yaml"):
        resources = f"resources:\n  db: {{{POSTGRES if self.postgres else SQLITE}}}\n"
        return super().flow_file(resources + textwrap.dedent(text), name)

    def connect(self):
        if self.postgres:
            return super().connect()
        return contextlib.closing(sqlite3.connect(self.folder / "shop.db", timeout=30, isolation_level=None))

    def sql(self, statement):
        with self.connect() as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def column(self, query):
        return [value for (value,) in self.sql(query)]

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM {table}")[0][0]

    def dead_letters(self):
        """The bytes and the error of each."""
        letters = self.sql("SELECT value, error FROM txflow_dead_letter ORDER BY id")
        return [(value.encode() if isinstance(value, str) else value, error) for value, error in letters]

    def deliver(self, name, content):
        """The file appears whole, as from a careful sender."""
        path, partial = self.folder / name, self.folder / "partial"
        path.parent.mkdir(exist_ok=True)
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        return partial.replace(path)

    def listing(self, folder):
        return sorted(path.name for path in self.folder.glob(f"{folder}/*"))


def open_desk(folder, postgres=None):
    desk = Desk(folder, postgres)
    yield desk
    desk.kill_processes()
    print(desk.logs())  # pytest shows it after a failure
    if postgres:
        postgres.start()
    desk.assert_no_crash()


@pytest.fixture
def desk(tmp_path):
    yield from open_desk(tmp_path)


@pytest.fixture
def postgres_desk(tmp_path, postgres):
    yield from open_desk(tmp_path, postgres)


@pytest.fixture(params=["sqlite", "postgres"])
def either_desk(request, tmp_path):
    yield from open_desk(tmp_path, request.getfixturevalue("postgres") if request.param == "postgres" else None)
