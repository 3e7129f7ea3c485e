"""What the tests of the Python package share. They run on an installed copy: see python.mk."""

import os
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import unittest
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

import libmq

T = TypeVar("T")
# Only a test that is failing waits this long.
PATIENCE = 60


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.002)


def until_asleep(thread_id: int | None) -> None:
    """The caller gives up the GIL between looks, so a thread that stays asleep is not after it."""
    stat = Path(f"/proc/{thread_id}/stat")
    states = []

    def stays_asleep() -> bool:
        states.append(stat.read_text().rpartition(")")[2].split()[0])
        return states[-3:] == ["S"] * 3

    until(stays_asleep)


def in_thread(call: Callable[[], T], blocks: bool = False) -> Future[T]:
    """Starts the call, and if it `blocks`, waits until it does."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    if blocks:
        until_asleep(thread.native_id)
    return future


def values(items: Iterable[libmq.Message | libmq.Job]) -> list[bytes | None]:
    return [item.value for item in items]


def present(item: T | None) -> T:
    assert item is not None
    return item


class Case(unittest.TestCase):
    """Has a `path` at which there is no store yet."""

    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.path = os.path.join(directory.name, "store")

    def start(self, program: str) -> subprocess.Popen[str]:
        """Starts a Python program, in which `path` is the store's."""
        text = f"import libmq, os, signal, sys\npath = {self.path!r}\n{textwrap.dedent(program)}"
        pipe = subprocess.PIPE
        child = subprocess.Popen(
            [sys.executable, "-X", "dev", "-c", text], stdout=pipe, stderr=pipe, text=True
        )
        self.addCleanup(child.__exit__, None, None, None)
        self.addCleanup(child.kill)
        return child

    def run_program(self, program: str, status: int = 0) -> tuple[str, str]:
        child = self.start(program)
        printed, complaints = child.communicate(timeout=PATIENCE)
        self.assertEqual(child.returncode, status, complaints)
        return printed, complaints

    def stored(self, topic: str = "t") -> list[bytes | None]:
        with libmq.open(self.path, "read_only") as store, store.consumer(topic) as consumer:
            return values(consumer.messages(0))


class StoreCase(Case):
    """Has an open `store` with the topic "t" and its queue "q", and a `producer`."""

    def setUp(self) -> None:
        super().setUp()
        self.store = libmq.open(self.path)
        self.addCleanup(self.store.close)
        self.store.ensure_topic("t")
        self.store.ensure_queue("q", "t")
        self.producer = self.store.producer()

    def fill(self, *records: bytes) -> None:
        self.producer.send_many("t", records)
        self.producer.flush()
