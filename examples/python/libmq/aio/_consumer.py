"""Consumers for asyncio."""

from __future__ import annotations

from collections.abc import AsyncIterator

from .. import _consumer
from .._native import Message
from ._handle import EventHandle, threaded


class Consumer(EventHandle[_consumer.Consumer]):
    """Like `libmq.Consumer`. A poll that is cancelled has taken no message."""

    def __aiter__(self) -> AsyncIterator[Message]:
        """Yields messages, waiting for more, until a `close`."""
        return self.messages()

    def messages(self, timeout: float | None = None) -> AsyncIterator[Message]:
        """Yields messages until none has come for `timeout` seconds, or a `close`."""
        return self._iterate(lambda: self.poll(timeout))

    async def poll(self, timeout: float | None = None) -> Message | None:
        """Returns the next message, or None if none comes within `timeout` seconds."""
        messages = await self.poll_many(1, timeout)
        return messages[0] if messages else None

    async def poll_many(self, limit: int = 1024, timeout: float | None = None) -> list[Message]:
        """Waits for a message, and returns up to `limit` of one partition; [] after a timeout."""

        # This runs on the loop, so no cancellation can come between the poll and its result.
        async def attempt() -> list[Message]:
            async with self._turn:
                return self._blocking.poll_many(limit, 0)

        return await self._receive(attempt, timeout)

    async def commit(self, message: Message | None = None) -> None:
        """Saves the group's position after every message polled so far, or after `message`."""
        await self._run(lambda: self._blocking.commit(message))

    subscribe = threaded(_consumer.Consumer.subscribe)
    subscribe_pattern = threaded(_consumer.Consumer.subscribe_pattern)
    assign = threaded(_consumer.Consumer.assign)
    unsubscribe = threaded(_consumer.Consumer.unsubscribe)
    seek = threaded(_consumer.Consumer.seek)
    pause = threaded(_consumer.Consumer.pause)
    resume = threaded(_consumer.Consumer.resume)
    positions = threaded(_consumer.Consumer.positions)
    caught_up = threaded(_consumer.Consumer.caught_up)
