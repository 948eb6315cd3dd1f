"""PgBouncer in transaction mode, in front of every database of a PostgreSQL server."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import psycopg

from testbed import ROOT, TOOLS_PATH
from testbed.child import Child
from testbed.ports import LOOPBACK, listening, reserve_port
from testbed.servers.postgres import Connection, Postgres, unprivileged_user, url_for
from testbed.servers.server import Server

UNPACKED = ROOT / ".deps" / "pgbouncer"


def pgbouncer_program() -> str | None:
    return shutil.which("pgbouncer", path=f"{UNPACKED}/usr/sbin:{TOOLS_PATH}:/usr/sbin")


class PgBouncer(Server):
    def __init__(self, postgres: Postgres, settings: Mapping[str, object] | None = None) -> None:
        self.port = reserve_port()
        self._postgres, self._settings = postgres, settings or {}

    def _launch(self) -> Child:
        self.dir.chmod(0o755)
        (self.dir / "users").write_text('"postgres" ""\n')
        settings = {
            "listen_addr": LOOPBACK,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "trust",
            "auth_file": self.dir / "users",
            "pool_mode": "transaction",
            "server_round_robin": 1,  # so that a client seldom gets the same server process twice
            **self._settings,
        }
        lines = ["[databases]", f"* = host={LOOPBACK} port={self._postgres.port}", "[pgbouncer]"]
        config = self.dir / "pgbouncer.ini"
        config.write_text("\n".join([*lines, *(f"{key} = {value}" for key, value in settings.items()), ""]))
        # It refuses root, and another user may not be able to reach the project's folder.
        for file in Path(pgbouncer_program() or "pgbouncer"), *UNPACKED.glob("usr/lib/*/*.so.*"):
            shutil.copy(file, self.dir)
        command = [self.dir / "pgbouncer", config]
        return Child(command, self.dir / "log", env={"LD_LIBRARY_PATH": self.dir}, user=unprivileged_user())

    def _serving(self) -> bool:
        return listening(self.port)

    def url(self, database: str) -> str:
        return url_for(self.port, database)

    def connect(self, database: str) -> Connection:
        return psycopg.connect(self.url(database), autocommit=True)
