"""export and import."""

from __future__ import annotations

import json
import os
import pty
import resource
import stat
import subprocess

from harness import MQCTL, TOPIC, lines
from maintenance import VALUES, MaintenanceTest, flip


class TransferTest(MaintenanceTest):
    def setUp(self) -> None:
        super().setUp()
        self.file = self.scratch / "out.log"

    def offsets(self, exported: bytes) -> list[int]:
        self.file.write_bytes(exported)
        batches = json.loads(self.run_program(MQCTL, "dump", "--json", self.file).stdout)
        return [record["offset"] for batch in batches for record in batch["records"]]


class Export(TransferTest):
    def test_it_writes_the_stored_bytes_beside_a_writer(self) -> None:
        self.fill()
        stored = b"".join(self.segment(base).read_bytes() for base in (0, 3, 6))
        self.assertEqual(self.quietly("export", TOPIC), stored)
        self.start_writer()
        self.assertEqual(self.offsets(self.quietly("export", TOPIC)), list(range(10)))

    def test_a_range_on_batch_boundaries_is_exact(self) -> None:
        self.fill()
        for first, end in ((0, 1), (1, 2), (0, 2), (2, 7), (3, 6), (8, 9)):
            exported = self.quietly("export", TOPIC, f"--from={first}", f"--to={end}")
            self.assertEqual(self.offsets(exported), list(range(first, end)))

    def test_a_range_within_batches_is_exact(self) -> None:
        self.fill()
        # Each import makes one batch of a segment's three records.
        self.quietly("create", "joined")
        for base in (0, 3, 6):
            self.quietly("import", "joined", str(self.segment(base)))
        for first, end in ((4, 5), (3, 5), (4, 6), (1, 8)):
            exported = self.quietly("export", "joined", f"--from={first}", f"--to={end}")
            self.assertEqual(self.offsets(exported), list(range(first, end)))

    def test_trimmed_records_stay_out_and_the_rest_of_their_batch_is_unchanged(self) -> None:
        headers = [{"name": "a", "value": None}, {"name": "", "value": "b" * 200}]
        stamps = (1740839400000, -1, 2**63 - 1, 0, 1740839300000)
        records = [
            {"key": key, "value": value, "timestamp": stamp, "headers": headers[: index % 3]}
            for index, stamp in enumerate(stamps)
            for key, value in ((None, ""), ("", None), ("k", "v" * 300))
        ]
        data = lines(json.dumps({**record, "timestamp_unit": "ms"}) for record in records)
        self.create()
        self.produce(data, "--json")
        self.quietly("export", TOPIC, f"--output={self.file}")
        for codec in ("none", "gzip"):
            argv = [MQCTL, "create", str(self.store), codec, f"--set=compression.type={codec}"]
            if b"build" in subprocess.run(argv, capture_output=True, check=False).stderr:
                continue
            # An import makes one batch of them all.
            self.quietly("import", codec, str(self.file))
            for start in (1, 4, 14):
                self.quietly("trim", codec, f"--before={start}")
                copy = f"{codec}.{start}"
                self.quietly("export", codec, f"--output={self.scratch / copy}")
                self.quietly("create", copy)
                self.quietly("import", copy, str(self.scratch / copy))
                copied = map(json.loads, self.quietly("consume", copy, "--json").splitlines())
                kept = [{name: each[name] for name in records[0]} for each in copied]
                self.assertEqual(kept, records[start:])

    def test_an_empty_range_is_said_to_be_and_one_outside_is_refused(self) -> None:
        self.fill()
        done = self.mqctl("export", TOPIC, "--from", "9")
        self.assertEqual(done.stdout, b"")
        self.assertIn(b"holds no record", done.stderr)
        self.quietly("trim", TOPIC, "--before", "3")
        output = f"--output={self.file}"
        for flag in ("--from=2", "--from=10", "--to=2", "--to=10"):
            self.fails(1, "starts at 3 and ends at 9", "export", TOPIC, flag, output)
        self.assertFalse(self.file.exists())

    def test_one_of_several_partitions_must_be_named(self) -> None:
        self.create("--partitions", "2")
        self.produce(lines("ab"), "--partition", "1")
        self.fails(2, "give --partition", "export", TOPIC)
        self.assertEqual(self.offsets(self.quietly("export", TOPIC, "--partition=1")), [0, 1])

    def test_a_file_is_private_and_never_overwritten(self) -> None:
        self.fill()
        self.assertEqual(self.quietly("export", TOPIC, f"--output={self.file}"), b"")
        self.assertEqual(stat.S_IMODE(self.file.stat().st_mode), 0o600)
        self.fails(1, "exists", "export", TOPIC, "--to=1", f"--output={self.file}")
        self.assertEqual(self.file.read_bytes(), self.quietly("export", TOPIC))

    def test_a_terminal_is_refused(self) -> None:
        self.create()
        master, terminal = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, terminal)
        self.fails(2, "is a terminal", "export", TOPIC, stdout=terminal)

    def test_a_failure_leaves_no_file(self) -> None:
        def limit_files() -> None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        self.fill()
        output = f"--output={self.file}"
        self.fails(1, "File too large", "export", TOPIC, output, preexec_fn=limit_files)
        self.assertFalse(self.file.exists())
        self.spoil(4)
        self.fails(1, "damaged", "export", TOPIC, output)
        self.assertFalse(self.file.exists())

    def test_output_that_cannot_be_written_fails(self) -> None:
        self.fill()
        with open("/dev/full", "wb") as full:
            self.fails(1, "No space left", "export", TOPIC, stdout=full)


