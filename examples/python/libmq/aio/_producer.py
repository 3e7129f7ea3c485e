"""Producers and transactions for asyncio."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Iterable
from datetime import datetime

from .. import _native, _producer
from .._errors import FullError, StorageError
from .._types import EMPTY_ACK, Ack, Data, Headers, Record, ack
from ._consumer import Consumer
from ._handle import (
    FIRST_TOKEN,
    EventHandle,
    Events,
    deadline_after,
    finish,
    has_passed,
    in_thread,
    threaded,
)
from ._worker import Job

# The loop's other tasks run after each this many records of a batch.
_RUN_RECORDS = 4096


class Outcomes:
    """Gives each ack to the task that awaits it, and keeps a failure that none awaits."""

    def __init__(self) -> None:
        self.awaited: dict[int, Ack | Exception | None] = {}
        self.failure: Exception | None = None

    def add(self, token: int, partition: int, offset: int, error: Exception | None) -> None:
        if token in self.awaited:
            self.awaited[token] = error or ack(partition, offset)
        else:
            self.failure = self.failure or error

    def raise_failure(self) -> None:
        failure, self.failure = self.failure, None
        if failure:
            raise failure

    def __del__(self, fail_at_exit: Callable[[], None] = _native.fail_at_exit) -> None:
        # The producer was never closed. Python prints this, so that the loss is not silent.
        # At exit the module's globals may be gone, so the function is an argument.
        if self.failure:
            fail_at_exit()
        self.raise_failure()


class Producer(EventHandle[_producer.Producer]):
    """Like `libmq.Producer`. Tasks that enqueue at the same time share their syncs."""

    def __init__(
        self,
        blocking: _producer.Producer,
        events: Events,
        timeout: float | None,
        waits_for_room: Callable[[str], bool],
    ) -> None:
        super().__init__(blocking, events)
        self._timeout = timeout
        self._waits_for_room = waits_for_room
        self._tokens = itertools.count(FIRST_TOKEN)
        self._outcomes = Outcomes()
        events.on_ack = self._outcomes.add

    async def _accept(self, topic: str, send: Callable[[], object]) -> None:
        """Repeats a send that does not wait, after each event, until there is room for it."""
        deadline = deadline_after(self._timeout)
        while True:
            try:
                async with self._turn:
                    send()
                return
            except FullError:
                # Acks that have not been taken use up room too.
                if self._events.take():
                    continue
                if has_passed(deadline) or not self._waits_for_room(topic):
                    raise
            await self._events.wait(deadline)

    async def send(
        self,
        topic: str,
        value: Data,
        *,
        key: Data = None,
        partition: int | None = None,
        headers: Headers | None = None,
        timestamp: int | datetime | None = None,
    ) -> None:
        """Accepts a record without waiting for the disk. It is stored once `flush` returns."""
        await self.enqueue(
            topic,
            value,
            key=key,
            partition=partition,
            headers=headers,
            timestamp=timestamp,
            wait=False,
        )

    async def send_many(
        self, topic: str, records: Iterable[Record], *, partition: int | None = None
    ) -> None:
        """Like `send`, for many values or (key, value) tuples.

        If it fails, the exception's `accepted` says how many were accepted.
        """
        batch = _producer.record_tuple(records)
        accepted = 0

        def send_run() -> None:
            nonlocal accepted
            run = batch[accepted : accepted + _RUN_RECORDS]
            try:
                self._blocking.send_many(topic, run, partition=partition)
            except BaseException as error:
                count = getattr(error, "accepted", 0)
                accepted += count
                if not (count and isinstance(error, FullError)):
                    raise
            else:
                accepted += len(run)

        try:
            while accepted < len(batch):
                await self._accept(topic, send_run)
                self._events.take()
                await asyncio.sleep(0)
        except BaseException as error:
            setattr(error, "accepted", accepted)
            raise

    async def enqueue(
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
        """Like `libmq.Producer.enqueue`. If it is cancelled, the record may still be stored."""
        handle, pairs = self._blocking._handle, _producer.header_pairs(headers)
        options = _producer.record_options(
            timestamp, id, routing_key, priority, delay, ttl, mandatory
        )
        token = options["token"] = next(self._tokens)
        if not wait:
            del options["token"]
        awaited = self._outcomes.awaited
        awaited[token] = None if wait else EMPTY_ACK
        try:
            record = (partition, key, value, pairs, options)
            await self._accept(topic, lambda: _native.send_one(handle, topic, *record, False))
            while (outcome := awaited[token]) is None:
                await self._events.wait(None)
        except BaseException:
            if isinstance(failure := awaited[token], Exception):
                self._outcomes.failure = failure
            raise
        finally:
            del awaited[token]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def flush(self, timeout: float | None = None) -> None:
        """Waits until every accepted record is stored, and raises if one has failed."""
        try:
            await self._run(lambda: self._blocking.flush(timeout))
        except StorageError:
            # The same failures are in events too, and the next flush must not repeat them.
            self._events.take_all()
            self._outcomes.failure = None
            raise
        self._outcomes.raise_failure()

    async def _close(self) -> None:
        await super()._close()
        self._outcomes.raise_failure()

    def transaction(self, consumer: Consumer | None = None) -> Transaction:
        """Returns a transaction, for an `async with` statement. See `libmq.Transaction`."""
        if consumer is not None and not isinstance(consumer, Consumer):
            raise TypeError(f"consumer must be a libmq.aio.Consumer, not {type(consumer).__name__}")
        return Transaction(self, consumer)

    stored = threaded(_producer.Producer.stored)


class Transaction:
    """Like `libmq.Transaction`. It includes what any task sends through its producer."""

    def __init__(self, producer: Producer, consumer: Consumer | None) -> None:
        self._producer = producer
        self._consumer = consumer
        self._blocking = producer._blocking.transaction(consumer._blocking if consumer else None)
        self._earlier_failure: Exception | None = None

    async def _run(self, call: Callable[[], object], other: Consumer | None) -> None:
        async def run() -> None:
            async with other._turn if other else asyncio.Lock(), self._producer._turn:
                was_open = self._blocking._is_open
                try:
                    await in_thread(call)
                finally:
                    if was_open != self._blocking._is_open:
                        self._on_begin_or_end()

        await finish(asyncio.ensure_future(run()))

    def _on_begin_or_end(self) -> None:
        """Forgets the failures in between. An abort fails its records, and they are no loss."""
        outcomes = self._producer._outcomes
        self._producer._events.take_all()
        if self._blocking._is_open:
            self._earlier_failure = outcomes.failure
        else:
            outcomes.failure = self._earlier_failure

    async def __aenter__(self) -> Transaction:
        await self._producer.flush()
        try:
            await self._run(self._blocking.__enter__, self._consumer)
        except asyncio.CancelledError:
            await self.__aexit__(asyncio.CancelledError)
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        await self._run(lambda: self._blocking.__exit__(kind), self._consumer)

    async def ack(self, job: Job) -> None:
        """Finishes the job if the transaction commits. An abort counts as a failed attempt."""
        await self._run(lambda: self._blocking.ack(job._blocking), None)

    async def prepare(self, label: str) -> None:
        """Makes the transaction durable but undecided, for a two-phase commit."""
        await self._run(lambda: self._blocking.prepare(label), self._consumer)

    async def commit(self) -> None:
        """Commits now, and waits until that is durable."""
        await self._run(self._blocking.commit, self._consumer)

    async def abort(self) -> None:
        """Discards the transaction now."""
        await self._run(self._blocking.abort, self._consumer)
