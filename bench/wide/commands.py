"""commands.py MQCTL DIRECTORY [PREFIX]...: times mqctl's commands, in the columns of mqsurvey."""

import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

RECORDS = 300_000
GROWTH = 10

# They run in this order on one store, so a later one may need an earlier one's output.
CASES = {
    "mqctl-produce": "produce store t --key-separator : < lines",
    "mqctl-produce-acks": "produce store acked --print-acks < lines",
    "mqctl-consume": "consume store t",
    "mqctl-consume-format": "consume store t --format '%p %o %T %k %s\\n'",
    "mqctl-consume-group": "consume store t --group g",
    "mqctl-consume-json": "consume store t --json > lines.json",
    "mqctl-produce-json": "produce store copy --json < lines.json",
    "mqctl-export": "export store t --partition 0 > batches",
    "mqctl-import": "import store imported batches",
    "mqctl-dump": "dump batches",
    "mqctl-stats": "stats store",
    "mqctl-verify": "verify store",
    "mqctl-repair": "repair store",
    "mqctl-backup": "backup store backup",
    "mqctl-move": "move store copy other",
    "mqctl-create-queue": "create-queue store q t",
    "mqctl-queues": "queues store",
    "mqctl-clean": "clean store",
    "mqctl-delete": "delete store acked",
}


def lines(count: int) -> Iterator[str]:
    """Keyed events as JSON, of 100 bytes on average, and not all in ASCII."""
    chance = random.Random(count)
    places = ("Oslo", "São Paulo", "Lagos", "Lima", "Kyoto", "Perth")
    for number in range(count):
        note = chance.randbytes(chance.randrange(50)).hex()
        place = chance.choice(places)
        yield f'user-{chance.randrange(9999)}:{{"id":{number},"place":"{place}","note":"{note}"}}\n'


def run(mqctl: str, command: str, directory: str) -> tuple[float, float, float]:
    """Returns the seconds on the clock, the seconds of CPU, and the peak of memory in MiB."""
    start = time.monotonic()
    with subprocess.Popen(
        f"exec {shlex.quote(mqctl)} {command}", shell=True, cwd=directory, stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"mqctl {command} failed")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def run_all(mqctl: str, parent: str, count: int) -> dict[str, tuple[float, float, float]]:
    with tempfile.TemporaryDirectory(prefix="mqsurvey-", dir=parent) as directory:
        with Path(directory, "lines").open("w", encoding="utf-8") as file:
            file.writelines(lines(count))
        for topic in ("t", "acked", "copy", "imported"):
            run(mqctl, f"create store {topic}", directory)
        return {name: run(mqctl, command, directory) for name, command in CASES.items()}


def main(mqctl: str, parent: str, *prefixes: str) -> None:
    chosen = [name for name in CASES if not prefixes or name.startswith(prefixes)]
    if not chosen:
        return
    small, large = (run_all(os.path.abspath(mqctl), parent, RECORDS * n) for n in (1, GROWTH))
    for name in chosen:
        each = small[name][0] * 1e6 / RECORDS
        clock, cpu = (seconds * 1e6 / RECORDS / GROWTH for seconds in large[name][:2])
        print(
            f"{name:26} {RECORDS:8} {'records':10} {each:10.3f} {clock:10.3f} {cpu:10.3f}"
            f" {clock / each:6.1f} {large[name][2]:7.0f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
