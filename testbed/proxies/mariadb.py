"""A proxy for MariaDB's protocol, without TLS or compression."""

from collections.abc import Callable
from dataclasses import dataclass

from testbed.ports import reserve_port
from testbed.proxies.core import Dialect, Frame, Proxy, Verdict, Wire
from testbed.servers.mariadb import MariaDB, connection_for

COMMANDS = {0x01: "Quit", 0x03: "Query", 0x16: "Prepare", 0x17: "Execute", 0x19: "Close", 0xFA: "Bulk"}
OWN_CAPABILITIES = 28  # bytes after the end of the version, in the greeting
BULK_COMMANDS = 0x04
LATEST_STATEMENT = b"\xff" * 4


@dataclass(kw_only=True, eq=False)
class MariaDBFrame(Frame):
    """One packet. `sql` is that of the statement which it runs or answers, and empty for any other."""

    sql: str = ""


def _read_packet(wire: Wire) -> bytes:
    head = wire.read(4)
    return head + wire.read(int.from_bytes(head[:3], "little"))


class _MariaDBDialect(Dialect[MariaDBFrame]):
    def __init__(self) -> None:
        self._prepared: dict[bytes, str] = {}
        self._request: MariaDBFrame | None = None

    def read_request(self, client: Wire) -> MariaDBFrame:
        data = _read_packet(client)
        kind = COMMANDS.get(data[4], "Other") if data[3] == 0 else "Other"
        sql = data[5:].decode(errors="replace") if kind == "Query" else ""
        if kind == "Prepare":
            self._prepared[LATEST_STATEMENT] = data[5:].decode(errors="replace")
        elif kind in ("Execute", "Bulk"):
            sql = self._prepared.get(data[5:9], "")
        return MariaDBFrame(kind=kind, is_request=True, data=data, sql=sql)

    def forwarding(self, request: MariaDBFrame) -> None:
        self._request = request

    def read_response(self, server: Wire) -> MariaDBFrame:
        data, request = _read_packet(server), self._request
        kind = {b"\x01\x00": "OK", b"\x01\xff": "Error"}.get(data[3:5], "Rows")
        if request and request.kind == "Prepare" and kind == "OK":
            self._prepared[data[5:9]] = self._prepared[LATEST_STATEMENT]
        return MariaDBFrame(kind=kind, is_request=False, data=data, request=request, sql=request.sql if request else "")


def hide_bulk_commands(frame: MariaDBFrame) -> None:
    """A hook that makes the server's greeting that of one which takes no arrays, as some routers do."""
    if not frame.is_request and frame.request is None:
        greeting = bytearray(frame.data)
        greeting[greeting.index(0, 5) + OWN_CAPABILITIES] &= ~BULK_COMMANDS
        frame.data = bytes(greeting)


class MariaDBProxy(Proxy[MariaDBFrame]):
    def __init__(self, server: MariaDB, hook: Callable[[MariaDBFrame], Verdict | None] | None = None) -> None:
        super().__init__(reserve_port(), server.port, hook)

    def _new_dialect(self) -> Dialect[MariaDBFrame]:
        return _MariaDBDialect()

    def connection(self, database: str, user: str = "root") -> str:
        return connection_for(self.port, database, user)
