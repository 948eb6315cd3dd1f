"""The kinds of flow that commit in different ways."""

import enum


class Kind(enum.StrEnum):
    RELAY = "outbox-to-kafka"  # a marker on the state topic decides
    PROCESS = "kafka-to-both"  # the database decides, and a publisher empties its journal
    TRANSFORM = "kafka-to-kafka"  # the group's offsets decide
    SQL_RELAY = "outbox-to-both"  # the database decides

    @property
    def reads_outbox(self) -> bool:
        return self in (Kind.RELAY, Kind.SQL_RELAY)

    @property
    def writes_rows(self) -> bool:
        return self in (Kind.PROCESS, Kind.SQL_RELAY)
