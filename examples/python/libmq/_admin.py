"""The methods of a store that define and describe its topics, groups and queues."""

from __future__ import annotations

import math
from datetime import datetime
from typing import Any, Literal

from . import _native
from ._errors import NotFoundError
from ._handle import Handle
from ._types import (
    Finding,
    GroupInfo,
    JobInfo,
    JobState,
    Metric,
    Names,
    PartitionInfo,
    Place,
    Position,
    QueueInfo,
    TopicInfo,
    TransactionInfo,
    names,
    offset_or_time,
)

_NO_SUCH_JOB = -33  # LIBMQ_ENOTFOUND, as opposed to a missing queue


def _queue_options(arguments: dict[str, Any]) -> dict[str, Any]:
    options = dict(arguments)
    if options["bindings"] is not None:
        options["bindings"] = names(options["bindings"])
    if options["max_attempts"] == math.inf:
        options["max_attempts"] = _native.UNLIMITED
    return options


class Admin(Handle):
    """A part of `Store`. Each change is on stable storage when its method returns."""

    def _define_topic(
        self, how: _native._How, topic: str, options: dict[str, Any], settings: dict[str, int | str]
    ) -> None:
        texts = {
            name.replace("_", "."): str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in settings.items()
        }
        _native.topic_define(self._handle, how, topic, options, texts)

    def create_topic(
        self, /, topic: str, *, partitions: int | None = None, **settings: int | str
    ) -> None:
        """Creates a topic, or raises ExistsError.

        The settings have Kafka's names, with "_" for ".": retention_ms="7d", max_bytes="1GiB",
        compression_type="zstd", cleanup_policy="compact", durability="buffered".
        """
        self._define_topic("create", topic, {"partitions": partitions}, settings)

    def ensure_topic(
        self, /, topic: str, *, partitions: int | None = None, **settings: int | str
    ) -> None:
        """Creates the topic if it is missing. Raises ExistsError if it differs from these."""
        self._define_topic("ensure", topic, {"partitions": partitions}, settings)

    def alter_topic(
        self,
        /,
        topic: str,
        *,
        partitions: int | None = None,
        force: bool = False,
        **settings: int | str,
    ) -> None:
        """Changes settings, or adds partitions. A topic whose keys must not move needs `force`."""
        self._define_topic("alter", topic, {"partitions": partitions, "force": force}, settings)

    def delete_topic(self, topic: str) -> None:
        """Deletes a topic, its records, and the groups' commits on it."""
        _native.store_delete(self._handle, "topic", topic)

    def topics(self) -> list[TopicInfo]:
        """Lists the topics, by name."""
        return [TopicInfo(**item) for item in _native.topic_list(self._handle, None)]

    def topic(self, topic: str) -> TopicInfo:
        """Describes a topic."""
        return TopicInfo(**_native.topic_list(self._handle, topic or "")[0])

    def partitions(self, topic: str) -> list[PartitionInfo]:
        """Describes a topic's partitions."""
        return [PartitionInfo(**item) for item in _native.partition_list(self._handle, topic)]

    def trim(self, topic: str, before: int | Literal["end"], partition: int | None = None) -> None:
        """Deletes the records before an offset, in one partition or all."""
        if isinstance(before, datetime):
            raise TypeError('before must be an offset or "end", not a datetime')
        _native.trim(self._handle, topic, partition, offset_or_time(before))

    def groups(self) -> list[GroupInfo]:
        """Lists the groups that have a member or a commit."""
        return [GroupInfo(**item) for item in _native.group_list(self._handle)]

    def group_positions(self, group: str) -> list[Position]:
        """Lists the group's commit and lag in each partition of its topics."""
        return [Position(**item) for item in _native.group_positions(self._handle, group)]

    def reset_group(
        self, group: str, to: Place, *, topic: str | None = None, partition: int | None = None
    ) -> list[Position]:
        """Moves the commits of a group that has no members, and lists the new positions."""
        items = _native.group_reset(
            self._handle, group, topic, partition, offset_or_time(to), isinstance(to, datetime)
        )
        return [Position(**item) for item in items]

    def delete_group(self, group: str) -> None:
        """Deletes a group that has no members."""
        _native.store_delete(self._handle, "group", group)

    def ensure_queue(
        self,
        queue: str,
        topic: str,
        *,
        bindings: Names | None = None,
        dead_letter_topic: str | None = None,
        lease: float | None = None,
        backoff: float | None = None,
        max_backoff: float | None = None,
        dedupe: float | None = None,
        max_attempts: float | None = None,
        dedupe_count: int | None = None,
        ordered: bool = False,
        catch_all: bool = False,
        start_at_end: bool = False,
        unique_ids: bool = False,
        exist_ok: bool = True,
    ) -> None:
        """Creates a queue on a topic. Raises ExistsError if there is one that differs from this.

        Times are seconds, and math.inf means no limit. By default a lease lasts until the worker
        closes, and a job is dead after 5 attempts. libmq_queue_create(3) describes each option.
        """
        options = _queue_options(locals())
        how: _native._How = "ensure" if exist_ok else "create"
        _native.queue_define(self._handle, how, queue, topic, options)

    def alter_queue(
        self,
        queue: str,
        *,
        bindings: Names | None = None,
        dead_letter_topic: str | None = None,
        lease: float | None = None,
        backoff: float | None = None,
        max_backoff: float | None = None,
        dedupe: float | None = None,
        max_attempts: float | None = None,
    ) -> None:
        """Changes the options that are given. New bindings apply only to later records."""
        _native.queue_define(self._handle, "alter", queue, None, _queue_options(locals()))

    def delete_queue(self, queue: str) -> None:
        """Deletes a queue and its jobs. The topic keeps its records."""
        _native.store_delete(self._handle, "queue", queue)

    def queues(self) -> list[QueueInfo]:
        """Lists the queues, by name."""
        return [QueueInfo(**item) for item in _native.queue_list(self._handle, None)]

    def queue(self, queue: str) -> QueueInfo:
        """Describes a queue, and counts its jobs."""
        return QueueInfo(**_native.queue_list(self._handle, queue or "")[0])

    def pause_queue(self, queue: str) -> None:
        """Hands out no more jobs until `resume_queue`. Producers carry on."""
        _native.queue_control(self._handle, queue, _native.QUEUE_PAUSE)

    def resume_queue(self, queue: str) -> None:
        """Hands out jobs again."""
        _native.queue_control(self._handle, queue, _native.QUEUE_RESUME)

    def purge_queue(self, queue: str) -> int:
        """Deletes the ready and delayed jobs, and returns their number."""
        return _native.queue_control(self._handle, queue, _native.QUEUE_PURGE)

    def redrive(self, queue: str) -> int:
        """Retries the dead jobs, and returns their number."""
        return _native.settle_dead_jobs(self._handle, queue, True)

    def discard(self, queue: str) -> int:
        """Deletes the dead jobs, and returns their number."""
        return _native.settle_dead_jobs(self._handle, queue, False)

    def peek(self, queue: str, state: JobState = "ready", limit: int = 100) -> list[JobInfo]:
        """Lists up to `limit` jobs in one state, without claiming them."""
        items = _native.job_list(self._handle, queue, {"state": state}, limit)
        return [JobInfo(**item) for item in items]

    def find_jobs(self, queue: str, id: str) -> list[JobInfo]:
        """Lists the unfinished jobs that have this id."""
        try:
            items = _native.job_list(self._handle, queue, {"id": id or ""}, 0)
        except NotFoundError as error:
            if error.code != _NO_SUCH_JOB:
                raise
            items = []
        return [JobInfo(**item) for item in items]

    def cancel_job(self, queue: str, id: str, *, force: bool = False) -> int:
        """Deletes the jobs that have this id. One that a worker holds needs `force`."""
        action = _native.JOB_FORCE_CANCEL if force else _native.JOB_CANCEL
        return _native.job_control(self._handle, queue, id, action)

    def retry_job(self, queue: str, id: str, *, force: bool = False) -> int:
        """Makes the jobs that have this id ready now. One that a worker holds needs `force`."""
        action = _native.JOB_FORCE_RETRY if force else _native.JOB_RETRY
        return _native.job_control(self._handle, queue, id, action)

    def transactions(self) -> list[TransactionInfo]:
        """Lists the unfinished transactions."""
        return [TransactionInfo(**item) for item in _native.transaction_list(self._handle)]

    def resolve(self, label: str, *, commit: bool) -> None:
        """Commits or aborts the prepared transaction that has this label."""
        _native.transaction_resolve(self._handle, label, commit)

    def sync(self, topic: str | None = None, timeout: float | None = None) -> None:
        """Waits until buffered topics are synced, or a sender's records are in their topics."""
        _native.store_sync(self._handle, topic, timeout)

    def recovery(self) -> list[Finding]:
        """Lists what opening the store found and did. It is empty after a clean close."""
        return [Finding(**item) for item in _native.recovery(self._handle)]

    def metrics(self, *prefixes: str) -> list[Metric]:
        """Lists the metrics, or those whose names start with one of the `prefixes`."""
        items = _native.metrics(self._handle, ",".join(prefixes) or None)
        return [Metric(**item) for item in items]
