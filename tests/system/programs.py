"""The C programs of tests/library, as a plugin. `make library-programs` builds them."""

import os
import uuid
from pathlib import Path

import pytest

from testbed import ROOT
from testbed.child import Child

BUILDS = {
    "address": Path(os.environ.get("TXFLOW_TEST_BUILD") or ROOT / "build/test"),
    "threads": Path(os.environ.get("TXFLOW_THREADS_BUILD") or ROOT / "build/threads"),
}
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "quarantine_size_mb=16",
    "LSAN_OPTIONS": f"suppressions={ROOT}/tests/library/leaks.supp print_suppressions=0",
    "TSAN_OPTIONS": f"suppressions={ROOT}/tests/library/threads.supp halt_on_error=1 atexit_sleep_ms=0",
}

# A test runs under AddressSanitizer. With this mark, it also runs under ThreadSanitizer.
threaded = pytest.mark.parametrize("sanitizer", list(BUILDS), indirect=True)


class Programs:
    """`name` is "transactions" or "listeners". A program gets the world's environment, and its name as $WORLD."""

    def __init__(self, world, sanitizer):
        self.world, self.sanitizer = world, sanitizer

    def start(self, name, *arguments, env=None) -> Child:
        """The world kills it in the end, and fails the test if it has crashed or a sanitizer has spoken."""
        program = BUILDS[self.sanitizer] / "tests" / f"library_{name}"
        assert program.is_file(), f"{program} does not exist: run `make library-programs`"
        env = {**self.world.env, "WORLD": self.world.name, **SANITIZER_OPTIONS, **(env or {})}
        child = Child([program, *map(str, arguments)], self.world.folder / f"{uuid.uuid4().hex[:6]}.log", env=env)
        self.world.processes.append(child)
        return child

    def run(self, name, *arguments, env=None, status=0, seconds=90) -> str:
        """It must exit with `status`. Returns its output and its log."""
        child = self.start(name, *arguments, env=env)
        if (actual := child.wait(seconds)) != status:
            raise child.failure(f"ended with status {actual}, not {status}")
        return child.log


@pytest.fixture
def sanitizer(request):
    return getattr(request, "param", "address")


@pytest.fixture
def programs(world, sanitizer):
    return Programs(world, sanitizer)
