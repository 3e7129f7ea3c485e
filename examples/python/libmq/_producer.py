"""Producers and their transactions."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from . import _native
from ._consumer import Consumer
from ._errors import Error, InvalidError, UnknownOutcomeError
from ._handle import Handle
from ._types import EMPTY_ACK, Ack, Data, Headers, Record, ack, milliseconds
from ._worker import Job


def header_pairs(headers: Headers | None) -> tuple[tuple[str, Data], ...] | None:
    if headers is None:
        return None
    return tuple(headers.items() if isinstance(headers, Mapping) else headers)


def record_tuple(records: Iterable[Record]) -> tuple[Record, ...]:
    if isinstance(records, (str, bytes, bytearray, memoryview, Mapping)):
        raise TypeError(f"records must be a list or iterator, not {type(records).__name__}")
    return tuple(records)


def record_options(
    timestamp: int | datetime | None,
    id: str | None,
    routing_key: str | None,
    priority: int,
    delay: float | datetime,
    ttl: float | None,
    mandatory: bool,
) -> dict[str, Any]:
    is_time = isinstance(delay, datetime)
    return {
        "timestamp": milliseconds(timestamp),
        "keeps_timestamp": timestamp is not None,
        "id": id,
        "routing_key": routing_key,
        "priority": priority or None,
        "delay": None if is_time else delay or None,
        "deliver_at": milliseconds(delay) if isinstance(delay, datetime) else None,
        "ttl": ttl,
        "mandatory": mandatory,
    }


class Producer(Handle):
    """Appends records to any topic. Get one from `Store.producer`.

    Closing it aborts an open transaction, flushes, and raises if a record was not stored.
    """

    def __init__(self, handle: _native.Handle, is_sender: bool) -> None:
        super().__init__(handle)
        self._is_sender = is_sender

    def send(
        self,
        topic: str,
        value: Data,
        *,
        key: Data = None,
        partition: int | None = None,
        headers: Headers | None = None,
        timestamp: int | datetime | None = None,
    ) -> None:
        """Accepts a record without waiting for the disk. It is stored once `flush` returns.

        By default the key chooses the partition, and the timestamp is the present time.
        """
        options = None
        if timestamp is not None:
            options = record_options(timestamp, None, None, 0, 0, None, False)
        pairs = None if headers is None else header_pairs(headers)
        _native.send_one(self._handle, topic, partition, key, value, pairs, options, False)

    def send_many(
        self, topic: str, records: Iterable[Record], *, partition: int | None = None
    ) -> None:
        """Like `send`, for many values or (key, value) tuples, and several times as fast.

        It reads all of `records` first. If it then fails, the exception's `accepted` says how
        many were accepted.
        """
        _native.send_many(self._handle, topic, partition, record_tuple(records))

    def enqueue(
        self,
        topic: str,
        value: Data,
        *,
        key: Data = None,
        partition: int | None = None,
        headers: Headers | None = None,
        timestamp: int | datetime | None = None,
        id: str | None = None,
        routing_key: str | None = None,
        priority: int = 0,
        delay: float | datetime = 0,
        ttl: float | None = None,
        mandatory: bool = False,
        wait: bool = True,
    ) -> Ack:
        """Appends a record, with options for the topic's queues, and waits until it is stored.

        A queue drops the job if it has recently seen its `id`. `routing_key` is matched against
        the queues' bindings, and defaults to the key. A higher `priority`, up to 9, goes first.
        `delay` is seconds or a time. The job expires once it has been due for `ttl` seconds.
        With `mandatory`, a record that no queue takes raises NotFoundError.

        With `wait=False` it returns at once, as `send` does, and the ack is empty.
        """
        options = None
        if priority or delay or mandatory or (timestamp, id, routing_key, ttl) != (None,) * 4:
            options = record_options(timestamp, id, routing_key, priority, delay, ttl, mandatory)
        # A sender may wait for another process. Ctrl-C can end that wait only in a flush.
        waits = wait and not self._is_sender
        pairs = None if headers is None else header_pairs(headers)
        flushes = wait and not waits
        reports = _native.count_reports(self._handle) if flushes else 0
        place = _native.send_one(self._handle, topic, partition, key, value, pairs, options, waits)
        if flushes:
            self.flush()
            # A failure is reported once, and another thread may have been the first to ask.
            if _native.count_reports(self._handle) != reports:
                raise UnknownOutcomeError(
                    "the record may be lost: another thread was told that this producer's records "
                    "failed"
                )
        return ack(*place) if place else EMPTY_ACK

    def flush(self, timeout: float | None = None) -> None:
        """Waits until every accepted record is stored, and raises if one has failed."""
        _native.producer_flush(self._handle, timeout)

    def failures(self) -> list[int]:
        """Takes the numbers of the records that failed, so that they can be sent again.

        A producer numbers the records that it accepts from 0. A flush does not report the
        failures that were taken here.
        """
        numbers = []
        while (number := _native.take_failure(self._handle)) is not None:
            numbers.append(number)
        return numbers

    def stored(self, topic: str, partition: int | None = None) -> int:
        """Counts the records ever stored under this producer's name, to resume after a crash."""
        return _native.producer_stored(self._handle, topic, partition)

    def transaction(self, consumer: Consumer | None = None) -> Transaction:
        """Returns a transaction, for a `with` statement.

        With a `consumer`, a commit also saves its position, and an abort rewinds it. Poll inside
        the block.
        """
        if consumer is not None and not isinstance(consumer, Consumer):
            raise TypeError(f"consumer must be a Consumer, not {type(consumer).__name__}")
        return Transaction(self, consumer)


class Transaction:
    """Includes all that its producer sends during a `with` block.

    It commits when the block ends, and aborts if the block raises.
    """

    def __init__(self, producer: Producer, consumer: Consumer | None) -> None:
        self._producer = producer
        self._consumer = consumer
        self._is_open = False
        self._is_prepared = False

    def __enter__(self) -> Transaction:
        consumers = [self._consumer._handle] if self._consumer else []
        _native.transaction_begin(self._producer._handle, *consumers)
        self._is_open, self._is_prepared = True, False
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            if self._is_open and kind is None:
                self.commit()
        finally:
            # The other half of a prepared transaction may have committed, so it is left alone.
            if self._is_open and not self._is_prepared:
                # The exception that is on its way says more, and nothing has been committed.
                with contextlib.suppress(Error):
                    self.abort()

    def _handle(self) -> _native.Handle:
        if not self._is_open:
            raise InvalidError("the transaction is not open: use it in a `with` block")
        return self._producer._handle

    def ack(self, job: Job) -> None:
        """Finishes the job if the transaction commits. An abort counts as a failed attempt."""
        if not isinstance(job, Job):
            raise TypeError(f"job must be a Job, not {type(job).__name__}")
        _native.transaction_add_job(self._handle(), job._lease)

    def prepare(self, label: str) -> None:
        """Makes the transaction durable but undecided, for a two-phase commit.

        An exception no longer aborts it. Call `abort`, or later `Store.resolve`.
        """
        _native.transaction_end(self._handle(), False, label)
        self._is_prepared = True

    def commit(self) -> None:
        """Commits now, and waits until that is durable."""
        _native.transaction_end(self._handle(), True)
        self._is_open = False

    def abort(self) -> None:
        """Discards the transaction now."""
        _native.transaction_end(self._handle(), False)
        self._is_open = False
