"""txflow's figures against its targets."""

from dataclasses import dataclass

from bench.idle import Idle
from bench.latency import Latency
from bench.throughput import Throughput
from bench.writers import Slowdown

Result = Throughput | Latency | Slowdown

PEAK_LIMIT_MB = 250
IDLE_LIMIT_MB = 30
READY_LIMIT_S = 2


@dataclass
class Outcome:
    workload: str
    target: float | None
    own: list[Result]
    peers: list[Result]
    idle: Idle | None

    @property
    def ratio(self) -> float | None:
        """Of the best rounds: messages a second, or the inverse of the p99 delay or of the slowdown."""
        return max(r.score for r in self.own) / max(r.score for r in self.peers) if self.peers else None

    @property
    def backlogs(self) -> list[Throughput]:
        return [result for result in self.own if isinstance(result, Throughput)]

    @property
    def peak_mb(self) -> float | None:
        return max((result.peak_mb for result in self.backlogs), default=None)

    @property
    def final_mb(self) -> float | None:
        return max((result.final_mb for result in self.backlogs if result.final_mb), default=None)

    @property
    def misses(self) -> list[str]:
        missed = {
            "ratio": self.ratio is not None and self.target is not None and self.ratio < self.target,
            "peak": self.peak_mb is not None and self.peak_mb > PEAK_LIMIT_MB,
            "idle": self.idle is not None and self.idle.memory_mb > IDLE_LIMIT_MB,
            "ready": self.idle is not None and self.idle.ready_s > READY_LIMIT_S,
        }
        return [name for name, is_missed in missed.items() if is_missed]


def _row(label: str, *cells: str, remark: str = "") -> str:
    return f"{label:18}{''.join(f'{cell:>15}' for cell in cells)}  {remark}".rstrip()


def _cell(value: float | None, pattern: str) -> str:
    return "-" if value is None else pattern.format(value)


def print_run(workload: str, contender: str, result: Result) -> None:
    print(f"{workload:18}{contender:37}{result}", flush=True)


def print_report(outcomes: list[Outcome]) -> None:
    print()
    print(_row("txflow", "to best peer", "target", "peak", "after backlog", "idle", "ready"))
    for outcome in outcomes:
        print(
            _row(
                outcome.workload,
                _cell(outcome.ratio, "{:.2f}x"),
                _cell(outcome.target, "{:.2f}x"),
                _cell(outcome.peak_mb, "{:.0f} MB"),
                _cell(outcome.final_mb, "{:.0f} MB"),
                _cell(outcome.idle.memory_mb if outcome.idle else None, "{:.0f} MB"),
                _cell(outcome.idle.ready_s if outcome.idle else None, "{:.2f} s"),
                remark=f"MISSED: {', '.join(outcome.misses)}" if outcome.misses else "ok",
            )
        )
    print(_row("at most", "", "", f"{PEAK_LIMIT_MB} MB", "", f"{IDLE_LIMIT_MB} MB", f"{READY_LIMIT_S} s"))
