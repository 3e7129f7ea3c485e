"""What stores, producers, consumers and workers have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

from . import _native
from ._errors import ClosedError, WokenError

T = TypeVar("T")
Self = TypeVar("Self", bound="Handle")


class Handle:
    """Something that must be closed. The end of a `with` block does that."""

    def __init__(self, handle: _native.Handle) -> None:
        self._handle = handle
        self._store: Handle | None = None

    @property
    def closed(self) -> bool:
        """Whether it is closed. In a child process, the parent's handles count as closed."""
        return not _native.is_open(self._handle)

    def close(self) -> None:
        """Closes it, and raises if something could not be stored. A second close does nothing."""
        _native.close(self._handle)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def iterate(
    handle: _native.Handle,
    take: Callable[[_native.Handle, int, float | None], list[T]],
    timeout: float | None,
) -> Iterator[T]:
    """Yields what `take` gives, until a timeout, a wakeup or a close.

    It takes one at a time. A commit covers all that was polled, so reading ahead would commit
    messages that the program has not seen.
    """
    was_open = _native.is_open(handle)
    try:
        while items := take(handle, 1, timeout):
            yield items[0]
    except WokenError:
        pass
    except ClosedError:
        if not was_open:
            raise
