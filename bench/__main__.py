"""Runs txflow and its tuned peers on the same servers and input, audits each run, and prints the ratios."""

import argparse
import sys

from bench.arena import Arena
from bench.contenders import Contender
from bench.latency import Latency
from bench.report import Outcome, print_report
from bench.throughput import Throughput
from bench.workloads import DEFAULT_WORKLOADS, WORKLOADS
from testbed.servers import Kafka, Postgres


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        default=DEFAULT_WORKLOADS,
        help=f"of {', '.join(WORKLOADS)} (default: {', '.join(DEFAULT_WORKLOADS)})",
    )
    parser.add_argument("--only", choices=["txflow", "peers"], help="run one side alone, as for profiling")
    parser.add_argument("--rounds", type=int, default=2, help="each contender's best round counts (default: 2)")
    parser.add_argument("--check", action="store_true", help="exit 1 if txflow misses a target")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.workloads if name not in WORKLOADS]:
        parser.error(f"no workload is named {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def compare(name: str, only: str | None, rounds: int) -> Outcome | None:
    """Prints each run's figures. There is an outcome only if txflow took part."""
    workload = WORKLOADS[name]
    field: dict[str, Contender] = {} if only == "txflow" else dict(workload.peers)
    if only != "peers":
        field["txflow"] = workload.flow
    for contender in field.values():
        contender.install()
    own: list[Throughput | Latency] = []
    peers: list[Throughput | Latency] = []
    with Kafka(benchmark=True) as kafka, Postgres(benchmark=True) as postgres:
        arena = Arena(kafka, postgres)
        for _ in range(rounds):
            for label, result in workload.run(arena, field):
                print(f"{name:18}{label:37}{result}", flush=True)
                (own if label == "txflow" else peers).append(result)
        if not own:
            return None
        idle = arena.idle(workload.flow, outbox=workload.flow.name == "relay")
        return Outcome(name, workload.target, own, peers, idle)


def main() -> int:
    arguments = parse_arguments()
    outcomes = [outcome for name in arguments.workloads if (outcome := compare(name, arguments.only, arguments.rounds))]
    if outcomes:
        print_report(outcomes)
    return int(arguments.check and any(outcome.misses for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
