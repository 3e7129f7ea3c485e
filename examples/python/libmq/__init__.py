"""libmq: a message queue that runs inside your program, and keeps its data in a directory.

    with libmq.open("store") as store:
        store.ensure_topic("emails")
        store.ensure_queue("send", "emails")
        producer = store.producer()
        producer.enqueue("emails", "ada@example.org")
        worker = store.worker("send")
        for job in worker.jobs(timeout=0):
            with job:
                print(job.value)

Timeouts and delays are seconds. `libmq.aio` has the same for asyncio. See libmq-python(7).
"""

from ._consumer import Consumer
from ._errors import (
    AbortedError,
    BusyError,
    ClosedError,
    CorruptError,
    Error,
    ExistsError,
    ExpiredError,
    FencedError,
    ForkedError,
    FullError,
    InvalidError,
    LockedError,
    LostError,
    NoOwnerError,
    NotAssignedError,
    NotFoundError,
    NotWrittenError,
    OffsetError,
    ReadOnlyError,
    StorageError,
    TimedOutError,
    TooBigError,
    UnknownOutcomeError,
    UnsupportedError,
    WokenError,
)
from ._native import VERSION, Message
from ._producer import Producer, Transaction
from ._store import Store, open
from ._types import (
    Ack,
    Data,
    Finding,
    GroupInfo,
    Headers,
    JobInfo,
    Metric,
    PartitionInfo,
    Position,
    QueueInfo,
    Record,
    TopicInfo,
    TransactionInfo,
)
from ._worker import Job, Worker

__version__ = VERSION
__all__ = [
    "AbortedError", "Ack", "BusyError", "ClosedError", "Consumer", "CorruptError", "Data", "Error",
    "ExistsError", "ExpiredError", "FencedError", "Finding", "ForkedError", "FullError",
    "GroupInfo", "Headers", "InvalidError", "Job", "JobInfo", "LockedError", "LostError", "Message",
    "Metric", "NoOwnerError", "NotAssignedError", "NotFoundError", "NotWrittenError", "OffsetError",
    "PartitionInfo", "Position", "Producer", "QueueInfo", "ReadOnlyError", "Record", "StorageError",
    "Store", "TimedOutError", "TooBigError", "TopicInfo", "Transaction", "TransactionInfo",
    "UnknownOutcomeError", "UnsupportedError", "WokenError", "Worker", "open",
]

# Tracebacks and help() then show the public names.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
