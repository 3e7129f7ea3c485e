"""Measures the Python package beside the standard sqlite3. `make bench-python` runs it.

Each round runs both subjects on new files, and they take turns to go first. A ratio is the median
of the rounds' ratios. Every subject returns the bytes that it read back, which are checked.
"""

import argparse
import os
import sqlite3
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple

import libmq

RECORD_BYTES = 100
BATCH = 10_000


class Clock:
    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - began


Subject = Callable[[str, list[bytes], Clock], int]


def in_threads(threads: int, work: Callable[[int], int]) -> int:
    if threads == 1:
        return work(0)
    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, range(threads)))


def libmq_jobs(path: str, records: list[bytes], clock: Clock, waits: bool, threads: int) -> int:
    def enqueue(thread: int) -> int:
        with store.producer() as producer:
            for record in records[thread::threads]:
                producer.enqueue("jobs", record, wait=waits)
        return 0

    def work(thread: int) -> int:
        read = 0
        with store.worker("jobs") as worker:
            for job in worker.jobs(timeout=0):
                read += len(job.value or b"")
                job.ack(wait=waits)
        return read

    with libmq.open(path) as store:
        store.create_topic("jobs")
        store.ensure_queue("jobs", "jobs")
        with clock.running():
            return in_threads(threads, enqueue) + in_threads(threads, work)


def connect(path: str, tuning: str) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    database.executescript(f"PRAGMA locking_mode = EXCLUSIVE; {tuning}; PRAGMA synchronous = FULL")
    database.execute("PRAGMA secure_delete = OFF")
    return database


def sqlite_jobs(path: str, records: list[bytes], clock: Clock, waits: bool, threads: int) -> int:
    """A claim is written before the job runs, as libmq's is. It shares the last ack's commit."""
    lock = threading.Lock()
    claimed = 0

    def enqueue(thread: int) -> int:
        for record in records[thread::threads]:
            with lock:
                run("INSERT INTO jobs (record) VALUES (?)", (record,))
        return 0

    def work(thread: int) -> int:
        nonlocal claimed
        read, row = 0, (0, b"")
        while row:
            read += len(row[1])
            with lock:
                run("BEGIN")
                run("DELETE FROM jobs WHERE rowid = ?", row[:1])
                found = run("SELECT rowid, record FROM jobs WHERE rowid > ? LIMIT 1", (claimed,))
                if row := found.fetchone():
                    claimed = row[0]
                    run("UPDATE jobs SET attempts = attempts + 1 WHERE rowid = ?", (claimed,))
                run("COMMIT")
        return read

    with closing(connect(path, "PRAGMA page_size = 1024; PRAGMA journal_mode = WAL")) as database:
        run = database.cursor().execute
        run("CREATE TABLE jobs (record, attempts DEFAULT 0)")
        with clock.running():
            if waits:
                return in_threads(threads, enqueue) + in_threads(threads, work)
            run("BEGIN")
            in_threads(threads, enqueue)
            run("COMMIT")
            run("PRAGMA synchronous = NORMAL")
            read = in_threads(threads, work)
            run("PRAGMA wal_checkpoint")
            return read


def libmq_batches(path: str, records: list[bytes], clock: Clock, reads: bool) -> int:
    read = 0
    with libmq.open(path) as store:
        store.create_topic("log")
        with store.producer() as producer, (Clock() if reads else clock).running():
            for at in range(0, len(records), BATCH):
                producer.send_many("log", records[at : at + BATCH])
                producer.flush()
        with store.consumer("log") as consumer, (clock if reads else Clock()).running():
            while messages := consumer.poll_many(timeout=0):
                read += sum([len(message.value or b"") for message in messages])
    return read


def sqlite_batches(path: str, records: list[bytes], clock: Clock, reads: bool) -> int:
    read = 0
    tuning = "PRAGMA page_size = 16384; PRAGMA journal_mode = PERSIST"
    with closing(connect(path, tuning)) as database:
        database.execute("CREATE TABLE log (record)")
        with (Clock() if reads else clock).running():
            for at in range(0, len(records), BATCH):
                database.execute("BEGIN")
                database.executemany("INSERT INTO log VALUES (?)", zip(records[at : at + BATCH]))
                database.execute("COMMIT")
        database.execute("PRAGMA mmap_size = 2147418112")
        with (clock if reads else Clock()).running():
            cursor = database.execute("SELECT rowid, record FROM log")
            while rows := cursor.fetchmany(1024):
                read += sum([len(row[1] or b"") for row in rows])
    return read


class Scenario(NamedTuple):
    records: int
    ours: Subject
    peer: Subject


def jobs(records: int, **how: int) -> Scenario:
    return Scenario(records, partial(libmq_jobs, **how), partial(sqlite_jobs, **how))


def batches(records: int, **how: bool) -> Scenario:
    return Scenario(records, partial(libmq_batches, **how), partial(sqlite_batches, **how))


SCENARIOS = {
    "jobs": jobs(100_000, waits=False, threads=1),
    "jobs-wait": jobs(3_000, waits=True, threads=1),
    "jobs-wait-8": jobs(3_000, waits=True, threads=8),
    "append": batches(1_000_000, reads=False),
    "read": batches(1_000_000, reads=True),
}


def rate(subject: Subject, records: list[bytes], directory: str) -> float:
    clock = Clock()
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        read = subject(os.path.join(scratch, "data"), records, clock)
    if read != len(records) * RECORD_BYTES:
        raise SystemExit(f"{subject} read back {read} bytes of {len(records) * RECORD_BYTES}")
    return len(records) / clock.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--dir", default=".", help="a directory on the disk to measure")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--quick", action="store_true", help="a fifth of the records")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"there is no scenario {', '.join(unknown)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")

    print(f"libmq {libmq.__version__}, SQLite {sqlite3.sqlite_version}, {arguments.rounds} rounds")
    print(f"{'records a second':16} {'libmq':>12} {'sqlite3':>12}   ratio (lowest to highest)")
    for name in arguments.scenarios or SCENARIOS:
        count, ours, peer = SCENARIOS[name]
        records = [os.urandom(RECORD_BYTES) for _ in range(count // (5 if arguments.quick else 1))]
        rates: dict[Subject, list[float]] = {ours: [], peer: []}
        for number in range(arguments.rounds):
            for subject in (peer, ours) if number % 2 else (ours, peer):
                rates[subject].append(rate(subject, records, arguments.dir))
        ratios = [a / b for a, b in zip(rates[ours], rates[peer])]
        medians = " ".join(f"{statistics.median(column):12,.0f}" for column in rates.values())
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{name:16} {medians}   {statistics.median(ratios):.2f} ({spread})", flush=True)


if __name__ == "__main__":
    main()
