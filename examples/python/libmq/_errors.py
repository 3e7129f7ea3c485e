"""The exceptions: one class for each kind of failure that a program may handle differently."""

from __future__ import annotations


class Error(Exception):
    """A failure of libmq. Its text says what failed, on what, and what to do."""

    code: int = 0
    """The library's LIBMQ_E* code."""
    system_error: int | None = None
    """The errno behind the failure."""
    topic: str | None = None
    partition: int | None = None
    first_offset: int | None = None
    """The offsets concerned run from `first_offset` up to, but not including, `end_offset`."""
    end_offset: int | None = None
    accepted: int = 0
    """How many records `send_many` had accepted before it failed."""


class InvalidError(Error, ValueError):
    """An argument is wrong, or the call is not allowed in this state. Nothing changed."""


class TooBigError(InvalidError):
    """A size or a count is over its limit."""


class OffsetError(InvalidError):
    """The partition does not have that offset."""


class NotFoundError(Error, LookupError):
    """There is no such store, topic, partition, group, queue, job or transaction."""


class ExistsError(Error):
    """The topic, queue or label exists already, or has other settings."""


class LockedError(Error):
    """Another process has the store open for writing. Open it with mode="sender"."""


class ReadOnlyError(Error):
    """The store or partition takes no writes: it is read-only, a follower, or has moved."""


class NoOwnerError(Error):
    """The sender's call needs a process that has the store open for writing."""


class UnsupportedError(Error):
    """This build lacks the format or codec, or this kind of handle can't make the call."""


class BusyError(Error):
    """The group, name, job or partition is in use."""


class ClosedError(Error):
    """The handle or its store is closed."""


class ForkedError(Error):
    """The handle was opened before a fork, and belongs to the parent process."""


class TimedOutError(Error, TimeoutError):
    """The timeout passed first. Accepted records are still on their way: do not resend them."""


class WokenError(Error):
    """`wakeup()` ended the poll or claim."""


class FullError(Error):
    """There was no room in time, or the worker already holds `max_jobs`."""


class StorageError(Error, OSError):
    """A system call failed, or the disk is full. `errno` says why."""


class NotWrittenError(StorageError):
    """Records were not stored, and never will be. Send them again."""


class UnknownOutcomeError(StorageError):
    """A sync failed, so the data may or may not be stored. Reopen the store to find out."""


class CorruptError(Error):
    """Stored data is damaged. A consumer can go on by seeking to `end_offset`."""


class LostError(Error):
    """Records were removed before they were read. Poll or claim again to go on."""


class NotAssignedError(Error):
    """The consumer does not hold the partition, or no longer does."""


class ExpiredError(Error):
    """The job's lease ran out, and the queue has taken the job back."""


class AbortedError(Error):
    """The transaction was aborted, and none of it took effect. It can be tried again."""


class FencedError(Error):
    """A newer producer has taken this one's name."""


# The codes of <libmq.h>, which never change.
_CLASSES: dict[int, type[Error]] = {
    -1: InvalidError,
    -3: StorageError,
    -4: StorageError,
    -5: TimedOutError,
    -7: WokenError,
    -8: ClosedError,
    -9: ForkedError,
    -10: LockedError,
    -11: ReadOnlyError,
    -12: NotFoundError,
    -13: UnsupportedError,
    -14: NotFoundError,
    -15: NotFoundError,
    -16: NotFoundError,
    -17: ExistsError,
    -18: OffsetError,
    -19: TooBigError,
    -20: FullError,
    -21: CorruptError,
    -22: NotWrittenError,
    -23: UnknownOutcomeError,
    -24: NotAssignedError,
    -25: LostError,
    -26: BusyError,
    -29: ExpiredError,
    -30: FencedError,
    -31: AbortedError,
    -33: NotFoundError,
    -34: NotFoundError,
    -35: NoOwnerError,
    -36: ReadOnlyError,
    -38: ReadOnlyError,
}
_NO_MEMORY = -2


def from_library(
    code: int, message: bytes, errno: int, topic: bytes, partition: int, first: int, end: int
) -> Exception:
    """Makes the exception for the fields of a struct libmq_error."""
    text = message.decode(errors="replace")
    if code == _NO_MEMORY:
        return MemoryError(text)
    error = _CLASSES.get(code, Error)(text)
    error.code = code
    error.system_error = errno or None
    error.topic = topic.decode(errors="replace") or None
    error.partition = partition if partition >= 0 else None
    error.first_offset = first if first >= 0 else None
    error.end_offset = end if end >= 0 else None
    if isinstance(error, OSError) and errno:
        error.errno = errno
    return error
