"""A MariaDB server whose `root` needs no password, and the ODBC connection string that reaches it."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pymysql

from testbed import TOOLS_PATH
from testbed.child import Child
from testbed.ports import LOOPBACK, reserve_port
from testbed.servers.postgres import unprivileged_user
from testbed.servers.server import Server

DRIVER = "MariaDB Unicode"
SERVER_PATH = f"{TOOLS_PATH}:/usr/sbin"
SETTINGS = {
    "bind-address": LOOPBACK,
    "skip-name-resolve": "on",
    "character-set-server": "utf8mb4",
    "max-connections": 500,
}
MODEST_SETTINGS = {"innodb-buffer-pool-size": "64M", "innodb-log-file-size": "16M"}
BENCHMARK_SETTINGS = {"innodb-buffer-pool-size": "2G", "innodb-log-file-size": "2G"}
SCRIPTS = ["mysql_system_tables.sql", "mysql_performance_tables.sql", "mysql_system_tables_data.sql"]


def has_odbc_driver(name: str) -> bool:
    drivers = Path("/etc/odbcinst.ini")
    return drivers.exists() and f"[{name}]" in drivers.read_text()


def has_mariadb() -> bool:
    return has_odbc_driver(DRIVER) and shutil.which("mariadbd", path=SERVER_PATH) is not None


def _server() -> Path:
    if not (program := shutil.which("mariadbd", path=SERVER_PATH)):
        raise RuntimeError("found no mariadbd: run `make servers`")
    return Path(program).resolve()


def connection_for(port: int, database: str, user: str = "root") -> str:
    return f"DRIVER={{{DRIVER}}};SERVER={LOOPBACK};PORT={port};DATABASE={database};UID={user}"


class MariaDB(Server):
    def __init__(self, settings: Mapping[str, object] | None = None, *, benchmark: bool = False) -> None:
        self.port = reserve_port()
        sizes = BENCHMARK_SETTINGS if benchmark else MODEST_SETTINGS
        self._settings = {"port": self.port, **SETTINGS, **sizes, **(settings or {})}

    def _launch(self) -> Child:
        user, data, log = unprivileged_user(), self.dir / "data", self.dir / "log"
        data.mkdir()
        if user:
            for folder in self.dir, data:
                os.chown(folder, user.pw_uid, user.pw_gid)
        places = {"datadir": data, "tmpdir": self.dir, "socket": self.dir / "socket", "pid-file": self.dir / "pid"}
        options = ["--no-defaults", *(f"--{key}={value}" for key, value in (places | self._settings).items())]
        # mariadb-install-db needs programs that come only with the package that starts a service.
        shared = _server().parents[1] / "share"
        scripts = [next(shared.glob(f"m*/m*{name.removeprefix('mysql')}")).read_text() for name in SCRIPTS]
        script = self.dir / "bootstrap.sql"
        script.write_text(
            "\n".join(["CREATE DATABASE mysql;", "USE mysql;", "SET @auth_root_socket = NULL;", *scripts])
        )
        command = ["sh", "-c", 'exec "$@" <"$0"', script, _server(), *options, "--bootstrap"]
        maker = Child(command, log, cwd=self.dir, user=user)
        if maker.wait(120):
            raise maker.failure("failed")
        return Child([_server(), *options], log, cwd=self.dir, user=user)

    def _serving(self) -> bool:
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True

    def connection(self, database: str, user: str = "root") -> str:
        return connection_for(self.port, database, user)

    def connect(self, database: str | None = None) -> pymysql.Connection[pymysql.cursors.Cursor]:
        """In autocommit mode."""
        return pymysql.connect(host=LOOPBACK, port=self.port, user="root", database=database, autocommit=True)

    def sql(self, database: str | None, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        """On a new connection, so that it also works after the server has been restarted."""
        with self.connect(database) as db, db.cursor() as cursor:
            cursor.execute(statement, parameters or None)
            return list(cursor.fetchall())

    def create_database(self, name: str) -> str:
        self.sql(None, f"CREATE DATABASE `{name}`")
        return name