class Import(TransferTest):
    def test_it_restores_what_was_exported(self) -> None:
        self.fill()
        self.host("record", 1234)
        self.produce(b'{"key": "", "value": {"base64": "AP8="}, "timestamp": 0}', "--json")
        original = self.consume("--json")
        self.quietly("export", TOPIC, f"--output={self.file}")
        self.store = self.scratch / "copy"
        self.create()
        self.assertEqual(self.quietly("import", TOPIC, str(self.file)), b"Imported 11 records.\n")
        self.assertEqual(self.consume("--json"), original)

    def test_compressed_batches_stay_compressed_on_the_way(self) -> None:
        argv = [MQCTL, "create", str(self.store), TOPIC, "--set", "compression.type=zstd"]
        refusal = subprocess.run(argv, capture_output=True, check=False).stderr
        if b"zstd" in refusal and b"build" in refusal:
            self.skipTest(refusal.decode())
        data = lines(VALUES * 100)
        self.produce(data)
        self.quietly("export", TOPIC, f"--output={self.file}")
        self.assertLess(self.file.stat().st_size, len(data) // 2)
        self.quietly("create", "copy")
        self.quietly("import", "copy", str(self.file))
        self.assertEqual(self.quietly("consume", "copy"), data)

    def test_files_go_in_the_order_given_to_the_named_partition(self) -> None:
        self.fill()
        self.quietly("create", "copy", "--partitions", "2")
        self.quietly("import", "copy", "--partition=1", str(self.segment(6)), str(self.segment(0)))
        copied = self.quietly("consume", "copy", "--partition=1")
        self.assertEqual(copied, lines(VALUES[6:] + VALUES[:3]))

    def test_a_segment_s_trimmed_records_come_back_only_from_a_copy_of_it(self) -> None:
        self.fill()
        self.quietly("trim", TOPIC, "--before", "4")
        self.file.write_bytes(self.segment(3).read_bytes())
        for topic, path, first in (("live", self.segment(3), 4), ("all", self.file, 3)):
            self.quietly("create", topic)
            self.quietly("import", topic, path.name, cwd=path.parent)
            self.assertEqual(self.quietly("consume", topic), lines(VALUES[first:6]))

    def test_a_bad_file_is_named_and_nothing_is_stored(self) -> None:
        self.fill()
        self.quietly("create", "copy")
        self.file.write_bytes(self.segment(3).read_bytes())
        flip(self.file, self.batch_bytes + 100)
        for bad in (self.file, self.scratch / "absent", self.segment(0, "seal")):
            message = self.fails(1, bad.name, "import", "copy", str(self.segment(0)), str(bad))
            self.assertIn("0 records were stored", message)
        self.assertEqual(self.quietly("consume", "copy"), b"")
