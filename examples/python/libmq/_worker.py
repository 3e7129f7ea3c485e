"""Workers and their jobs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from . import _native
from ._errors import ClosedError, ExpiredError
from ._handle import Handle, iterate
from ._native import Message


def _printable(reason: str | None) -> str | None:
    """A reason often quotes bad input, and that must not keep the job from being settled."""
    if not isinstance(reason, str):
        return reason
    return reason.replace("\0", "\\0").encode(errors="backslashreplace").decode()


class JobFields:
    """What a claimed job says. It stays readable after the job is settled."""

    __slots__ = ("_lease", "message", "id", "routing_key", "priority", "attempts")

    _lease: _native.Lease
    message: Message
    id: str | None
    routing_key: str | None
    priority: int
    attempts: int
    """How often the job has been claimed, including this time."""

    def _fill(self, claim: _native._Claim) -> None:
        self._lease, self.message, self.id, self.routing_key, self.priority, self.attempts = claim

    @property
    def value(self) -> bytes | None:
        """The value of the job's message."""
        return self.message.value

    @property
    def settled(self) -> bool:
        """Whether it has been acked, failed, rejected or released."""
        return _native.is_settled(self._lease)

    def __repr__(self) -> str:
        message = self.message
        return (
            f"<libmq job {message.topic}-{message.partition}@{message.offset} "
            f"id={self.id!r} attempts={self.attempts}>"
        )


class Job(JobFields):
    """A job that a worker holds until it is settled, once, by `ack`, `fail`, `reject` or `release`.

    `with job:` acks it when the block ends. An exception fails the job and then propagates.
    Ctrl-C and SystemExit release it.
    """

    __slots__ = ("_worker",)

    def __init__(self, worker: Worker, claim: _native._Claim) -> None:
        self._worker = worker
        self._fill(claim)

    def ack(self, *, wait: bool = True) -> None:
        """Finishes the job. With `wait=False`, a crash in the next second may bring it back."""
        _native.job_ack(self._lease, wait)

    def fail(self, reason: str | None = None, *, delay: float | None = None) -> None:
        """Retries the job after `delay` seconds, or the queue's back-off, unless it is now dead."""
        delays = [] if delay is None else [delay]
        _native.job_give_up(self._lease, "fail", _printable(reason), *delays)

    def reject(self, reason: str | None = None) -> None:
        """Makes the job dead, with no more retries."""
        _native.job_give_up(self._lease, "reject", _printable(reason))

    def release(self) -> None:
        """Returns the job to the queue without counting the attempt."""
        _native.job_give_up(self._lease, "release")

    def extend(self, lease: float | None = None) -> None:
        """Makes the lease last `lease` seconds from now, or the worker's usual time."""
        _native.job_extend(self._lease, {"lease": lease})

    def __enter__(self) -> Job:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self.settled:
            return
        if error is None:
            self.ack()
            return
        # After either of these the queue has the job back, and the block's exception says more.
        with contextlib.suppress(ClosedError, ExpiredError):
            if isinstance(error, Exception):
                self.fail(f"{type(error).__name__}: {error}")
            else:
                self.release()


class Worker(Handle):
    """Claims jobs from one queue. Get one from `Store.worker`.

    Closing it returns its unsettled jobs to the queue, and flushes.
    """

    def __iter__(self) -> Iterator[Job]:
        """Yields jobs, waiting for more, until a `wakeup` or a `close`."""
        return self.jobs()

    def jobs(self, timeout: float | None = None) -> Iterator[Job]:
        """Yields jobs until none has come for `timeout` seconds, or a `wakeup` or `close`."""
        return (Job(self, claim) for claim in iterate(self._handle, _native.claim, timeout))

    def claim(self, timeout: float | None = None) -> Job | None:
        """Returns the next job, or None if none comes within `timeout` seconds."""
        claims = _native.claim(self._handle, 1, timeout)
        return Job(self, claims[0]) if claims else None

    def claim_many(self, limit: int, timeout: float | None = None) -> list[Job]:
        """Waits for a job, and returns up to `limit`; [] after a timeout."""
        return [Job(self, claim) for claim in _native.claim(self._handle, limit, timeout)]

    def flush(self, timeout: float | None = None) -> None:
        """Waits until the results of all the settled jobs are on stable storage."""
        _native.worker_flush(self._handle, timeout)

    def wakeup(self) -> None:
        """Ends the current or next iteration, or makes a claim raise WokenError.

        Any thread or signal handler may call it.
        """
        _native.wakeup(self._handle)
