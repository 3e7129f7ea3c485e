"""A scratch store for each test, and ways to run mqctl on it."""

from __future__ import annotations

import os
import select
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

BUILD = Path(os.environ.get("BUILD", "build")).resolve()
MQCTL = str(BUILD / "bin" / "mqctl")
TOPIC = "events"
# Reached only when a test would otherwise hang.
PATIENCE_S = 60

# By default a sanitizer exits 1, which would pass for a failure that a test expects.
for variable in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
    os.environ[variable] = os.environ.get(variable, "") + ":exitcode=99"


def lines(values: Iterable[object]) -> bytes:
    return "".join(f"{value}\n" for value in values).encode()


def rows(table: bytes) -> list[list[str]]:
    return [line.split() for line in table.decode().splitlines()]


class Running:
    """A command in the background, with unbuffered pipes to it."""

    def __init__(self, argv: list[str], **options: Any) -> None:
        for stream in ("stdin", "stdout", "stderr"):
            options.setdefault(stream, subprocess.PIPE)
        self.process: subprocess.Popen[bytes] = subprocess.Popen(argv, bufsize=0, **options)

    @property
    def output(self) -> IO[bytes]:
        assert self.process.stdout
        return self.process.stdout

    def write(self, data: bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(data)

    def read_line(self) -> bytes:
        if not select.select([self.output], [], [], PATIENCE_S)[0]:
            raise TimeoutError("no output")
        return self.output.readline()

    def wait(self) -> int:
        """Waits with standard input still open."""
        return self.process.wait(PATIENCE_S)

    def finish(self) -> tuple[int, bytes, str]:
        out, err = self.process.communicate(timeout=PATIENCE_S)
        return self.process.returncode, out, err.decode()

    def close(self) -> None:
        with self.process:
            self.process.kill()


class StoreTest(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="libmq-cli-")
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)
        self.store = self.scratch / "store"

    def run_program(
        self, *argv: str | Path, status: int = 0, data: bytes = b"", **options: Any
    ) -> subprocess.CompletedProcess[bytes]:
        defaults: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if "stdin" not in options:
            defaults["input"] = data
        done = subprocess.run(argv, timeout=PATIENCE_S, check=False, **{**defaults, **options})
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def mqctl(self, command: str, *args: str, **options: Any) -> subprocess.CompletedProcess[bytes]:
        return self.run_program(MQCTL, command, self.store, *args, **options)

    def quietly(self, command: str, *args: str, **options: Any) -> bytes:
        done = self.mqctl(command, *args, **options)
        self.assertEqual(done.stderr, b"")
        return done.stdout

    def fails(self, status: int, cause: str, command: str, *args: str, **options: Any) -> str:
        message = self.mqctl(command, *args, status=status, **options).stderr.decode()
        self.assertIn(cause, message)
        return message

    def start(self, command: str, *args: str, **options: Any) -> Running:
        running = Running([MQCTL, command, str(self.store), TOPIC, *args], **options)
        self.addCleanup(running.close)
        return running

    def start_writer(self, *args: str) -> Running:
        """Returns once it holds the lock, and has stored the record "first"."""
        writer = self.start("produce", "--print-acks", *args)
        writer.write(b"first\n")
        self.assertRegex(writer.read_line(), rb"^\d+ \d+\n$")
        return writer

    def start_endless_writer(self, *args: str) -> Running:
        """It is fed 0, 1, 2 and so on, faster than it can store them."""
        source = Running(["seq", "0", "1000000000"])
        self.addCleanup(source.close)
        return self.start("produce", "--print-acks", *args, stdin=source.output)

    def host(self, action: str, number: int, topic: str = TOPIC) -> None:
        self.run_program(BUILD / "test" / "cli-host", self.store, topic, action, str(number))

    def create(self, *args: str) -> None:
        self.quietly("create", TOPIC, *args)

    def produce(self, data: bytes, *args: str) -> bytes:
        return self.quietly("produce", TOPIC, *args, data=data)

    def consume(self, *args: str, **options: Any) -> bytes:
        return self.quietly("consume", TOPIC, *args, **options)

    def commits(self) -> list[str]:
        return [row[3] for row in rows(self.quietly("groups"))[1:]]

    def files(self) -> dict[Path, bytes | None]:
        paths = self.scratch.rglob("*")
        return {path: path.read_bytes() if path.is_file() else None for path in paths}

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            self.assertLess(time.monotonic(), deadline, "the condition never came true")
            time.sleep(0.01)
