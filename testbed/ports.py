"""Loopback ports that stay ours while their server is down."""

import random
import socket

LOOPBACK = "127.0.0.1"
# Below the ports that the kernel gives to outgoing connections, one of which could otherwise take a stopped server's.
CANDIDATES = range(15000, 32000)

_reservations: list[socket.socket] = []


def reserve_port() -> int:
    """A free TCP port. Holding its UDP twin until we exit keeps parallel test runs from choosing it too."""
    for port in random.SystemRandom().sample(CANDIDATES, 100):
        twin = socket.socket(type=socket.SOCK_DGRAM)
        try:
            twin.bind((LOOPBACK, port))
            with socket.socket() as trial:
                # A child that another thread forks just now keeps this socket open until it execs.
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind((LOOPBACK, port))
        except OSError:
            twin.close()
        else:
            _reservations.append(twin)
            return port
    raise RuntimeError("found no free port")


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
