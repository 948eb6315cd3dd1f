"""What these workloads share."""

import os
import tempfile
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path

from bench.contenders import HERE
from bench.idle import Idle
from bench.throughput import Throughput
from testbed.child import Child
from testbed.process import Txflow

# Shrinks files, backlogs and durations, as for profiling.
SCALE = float(os.environ.get("BENCH_SCALE", "1"))


class Duel(ABC):
    """Every run starts from empty tables, and is audited once the clock has stopped."""

    baseline: str
    target: float  # txflow's least ratio to the baseline

    def __init__(self, cleanup: ExitStack) -> None:
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="txflow-bench-")))
        self.env: dict[str, object] = {"FOLDER": self.folder}

    @abstractmethod
    def run_txflow(self) -> Throughput: ...

    @abstractmethod
    def run_baseline(self) -> Throughput: ...

    @abstractmethod
    def idle(self) -> Idle: ...

    def start_flow(self, name: str, *options: str) -> Txflow:
        return Txflow(HERE / "flows" / f"{name}.yaml", *options, env=self.env, log_file=self.folder / "txflow.log")

    def start_tool(self, *command: object) -> Child:
        return Child(command, self.folder / "tool.log")


def require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"{what}: found {found}, and expected {expected}")
