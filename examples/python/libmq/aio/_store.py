"""Stores for asyncio."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar
from weakref import WeakSet

from .. import _handle, _native, _store
from .._types import Names
from ._consumer import Consumer
from ._handle import EventHandle, Events, H, Handle, P, in_thread, threaded
from ._producer import Producer
from ._worker import Worker

E = TypeVar("E", bound=EventHandle[Any])


def _close(handle: _handle.Handle) -> None:
    handle.close()


class Store(Handle[_store.Store]):
    """Like `libmq.Store`. Get one from `libmq.aio.open`."""

    def __init__(self, blocking: _store.Store) -> None:
        super().__init__(blocking)
        self._children: WeakSet[EventHandle[Any]] = WeakSet()

    async def _close(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(super()._close)
            for child in list(self._children):
                stack.push_async_callback(child.close)

    async def _open(
        self, open_blocking: Callable[[_native.Handle], H], wrap: Callable[[H, Events], E]
    ) -> E:
        events = self._blocking._adopt(Events(self._blocking))
        try:
            blocking = await in_thread(lambda: open_blocking(events._handle), _close)
        except BaseException:
            events.close()
            raise
        child = wrap(blocking, events)
        self._children.add(child)
        return child

    async def producer(
        self,
        *,
        name: str | None = None,
        timeout: float | None = 30,
        transaction_timeout: float | None = None,
    ) -> Producer:
        """Opens a producer. See `libmq.Store.producer`."""
        store = self._blocking
        options = {"name": name, "transaction_timeout": transaction_timeout}

        def waits_for_room(topic: str) -> bool:
            return store._is_sender or store.topic(topic).settings["when.full"] != "reject"

        return await self._open(
            lambda events: store._producer(events, options, 0),
            lambda blocking, events: Producer(blocking, events, timeout, waits_for_room),
        )

    async def consumer(
        self,
        topics: Names = (),
        *,
        group: str | None = None,
        name: str | None = None,
        start_at_end: bool = False,
        assignor: _store.Assignor = "sticky",
        isolation: _store.Isolation = "read_committed",
        stall_timeout: float | None = None,
        bindings: Names | None = None,
        may_miss: bool = False,
    ) -> Consumer:
        """Opens a consumer. See `libmq.Store.consumer`."""
        options = dict(locals())
        return await self._open(
            lambda events: self._blocking._consumer(events, topics, options), Consumer
        )

    async def worker(
        self, queue: str, *, max_jobs: int | None = None, lease: float | None = None
    ) -> Worker:
        """Opens a worker. See `libmq.Store.worker`."""
        options = {"max_jobs": max_jobs, "lease": lease}
        return await self._open(
            lambda events: self._blocking._worker(events, queue, options), Worker
        )

    create_topic = threaded(_store.Store.create_topic)
    ensure_topic = threaded(_store.Store.ensure_topic)
    alter_topic = threaded(_store.Store.alter_topic)
    delete_topic = threaded(_store.Store.delete_topic)
    topics = threaded(_store.Store.topics)
    topic = threaded(_store.Store.topic)
    partitions = threaded(_store.Store.partitions)
    trim = threaded(_store.Store.trim)
    groups = threaded(_store.Store.groups)
    group_positions = threaded(_store.Store.group_positions)
    reset_group = threaded(_store.Store.reset_group)
    delete_group = threaded(_store.Store.delete_group)
    ensure_queue = threaded(_store.Store.ensure_queue)
    alter_queue = threaded(_store.Store.alter_queue)
    delete_queue = threaded(_store.Store.delete_queue)
    queues = threaded(_store.Store.queues)
    queue = threaded(_store.Store.queue)
    pause_queue = threaded(_store.Store.pause_queue)
    resume_queue = threaded(_store.Store.resume_queue)
    purge_queue = threaded(_store.Store.purge_queue)
    redrive = threaded(_store.Store.redrive)
    discard = threaded(_store.Store.discard)
    peek = threaded(_store.Store.peek)
    find_jobs = threaded(_store.Store.find_jobs)
    cancel_job = threaded(_store.Store.cancel_job)
    retry_job = threaded(_store.Store.retry_job)
    transactions = threaded(_store.Store.transactions)
    resolve = threaded(_store.Store.resolve)
    sync = threaded(_store.Store.sync)
    recovery = threaded(_store.Store.recovery)
    metrics = threaded(_store.Store.metrics)


def _opener(open_blocking: Callable[P, _store.Store]) -> Callable[P, Coroutine[Any, Any, Store]]:
    async def open(*args: P.args, **kwargs: P.kwargs) -> Store:
        call = functools.partial(open_blocking, *args, **kwargs)
        return Store(await in_thread(call, _close))

    functools.update_wrapper(open, open_blocking)
    return open


open = _opener(_store.open)
