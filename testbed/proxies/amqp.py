"""AMQP 1.0, without TLS. A frame's kind is its performative."""

from collections.abc import Callable

from testbed.ports import LOOPBACK, reserve_port
from testbed.proxies.core import Dialect, Frame, Proxy, Verdict, Wire

PERFORMATIVES = dict(
    enumerate(["open", "begin", "attach", "flow", "transfer", "disposition", "detach", "end", "close"], 0x10)
)
DISCHARGE = b"\x00\x53\x77\x00\x53\x32"


def _read(wire: Wire, is_request: bool) -> Frame:
    data = wire.read(8)
    if data.startswith(b"AMQP"):
        return Frame(kind="protocol", is_request=is_request, data=data)
    data += wire.read(int.from_bytes(data[:4]) - 8)
    kind = PERFORMATIVES.get(data[10], "sasl") if len(data) > 8 else "heartbeat"
    return Frame(kind="discharge" if DISCHARGE in data else kind, is_request=is_request, data=data)


class _Amqp(Dialect[Frame]):
    def read_request(self, client: Wire) -> Frame:
        return _read(client, True)

    def read_response(self, server: Wire) -> Frame:
        return _read(server, False)

    def forwarding(self, request: Frame) -> None:
        pass


class AmqpProxy(Proxy[Frame]):
    def __init__(self, server_port: int, hook: Callable[[Frame], Verdict | None] | None = None) -> None:
        super().__init__(reserve_port(), server_port, hook)
        self.url = f"amqp://{LOOPBACK}:{self.port}"

    def _new_dialect(self) -> _Amqp:
        return _Amqp()
