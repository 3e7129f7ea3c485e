"""commands.py PROGRAMS DIRECTORY [PREFIX]...: times mqctl and mqbridge, in mqsurvey's columns."""

import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RECORDS = 300_000
GROWTH = 10

# A name starts with its program's. They run in this order on one store, so a later one may need an
# earlier one's output.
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
    "mqbridge-to": 'store --to "$(cat broker)" t --once',
    "mqbridge-from": 'back --from "$(cat broker)" t --once',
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


def run(program: Path, command: str, directory: str) -> tuple[float, float, float]:
    """Returns the seconds on the clock, the seconds of CPU, and the peak of memory in MiB."""
    start = time.monotonic()
    line = f"exec {shlex.quote(str(program))} {command}"
    with subprocess.Popen(line, shell=True, cwd=directory, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{program.name} {command} failed")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


@contextmanager
def broker(programs: Path, directory: str) -> Iterator[None]:
    """Runs a broker on loopback, and leaves its address in the file `broker`."""
    command = [f"{programs}/mqbroker", f"{directory}/served", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            Path(directory, "broker").write_text(process.stdout.readline().split()[-1])
            yield
        finally:
            process.terminate()


def run_all(programs: Path, parent: str, count: int) -> dict[str, tuple[float, float, float]]:
    with tempfile.TemporaryDirectory(prefix="mqsurvey-", dir=parent) as directory:
        with Path(directory, "lines").open("w", encoding="utf-8") as file:
            file.writelines(lines(count))
        for topic in ("t", "acked", "copy", "imported"):
            run(programs / "mqctl", f"create store {topic}", directory)
        with broker(programs, directory):
            return {
                name: run(programs / name.split("-")[0], command, directory)
                for name, command in CASES.items()
            }


def main(programs: str, parent: str, *prefixes: str) -> None:
    chosen = [name for name in CASES if not prefixes or name.startswith(prefixes)]
    if not chosen:
        return
    small, large = (run_all(Path(programs).resolve(), parent, RECORDS * n) for n in (1, GROWTH))
    for name in chosen:
        each = small[name][0] * 1e6 / RECORDS
        clock, cpu = (seconds * 1e6 / RECORDS / GROWTH for seconds in large[name][:2])
        print(
            f"{name:26} {RECORDS:8} {'records':10} {each:10.3f} {clock:10.3f} {cpu:10.3f}"
            f" {clock / each:6.1f} {large[name][2]:7.0f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
