"""Waiting on the event descriptor, and running calls that wait for the disk."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from .. import _handle, _native
from .._errors import ClosedError

P = ParamSpec("P")
T = TypeVar("T")
H = TypeVar("H", bound=_handle.Handle)
Self = TypeVar("Self", bound="Handle[Any]")

# Records that a task awaits have tokens from here up. The library numbers the others from 0.
FIRST_TOKEN = 1 << 62


async def finish(future: asyncio.Future[T], undo: Callable[[T], object] | None = None) -> T:
    """Awaits work that can't be stopped. A cancellation waits for it, and calls `undo`."""
    cancellation = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation is None:
        return future.result()
    if future.exception():
        # The failure may report lost data, so the cancellation must not hide it.
        future.get_loop().call_exception_handler(
            {"message": "a cancelled libmq call failed", "exception": future.exception()}
        )
    elif undo:
        undo(future.result())
    raise cancellation


async def in_thread(call: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
    return await finish(asyncio.get_running_loop().run_in_executor(None, call), undo)


def threaded(
    method: Callable[Concatenate[H, P], T]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """Makes a coroutine of a blocking method, with the same signature and docstring."""

    async def call(self: Handle[H], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(functools.partial(method, self._blocking, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


class Handle(Generic[H]):
    """Something that must be closed. The end of an `async with` block does that."""

    def __init__(self, blocking: H) -> None:
        self._blocking = blocking
        self._closing: asyncio.Future[None] | None = None

    @property
    def closed(self) -> bool:
        """Whether it is closed."""
        return self._blocking.closed

    async def _run(self, call: Callable[[], T]) -> T:
        return await in_thread(call)

    async def _close(self) -> None:
        await self._run(self._blocking.close)

    async def close(self) -> None:
        """Closes it, and raises if something could not be stored. A second close does nothing."""
        if self._closing is None:
            self._closing = asyncio.ensure_future(self._close())
            await finish(self._closing)
        elif not self._closing.done():
            await asyncio.wait([self._closing])

    async def __aenter__(self: Self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Events(_handle.Handle):
    """One handle's event queue. The loop watches its descriptor only while a task waits."""

    def __init__(self, store: _handle.Handle) -> None:
        super().__init__(_native.events_open(store._handle))
        self._fd = _native.events_fd(self._handle)
        self.takes = 0
        self._waiters: set[asyncio.Future[None]] = set()
        self.on_ack: Callable[[int, int, int, Exception | None], None] | None = None

    def take(self) -> bool:
        """Takes waiting events, wakes the tasks that wait, and says whether there were any."""
        events = _native.events_take(self._handle, FIRST_TOKEN)
        for kind, token, partition, offset, error in events or ():
            if kind == _native.EVENT_ACK and self.on_ack:
                self.on_ack(token, partition, offset, error)
        self.takes += 1
        self.wake()
        return events is not None

    def take_all(self) -> None:
        with contextlib.suppress(ClosedError):
            while self.take():
                pass

    def wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._forget(*self._waiters)

    def _forget(self, *waiters: asyncio.Future[None]) -> None:
        had_waiters = bool(self._waiters)
        self._waiters.difference_update(waiters)
        if had_waiters and not self._waiters:
            waiters[0].get_loop().remove_reader(self._fd)

    def _on_readable(self) -> None:
        try:
            self.take()
        except ClosedError:
            self.wake()

    async def wait(self, deadline: float | None) -> None:
        """Returns after the next event, or at a time on the loop's clock."""
        if self.closed:
            raise ClosedError("the handle is closed")
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        if not self._waiters:
            loop.add_reader(self._fd, self._on_readable)
        self._waiters.add(waiter)
        timer = None if deadline is None else loop.call_at(deadline, self.wake)
        try:
            await waiter
        finally:
            self._forget(waiter)
            if timer:
                timer.cancel()


def deadline_after(timeout: float | None) -> float | None:
    if timeout is None:
        return None
    if not timeout >= 0:
        raise ValueError(f"a timeout must be 0 seconds or more, not {timeout}")
    return asyncio.get_running_loop().time() + timeout


def has_passed(deadline: float | None) -> bool:
    return deadline is not None and asyncio.get_running_loop().time() >= deadline


class EventHandle(Handle[H]):
    """A producer, consumer or worker."""

    def __init__(self, blocking: H, events: Events) -> None:
        super().__init__(blocking)
        self._events = events
        # While the executor has a call on the handle, another would block the loop.
        self._turn = asyncio.Lock()

    async def _run(self, call: Callable[[], T]) -> T:
        async with self._turn:
            return await in_thread(call)

    async def _close(self) -> None:
        try:
            await super()._close()
        finally:
            self._events.take_all()
            self._events.wake()
            self._events.close()

    async def _receive(
        self, attempt: Callable[[], Awaitable[list[T]]], timeout: float | None
    ) -> list[T]:
        """Repeats an attempt that does not wait, after each event, until it gives something."""
        deadline = deadline_after(timeout)
        # Without this, a task that always finds a message would starve the others.
        await asyncio.sleep(0)
        while True:
            takes = self._events.takes
            if items := await attempt():
                return items
            if has_passed(deadline):
                return []
            # Events that were taken for another task during the attempt will not come again.
            if takes == self._events.takes:
                await self._events.wait(deadline)

    async def _iterate(self, take: Callable[[], Awaitable[T | None]]) -> AsyncIterator[T]:
        was_open = not self.closed
        try:
            while (item := await take()) is not None:
                yield item
        except ClosedError:
            if not was_open:
                raise
