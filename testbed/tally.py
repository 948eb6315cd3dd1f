"""Counts what is lost, duplicated and out of order."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Tally:
    found: int
    lost: int = 0
    duplicated: int = 0
    reordered: int = 0  # came after a message of the same key that should have followed it
    unexpected: int = 0

    @property
    def clean(self) -> bool:
        return not (self.lost or self.duplicated or self.reordered or self.unexpected)


def tally(expected: Iterable[tuple[Hashable, Hashable]], found: Iterable[tuple[Hashable, Hashable]]) -> Tally:
    """Compares two sequences of (key, id). Order counts only within a key."""
    ranks = {message: rank for rank, message in enumerate(expected)}
    seen: set[int] = set()
    latest: dict[Hashable, int] = {}
    duplicated = reordered = unexpected = 0
    for key, identity in found:
        rank = ranks.get((key, identity))
        if rank is None:
            unexpected += 1
        elif rank in seen:
            duplicated += 1
        else:
            seen.add(rank)
            reordered += rank < latest.get(key, rank)
            latest[key] = max(rank, latest.get(key, rank))
    return Tally(len(seen) + duplicated + unexpected, len(ranks) - len(seen), duplicated, reordered, unexpected)
