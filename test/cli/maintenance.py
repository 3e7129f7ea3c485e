"""A store of several segments, and ways to damage it."""

from __future__ import annotations

import json
import threading
from pathlib import Path
from typing import Any

from harness import TOPIC, StoreTest, lines

BATCH_HEADER = 61
# Each is one batch, and three of them fill a segment.
VALUES = [f"<{number}>".ljust(230, ".") for number in range(9)]


def flip(path: Path, position: int) -> None:
    data = bytearray(path.read_bytes())
    data[position] ^= 0x40
    path.write_bytes(data)


class MaintenanceTest(StoreTest):
    def segment(self, base: int, suffix: str = "log", partition: int = 0) -> Path:
        return self.store / f"{TOPIC}-{partition}" / f"{base:020}.{suffix}"

    def name(self, path: Path) -> str:
        return str(path.relative_to(self.store))

    def fill(self, *settings: str) -> None:
        """Partition 0 gets VALUES, in the segments 0, 3 and 6."""
        self.create("--set", "segment.bytes=1KiB", *settings)
        for value in VALUES:
            self.produce(lines([value]), "--partition", "0")
        self.batch_bytes = self.segment(0).stat().st_size // 3

    def spoil(self, offset: int) -> None:
        flip(self.segment(offset // 3 * 3), offset % 3 * self.batch_bytes + BATCH_HEADER + 20)

    def document(self, command: str, *args: str, status: int = 0) -> Any:
        output = self.mqctl(command, *args, "--json", status=status).stdout
        return json.loads(output.decode("ascii"))

    def assert_sound(self) -> None:
        self.assertEqual(self.quietly("verify"), b"No damage found.\n")

    def values_without(self, *lost: int) -> bytes:
        return lines(value for offset, value in enumerate(VALUES) if offset not in lost)

    def start_busy_writer(self) -> list[bytes]:
        """It stores 0, 1, 2 and so on, one small write each. Returns the growing list of acks."""
        writer = self.start("produce", "--print-acks")
        acks: list[bytes] = []
        stop = threading.Event()

        def feed() -> None:
            while not stop.is_set():
                writer.write(lines([len(acks)]))
                acks.append(writer.read_line())

        thread = threading.Thread(target=feed)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(stop.set)
        # By then the segment is padded.
        self.wait_until(lambda: len(acks) > 100)
        return acks
