"""Workers and jobs for asyncio."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Callable

from .. import _worker
from ._handle import EventHandle, finish, in_thread, threaded


class Job(_worker.JobFields):
    """Like `libmq.Job`. If the task is cancelled inside `async with job:`, the job is released."""

    __slots__ = ("_worker", "_blocking")

    def __init__(self, worker: Worker, job: _worker.Job) -> None:
        self._worker = worker
        self._blocking = job
        self._fill((job._lease, job.message, job.id, job.routing_key, job.priority, job.attempts))

    async def _settle(self, call: Callable[[], None]) -> None:
        # A cancellation while this waits for its turn would leave the job leased.
        await finish(asyncio.ensure_future(self._worker._run(call)))

    async def ack(self, *, wait: bool = True) -> None:
        """Finishes the job. With `wait=False`, a crash in the next second may bring it back."""
        await self._settle(functools.partial(self._blocking.ack, wait=wait))

    async def fail(self, reason: str | None = None, *, delay: float | None = None) -> None:
        """Retries the job after `delay` seconds, or the queue's back-off, unless it is now dead."""
        await self._settle(functools.partial(self._blocking.fail, reason, delay=delay))

    async def reject(self, reason: str | None = None) -> None:
        """Makes the job dead, with no more retries."""
        await self._settle(functools.partial(self._blocking.reject, reason))

    async def release(self) -> None:
        """Returns the job to the queue without counting the attempt."""
        await self._settle(self._blocking.release)

    async def extend(self, lease: float | None = None) -> None:
        """Makes the lease last `lease` seconds from now, or the worker's usual time."""
        await self._worker._run(functools.partial(self._blocking.extend, lease))

    async def __aenter__(self) -> Job:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._settle(functools.partial(self._blocking.__exit__, kind, error, traceback))


def _release(jobs: list[_worker.Job]) -> None:
    for job in jobs:
        job.release()


class Worker(EventHandle[_worker.Worker]):
    """Like `libmq.Worker`. A claim that is cancelled holds no job."""

    def __aiter__(self) -> AsyncIterator[Job]:
        """Yields jobs, waiting for more, until a `close`."""
        return self.jobs()

    def jobs(self, timeout: float | None = None) -> AsyncIterator[Job]:
        """Yields jobs until none has come for `timeout` seconds, or a `close`."""
        return self._iterate(lambda: self.claim(timeout))

    async def claim(self, timeout: float | None = None) -> Job | None:
        """Returns the next job, or None if none comes within `timeout` seconds."""
        jobs = await self.claim_many(1, timeout)
        return jobs[0] if jobs else None

    async def claim_many(self, limit: int, timeout: float | None = None) -> list[Job]:
        """Waits for a job, and returns up to `limit`; [] after a timeout."""

        # A claim writes its attempt to a file, so it runs in the executor.
        async def attempt() -> list[_worker.Job]:
            async with self._turn:
                return await in_thread(lambda: self._blocking.claim_many(limit, 0), _release)

        return [Job(self, job) for job in await self._receive(attempt, timeout)]

    flush = threaded(_worker.Worker.flush)
