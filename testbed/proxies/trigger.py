"""A hook that acts once."""

import threading
from collections.abc import Callable

from testbed.proxies.core import Frame, Verdict


class Trigger[F: Frame]:
    """At the `nth` frame that `matches`, calls `action` (such as `txflow.kill`) and then gives `verdict`."""

    def __init__(
        self,
        matches: Callable[[F], object],
        verdict: Verdict = Verdict.PASS,
        *,
        nth: int = 1,
        action: Callable[[], object] | None = None,
    ) -> None:
        self._matches, self._verdict, self._nth, self._action = matches, verdict, nth, action
        self._lock = threading.Lock()
        self._done = threading.Event()
        self.matched = 0
        self.frame: F | None = None

    def __call__(self, frame: F) -> Verdict:
        with self._lock:
            if not self._matches(frame):
                return Verdict.PASS
            self.matched += 1
            if self.matched != self._nth:
                return Verdict.PASS
        self.frame = frame
        try:
            if self._action:
                self._action()
        finally:
            self._done.set()
        return self._verdict

    @property
    def fired(self) -> bool:
        return self._done.is_set()

    def wait(self, seconds: float = 60) -> F:
        """The frame that set it off."""
        if not self._done.wait(seconds) or self.frame is None:
            raise TimeoutError(f"waited {seconds} s for matching frame number {self._nth}, and saw {self.matched}")
        return self.frame
