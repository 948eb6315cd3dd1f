"""A child process that logs to a file, can be killed, frozen and started again, and does not outlive us."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from testbed.waiting import wait_for

# The kernel signals a child when the *thread* that started it ends, so one lasting thread starts them all.
_spawner = ThreadPoolExecutor(1, "spawner")
_SETPRIV = shutil.which("setpriv")


class Child:
    def __init__(
        self,
        command: Sequence[object],
        log_file: Path,
        *,
        env: Mapping[str, object] | None = None,
        cwd: Path | None = None,
        user: pwd.struct_passwd | None = None,
        kill_signal: signal.Signals = signal.SIGKILL,
    ) -> None:
        """Starts `command`, with `env` added to our own environment."""
        self.name = Path(str(command[0])).name
        self.log_file = log_file
        tether = [_SETPRIV, "--pdeathsig", kill_signal.name.removeprefix("SIG")] if _SETPRIV else []
        self._command = [*tether, *map(str, command)]
        self._env = environment(env)
        self._cwd, self._user, self._kill_signal = cwd, user, kill_signal
        self._spawn()

    def _spawn(self) -> None:
        with self.log_file.open("ab") as log:
            self._log_start = log.tell()
            self._process = _spawner.submit(
                lambda: subprocess.Popen(
                    self._command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self._env,
                    cwd=self._cwd,
                    user=self._user.pw_uid if self._user else None,
                    group=self._user.pw_gid if self._user else None,
                )
            ).result()

    def restart(self) -> None:
        """Starts the same command again, after killing it if it still runs."""
        self.kill()
        self._spawn()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def status(self) -> int | None:
        """None while it runs; negative for a signal."""
        return self._process.poll()

    @property
    def log(self) -> str:
        """Standard output and error since the latest start. `log_file` has the earlier ones too."""
        return self.log_file.read_bytes()[self._log_start :].decode(errors="replace")

    def wait_until(self, what: str, holds: Callable[[], object], seconds: float = 60, interval: float = 0.05) -> None:
        """Like `wait_for`, but gives up as soon as the process has ended, and shows its log."""
        with contextlib.suppress(TimeoutError):
            wait_for(what, lambda: not self.running or holds(), seconds, interval)
            if self.running or holds():
                return
            raise self.failure(f"exited with status {self._process.returncode} while we waited for {what}")
        raise TimeoutError(str(self.failure(f"kept us waiting {seconds} s for {what}")))

    def failure(self, what_happened: str) -> RuntimeError:
        return RuntimeError(f"{self.name} {what_happened}. Its log ends:\n{self.log[-4000:]}")

    def wait(self, seconds: float = 60) -> int:
        """Its exit status; negative for a signal."""
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise TimeoutError(str(self.failure(f"still runs after {seconds} s"))) from None

    def terminate(self, seconds: float = 60) -> int:
        self._process.terminate()
        return self.wait(seconds)

    def kill(self) -> None:
        self._process.send_signal(self._kill_signal)
        if self._kill_signal != signal.SIGKILL:
            self.thaw()  # a stopped process acts on no other signal
        self._process.wait()

    def freeze(self) -> None:
        self._signal_family(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_family(signal.SIGCONT)

    def _signal_family(self, number: signal.Signals) -> None:
        import psutil  # not at the top, since `make demo` has only the standard library

        self._process.send_signal(number)
        if not self.running:
            return
        with contextlib.suppress(psutil.NoSuchProcess):
            for descendant in psutil.Process(self.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    descendant.send_signal(number)


def environment(additions: Mapping[str, object] | None) -> dict[str, str]:
    return {**os.environ, **{name: str(value) for name, value in (additions or {}).items()}}
