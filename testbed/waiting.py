"""Waiting with a deadline."""

import time
from collections.abc import Callable


def wait_for(what: str, holds: Callable[[], object], seconds: float = 60, interval: float = 0.05) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(interval)
