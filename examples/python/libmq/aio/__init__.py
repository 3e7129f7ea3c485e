"""libmq for asyncio. The classes match those of `libmq`, with coroutines for the calls that wait.

    async with await libmq.aio.open("store") as store:
        async for job in await store.worker("send"):
            async with job:
                await send_email(job.value)

A task waits for messages, jobs, acks and room on libmq's event descriptor, and can be cancelled at
any time. A call that syncs the disk runs in the loop's executor, and finishes before a
cancellation takes effect. Use a handle from one event loop.
"""

from ._consumer import Consumer
from ._producer import Producer, Transaction
from ._store import Store, open
from ._worker import Job, Worker

__all__ = ["Consumer", "Job", "Producer", "Store", "Transaction", "Worker", "open"]
