"""Runs the txflow program: build/txflow, or the one that $TXFLOW names."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from testbed import ROOT
from testbed.child import Child, environment


def txflow_program() -> Path:
    program = Path(os.environ.get("TXFLOW") or ROOT / "build" / "txflow").resolve()
    if not program.is_file():
        raise FileNotFoundError(f"{program} does not exist: run `make`")
    return program


class Txflow(Child):
    """`txflow run FLOW_FILE OPTIONS`, started at once. Leaving a `with` block kills it."""

    def __init__(
        self, flow_file: Path, *options: str, env: Mapping[str, object] | None = None, log_file: Path | None = None
    ) -> None:
        if log_file is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="txflow-log-")
            log_file = Path(self._scratch.name) / "log"
        super().__init__([txflow_program(), "run", flow_file, *options], log_file, env=env)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def wait_for_log(self, pattern: str, seconds: float = 30) -> None:
        """Waits until the log of the latest start matches a regular expression."""
        self.wait_until(f"/{pattern}/ in its log", lambda: re.search(pattern, self.log), seconds, interval=0.01)

    def wait_ready(self, seconds: float = 30) -> Self:
        self.wait_for_log(r"\bready\b", seconds)
        return self


def drain(flow_file: Path, *options: str, env: Mapping[str, object] | None = None, seconds: float = 90) -> str:
    """Runs `txflow run --drain`, which must succeed, and returns its log."""
    with Txflow(flow_file, "--drain", *options, env=env) as txflow:
        if status := txflow.wait(seconds):
            raise txflow.failure(f"ended its drain with status {status}")
        return txflow.log


def run_command(
    *arguments: object, env: Mapping[str, object] | None = None, stdin: str = "", seconds: float = 60
) -> subprocess.CompletedProcess[str]:
    """Runs a command that ends by itself, such as `check` or `send`, whatever its exit status."""
    return subprocess.run(
        [txflow_program(), *map(str, arguments)],
        env=environment(env),
        input=stdin,
        capture_output=True,
        text=True,
        errors="surrogateescape",
        timeout=seconds,
        check=False,
    )
