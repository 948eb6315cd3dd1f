"""A proxy in front of PostgreSQL, for plain, pipelined, COPY and replication traffic."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from testbed.ports import reserve_port
from testbed.proxies.core import Dialect, Frame, Proxy, Verdict, Wire
from testbed.servers.postgres import Postgres, url_for

REQUEST_KINDS = {
    b"B": "Bind",
    b"C": "Close",
    b"c": "CopyDone",
    b"D": "Describe",
    b"d": "CopyData",
    b"E": "Execute",
    b"F": "FunctionCall",
    b"f": "CopyFail",
    b"H": "Flush",
    b"P": "Parse",
    b"p": "Password",
    b"Q": "Query",
    b"S": "Sync",
    b"X": "Terminate",
}
RESPONSE_KINDS = {
    b"1": "ParseComplete",
    b"2": "BindComplete",
    b"3": "CloseComplete",
    b"A": "NotificationResponse",
    b"C": "CommandComplete",
    b"c": "CopyDone",
    b"D": "DataRow",
    b"d": "CopyData",
    b"E": "ErrorResponse",
    b"G": "CopyInResponse",
    b"H": "CopyOutResponse",
    b"I": "EmptyQueryResponse",
    b"K": "BackendKeyData",
    b"N": "NoticeResponse",
    b"n": "NoData",
    b"R": "Authentication",
    b"S": "ParameterStatus",
    b"s": "PortalSuspended",
    b"T": "RowDescription",
    b"t": "ParameterDescription",
    b"W": "CopyBothResponse",
    b"Z": "ReadyForQuery",
}
# The last response to each request, when nothing fails.
FINAL_RESPONSES = {
    "Parse": {"ParseComplete"},
    "Bind": {"BindComplete"},
    "Close": {"CloseComplete"},
    "Describe": {"RowDescription", "NoData"},
    "Execute": {"CommandComplete", "EmptyQueryResponse", "PortalSuspended"},
    "Startup": {"ReadyForQuery"},
    "Query": {"ReadyForQuery"},
    "FunctionCall": {"ReadyForQuery"},
    "Sync": {"ReadyForQuery"},
}
ENCRYPTION_REQUESTS = {80877103, 80877104}  # SSL and GSS
CANCEL_REQUEST = 80877102
HEADER_SIZE = 5
FLUSH = b"H\0\0\0\4"


@dataclass(kw_only=True, eq=False)
class PostgresFrame(Frame):
    """`kind` is the message's name in PostgreSQL's manual, such as "Execute"; the first is "Startup" or "Cancel"."""

    sql: str = ""  # of the statement that the frame carries, refers to, feeds or answers
    tag: str = ""  # of a CommandComplete, such as "COMMIT" or "INSERT 0 1"
    startup: Mapping[str, str] = field(repr=False)  # the connection's: database, application_name, replication


def _read_typed(wire: Wire, kinds: Mapping[bytes, str]) -> tuple[str, bytes]:
    header = wire.read(HEADER_SIZE)
    return kinds.get(header[:1], header[:1].decode("latin-1")), header + wire.read(int.from_bytes(header[1:]) - 4)


def _strings(body: bytes, count: int) -> list[str]:
    return [text.decode(errors="replace") for text in body.split(b"\0", count)[:count]]


class _PostgresDialect(Dialect[PostgresFrame]):
    def __init__(self) -> None:
        self._startup: dict[str, str] = {}
        self._statements: dict[str, str] = {}
        self._portals: dict[str, str] = {}
        self._latest_sql = ""
        self._unanswered: deque[PostgresFrame] = deque()
        self._lock = threading.Lock()

    def read_request(self, client: Wire) -> PostgresFrame:
        if not self._startup:
            return self._read_startup(client)
        kind, data = _read_typed(client, REQUEST_KINDS)
        sql = self._sql_of(kind, data[HEADER_SIZE:])
        return PostgresFrame(kind=kind, is_request=True, data=data, sql=sql, startup=self._startup)

    def _read_startup(self, client: Wire) -> PostgresFrame:
        while True:
            header = client.read(8)
            body, code = client.read(int.from_bytes(header[:4]) - 8), int.from_bytes(header[4:])
            if code not in ENCRYPTION_REQUESTS:
                break
            client.write(b"N")
        if code == CANCEL_REQUEST:
            return PostgresFrame(kind="Cancel", is_request=True, data=header + body, startup={})
        words = _strings(body, body.count(b"\0") - 1)
        self._startup = dict(zip(words[::2], words[1::2], strict=True))
        return PostgresFrame(kind="Startup", is_request=True, data=header + body, startup=self._startup)

    def _sql_of(self, kind: str, body: bytes) -> str:
        match kind:
            case "Parse":
                statement, sql = _strings(body, 2)
                self._statements[statement] = sql
                return sql
            case "Bind":
                portal, statement = _strings(body, 2)
                self._portals[portal] = self._statements.get(statement, "")
                return self._portals[portal]
            case "Describe" | "Close":
                named = self._statements if body.startswith(b"S") else self._portals
                return named.get(_strings(body[1:], 1)[0], "")
            case "Execute" | "Query":
                (text,) = _strings(body, 1)
                self._latest_sql = text if kind == "Query" else self._portals.get(text, "")
                return self._latest_sql
            case "CopyData" | "CopyDone" | "CopyFail":
                return self._latest_sql
            case _:
                return ""

    def forwarding(self, request: PostgresFrame) -> None:
        with self._lock:
            if request.kind in FINAL_RESPONSES:
                self._unanswered.append(request)
            elif request.kind.startswith("Copy") and self._unanswered and self._unanswered[-1].kind == "Sync":
                self._unanswered.pop()  # the server ignores the Sync that followed a COPY's Execute

    def read_response(self, server: Wire) -> PostgresFrame:
        kind, data = _read_typed(server, RESPONSE_KINDS)
        request = self._answered_by(kind)
        return PostgresFrame(
            kind=kind,
            is_request=False,
            data=data,
            request=request,
            sql=request.sql if request else "",
            tag=_strings(data[HEADER_SIZE:], 1)[0] if kind == "CommandComplete" else "",
            startup=self._startup,
        )

    def _answered_by(self, kind: str) -> PostgresFrame | None:
        with self._lock:
            while self._unanswered:
                request = self._unanswered[0]
                if kind in FINAL_RESPONSES[request.kind]:
                    return self._unanswered.popleft()
                if kind != "ReadyForQuery":
                    return request
                self._unanswered.popleft()  # after an error the server skips everything up to the next Sync
            return None

    def flush_request(self) -> bytes:
        return FLUSH


class PostgresProxy(Proxy[PostgresFrame]):
    def __init__(self, postgres: Postgres, hook: Callable[[PostgresFrame], Verdict | None] | None = None) -> None:
        super().__init__(reserve_port(), postgres.port, hook)

    def url(self, database: str = "postgres") -> str:
        return url_for(self.port, database)

    def _new_dialect(self) -> Dialect[PostgresFrame]:
        return _PostgresDialect()
