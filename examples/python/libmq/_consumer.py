"""Consumers."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from . import _native
from ._handle import Handle, iterate
from ._native import Message
from ._types import Place, Position, offset_or_time


class Consumer(Handle):
    """Reads topics in order. Get one from `Store.consumer`.

    It never commits by itself, so its group reads again whatever follows the last `commit`.
    Where a method takes a `partition`, None means all that the consumer holds.
    """

    def __iter__(self) -> Iterator[Message]:
        """Yields messages, waiting for more, until a `wakeup` or a `close`."""
        return self.messages()

    def messages(self, timeout: float | None = None) -> Iterator[Message]:
        """Yields messages until none has come for `timeout` seconds, or a `wakeup` or `close`."""
        return iterate(self._handle, _native.consumer_poll, timeout)

    def poll(self, timeout: float | None = None) -> Message | None:
        """Returns the next message, or None if none comes within `timeout` seconds."""
        messages = _native.consumer_poll(self._handle, 1, timeout)
        return messages[0] if messages else None

    def poll_many(self, limit: int = 1024, timeout: float | None = None) -> list[Message]:
        """Waits for a message, and returns up to `limit` of one partition; [] after a timeout."""
        return _native.consumer_poll(self._handle, limit, timeout)

    def commit(self, message: Message | None = None, *, wait: bool = True) -> None:
        """Saves the group's position after every message polled so far.

        Given a `message`, it saves only the position after that one, in its partition. With
        `wait=False` it does not wait for the disk, and a later commit or the close raises any
        failure.
        """
        if message is None:
            _native.commit(self._handle, wait)
        elif isinstance(message, Message):
            _native.commit(self._handle, wait, message.topic, message.partition, message.offset + 1)
        else:
            raise TypeError(f"message must be a Message, not {type(message).__name__}")

    def subscribe(self, topic: str) -> None:
        """Starts reading a topic. The members of a group share its partitions."""
        _native.consumer_change(self._handle, "subscribe", topic)

    def subscribe_pattern(self, pattern: str | None) -> None:
        """Reads every topic whose whole name matches a POSIX extended regular expression."""
        _native.consumer_change(self._handle, "subscribe_pattern", pattern)

    def assign(self, topic: str, partition: int | None = None) -> None:
        """Starts reading a partition, or all of a topic's, without sharing it with the group."""
        _native.consumer_change(self._handle, "assign", topic, partition)

    def unsubscribe(self, topic: str) -> None:
        """Stops reading a topic."""
        _native.consumer_change(self._handle, "unsubscribe", topic)

    def seek(self, topic: str, to: Place, partition: int | None = None) -> None:
        """Goes to an offset, a datetime, "start" or "end"."""
        how = "seek_time" if isinstance(to, datetime) else "seek"
        _native.consumer_change(self._handle, how, topic, partition, offset_or_time(to))

    def pause(self, topic: str, partition: int | None = None) -> None:
        """Stops reading a partition for now. Keep polling, so that the group can rebalance."""
        _native.consumer_change(self._handle, "pause", topic, partition)

    def resume(self, topic: str, partition: int | None = None) -> None:
        """Reads a paused partition again."""
        _native.consumer_change(self._handle, "resume", topic, partition)

    def positions(self) -> list[Position]:
        """Lists the partitions that the consumer holds, and where it is in each."""
        return [Position(**item) for item in _native.consumer_positions(self._handle)]

    def caught_up(self) -> bool:
        """Whether it has polled everything. A poll that times out does not prove that."""
        return _native.is_caught_up(self._handle)

    def wakeup(self) -> None:
        """Ends the current or next iteration, or makes a poll raise WokenError.

        Any thread or signal handler may call it.
        """
        _native.wakeup(self._handle)
