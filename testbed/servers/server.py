"""What the two servers share: a temporary folder, and the ways to break them."""

import shutil
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from testbed.child import Child


class Server(ABC):
    dir: Path
    process: Child

    @abstractmethod
    def _launch(self) -> Child:
        """Makes a new store in `dir` and starts the server on it."""

    @abstractmethod
    def _serving(self) -> bool: ...

    def __enter__(self) -> Self:
        self.dir = Path(tempfile.mkdtemp(prefix=f"txflow-{type(self).__name__.lower()}-"))
        try:
            self.process = self._launch()
            self._wait_until_serving()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if hasattr(self, "process"):
            self.kill()
        shutil.rmtree(self.dir)

    def _wait_until_serving(self) -> None:
        self.process.wait_until(f"{type(self).__name__} to serve", self._serving, seconds=120)

    def start(self) -> None:
        """Brings the server back, with its data and ports, from a kill or a freeze. Harmless if it is up."""
        if self.process.running:
            self.thaw()
        else:
            self.process.restart()
        self._wait_until_serving()

    def kill(self) -> None:
        """A crash: the next start has to recover."""
        self.process.kill()

    def freeze(self) -> None:
        """Connections stay open, and nothing answers."""
        self.process.freeze()

    def thaw(self) -> None:
        self.process.thaw()
