"""Opening a store, and the handles that it gives out."""

from __future__ import annotations

import atexit
import contextlib
import os
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

from . import _native
from ._admin import Admin
from ._consumer import Consumer
from ._errors import Error
from ._handle import Handle
from ._producer import Producer
from ._types import Names, names
from ._worker import Worker

H = TypeVar("H", bound=Handle)
Assignor = Literal["sticky", "range", "round_robin"]
Isolation = Literal["read_committed", "read_uncommitted"]


class OpenHandles:
    """Handles to close together. It has no lock, which a fork could leave locked."""

    def __init__(self) -> None:
        self._handles: WeakValueDictionary[int, Handle] = WeakValueDictionary()

    def add(self, handle: H) -> H:
        self._handles[id(handle)] = handle
        return handle

    def close(self) -> None:
        """Closes every one, newest first, even if some fail."""
        with contextlib.ExitStack() as stack:
            for reference in self._handles.valuerefs():
                if (handle := reference()) is not None:
                    stack.callback(handle.close)


# The interpreter does not promise to finalize objects at exit.
_stores = OpenHandles()


@atexit.register
def _close_stores() -> None:
    try:
        _stores.close()
    except Error:
        _native.fail_at_exit()
        raise


class Store(Admin):
    """A directory of topics and queues. Get one from `libmq.open`. Threads may share it."""

    def __init__(self, handle: _native.Handle, is_sender: bool) -> None:
        super().__init__(handle)
        self._is_sender = is_sender
        self._children = OpenHandles()

    def close(self) -> None:
        """Closes the store and its producers, consumers and workers. Raises if data was lost."""
        try:
            self._children.close()
        finally:
            super().close()

    def _adopt(self, child: H) -> H:
        # The child keeps this object alive, so that both are closed at exit.
        child._store = self
        return self._children.add(child)

    def producer(
        self,
        *,
        name: str | None = None,
        timeout: float | None = 30,
        transaction_timeout: float | None = None,
    ) -> Producer:
        """Opens a producer.

        A send waits up to `timeout` seconds for room, and then raises FullError. A `name` fences
        the older producer of that name. A transaction may last 60 seconds by default.
        """
        options = {"name": name, "transaction_timeout": transaction_timeout}
        return self._producer(None, options, timeout)

    def _producer(
        self, events: _native.Handle | None, options: dict[str, Any], timeout: float | None
    ) -> Producer:
        handle = _native.producer_open(self._handle, events, options, timeout)
        return self._adopt(Producer(handle, self._is_sender))

    def consumer(
        self,
        topics: Names = (),
        *,
        group: str | None = None,
        name: str | None = None,
        start_at_end: bool = False,
        assignor: Assignor = "sticky",
        isolation: Isolation = "read_committed",
        stall_timeout: float | None = None,
        bindings: Names | None = None,
        may_miss: bool = False,
    ) -> Consumer:
        """Opens a consumer, and subscribes it to one topic or several.

        The consumers of a `group` share the partitions, and go on from its last commit. One with
        no group reads alone and can't commit. libmq_consumer_open(3) describes each option.
        """
        return self._consumer(None, topics, dict(locals()))

    def _consumer(
        self, events: _native.Handle | None, topics: Names, options: dict[str, Any]
    ) -> Consumer:
        if options["bindings"] is not None:
            options["bindings"] = names(options["bindings"])
        consumer = self._adopt(Consumer(_native.consumer_open(self._handle, events, options)))
        try:
            for topic in names(topics):
                consumer.subscribe(topic)
        except BaseException:
            consumer.close()
            raise
        return consumer

    def worker(
        self, queue: str, *, max_jobs: int | None = None, lease: float | None = None
    ) -> Worker:
        """Opens a worker, which holds up to `max_jobs` (256) at once, for `lease` seconds each."""
        return self._worker(None, queue, {"max_jobs": max_jobs, "lease": lease})

    def _worker(self, events: _native.Handle | None, queue: str, options: dict[str, Any]) -> Worker:
        return self._adopt(Worker(_native.worker_open(self._handle, events, options, queue)))


def open(
    path: str | bytes | os.PathLike[str] | os.PathLike[bytes] | None,
    mode: Literal["create", "existing", "read_only", "sender"] = "create",
    *,
    max_bytes: int | None = None,
    memory_bytes: int | None = None,
    max_open_files: int | None = None,
    file_mode: int | None = None,
    request_timeout: float | None = None,
    backend: Literal["auto", "uring", "plain"] = "auto",
) -> Store:
    """Opens the store in the directory `path`, and recovers it after a crash.

    One process at a time opens a store with the mode "create" or "existing". Others produce and
    administer with "sender", or read with "read_only". With a path of None the store has only
    memory topics. libmq_open(3) describes each option.
    """
    options = dict(locals())
    handle = _native.store_open(None if path is None else os.fsencode(path), options)
    return _stores.add(Store(handle, mode == "sender"))
