"""The values that calls take and return."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, Union

from . import _native
from ._native import Message

Data = Union[bytes, bytearray, memoryview, str, None]
"""A key or a value. A str is stored as UTF-8. None means absent, which differs from empty."""
Headers = Union[Mapping[str, Data], Iterable[tuple[str, Data]]]
Record = Union[Data, tuple[Data, Data]]
"""A value, or a key and a value."""
Names = Union[str, Iterable[str]]
Place = Union[int, datetime, Literal["start", "end"]]
"""An offset, the first record at or after a time, or either end of a partition."""
JobState = Literal["ready", "leased", "delayed", "dead"]


def names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def milliseconds(time: int | datetime | None) -> int | None:
    return round(time.timestamp() * 1000) if isinstance(time, datetime) else time


def offset_or_time(place: Place) -> int:
    if isinstance(place, datetime):
        return round(place.timestamp() * 1000)
    if place in ("start", "end"):
        return _native.OFFSET_START if place == "start" else _native.OFFSET_END
    if not isinstance(place, int):
        raise TypeError(f'expected an offset, a datetime, "start" or "end", not {place!r}')
    if place < 0:
        raise ValueError(f'an offset can\'t be negative: use "start" or "end", not {place}')
    return place


class Ack(NamedTuple):
    """Where a record was stored. A sender does not learn this, and gets None."""

    partition: int | None
    offset: int | None


EMPTY_ACK = Ack(None, None)


def ack(partition: int, offset: int) -> Ack:
    return Ack(partition if partition >= 0 else None, offset if offset >= 0 else None)


@dataclass(frozen=True)
class TopicInfo:
    """A topic. `settings` has every setting as text, under its Kafka name."""

    name: str
    id: str
    partitions: int
    settings: dict[str, str]


@dataclass(frozen=True)
class PartitionInfo:
    """A partition. `problem` says why it can't be written, if so."""

    partition: int
    start_offset: int
    end_offset: int
    records: int
    bytes: int
    problem: str | None


@dataclass(frozen=True)
class GroupInfo:
    """A consumer group, and how many consumers it has now."""

    name: str
    members: int


@dataclass(frozen=True)
class Position:
    """The next offset to read in a partition. It is None where a group has not committed."""

    topic: str
    partition: int
    offset: int | None
    end_offset: int
    lag: int


@dataclass(frozen=True)
class QueueInfo:
    """A queue. `ready` to `dead` count its jobs now, and the later counts are totals."""

    name: str
    topic: str
    paused: bool
    options: dict[str, object]
    ready: int
    leased: int
    delayed: int
    dead: int
    completed: int
    dead_lettered: int
    expired: int
    duplicates: int
    cancelled: int
    lost: int
    unmatched: int


@dataclass(frozen=True)
class JobInfo:
    """A job that was looked up. `cause` and `reason` say why it died or last failed."""

    message: Message
    state: JobState
    id: str | None
    routing_key: str | None
    priority: int
    attempts: int
    due: int
    cause: str
    reason: str
    dead_lettered: bool


@dataclass(frozen=True)
class TransactionInfo:
    """An unfinished transaction. A prepared one has a `label`."""

    state: Literal["open", "prepared", "committing", "aborting", "in_doubt"]
    label: str
    producer: str
    began: int


@dataclass(frozen=True)
class Finding:
    """Something that opening the store noticed. `damage` is false for normal traces of a crash."""

    message: str
    damage: bool


@dataclass(frozen=True)
class Metric:
    """One figure. Labels that do not apply are "", or -1 for `partition`."""

    name: str
    value: int
    known: bool
    topic: str
    partition: int
    group: str
    queue: str
