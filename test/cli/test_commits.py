"""What consume --group commits, and what consume does about damage."""

import os
import resource
import select
import shutil
import signal
import socket
import subprocess

from harness import MQCTL, PATIENCE_S, TOPIC, StoreTest, lines, rows

GROUP = ("--group", "g")
MANY = 200_000  # far more than a pipe holds


class Commits(StoreTest):
    def test_runs_with_a_count_print_each_record_once(self) -> None:
        self.create("--partitions", "3")
        self.produce(lines(f"{i}:{i}" for i in range(100)), "--key-separator", ":")
        runs = [self.consume(*GROUP, "--count", "40").split() for _ in range(4)]
        self.assertEqual([len(run) for run in runs], [40, 40, 20, 0])
        self.assertEqual(sorted(int(value) for run in runs for value in run), [*range(100)])
        self.assertEqual(len(self.consume("--group", "other").split()), 100)

    def test_a_record_that_comes_while_it_prints_is_left_for_the_next_run(self) -> None:
        self.create()
        self.produce(lines(range(MANY)))
        self.quietly("create", "jobs")
        self.quietly("create-queue", "q", "jobs", "--dead-letters", TOPIC)
        self.quietly("produce", "jobs", "--ttl", "1s", data=b"late\n")
        argv = [MQCTL, "consume", str(self.store), TOPIC, *GROUP]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as reader:
            # A look may meet the dead letter's open transaction, and then it prints a warning.
            self.wait_until(lambda: self.mqctl("consume", TOPIC, "--from", "-1").stdout == b"late\n")
            printed = reader.communicate()[0]
        self.assertTrue(printed + self.consume(*GROUP) == lines([*range(MANY), "late"]))

    def test_a_commit_that_it_does_not_move_keeps_its_metadata(self) -> None:
        self.create()
        self.produce(lines("abc"))
        self.host("commit", 3)
        before = rows(self.quietly("groups"))
        self.assertEqual(self.consume("--group", "noted"), b"")
        self.assertEqual(rows(self.quietly("groups")), before)

    def test_from_moves_the_group(self) -> None:
        self.create()
        self.produce(lines("abc"))
        self.assertEqual(self.consume(*GROUP, "--from", "latest"), b"")
        self.assertEqual(self.commits(), ["3"])
        self.consume(*GROUP, "--from", "1", "--count", "0")
        self.assertEqual(self.consume(*GROUP), lines("bc"))

    def test_nothing_is_committed_if_nothing_can_be_written(self) -> None:
        self.create()
        self.produce(lines("abc"))
        with open("/dev/full", "wb") as full:
            self.fails(1, "No space left", "consume", TOPIC, *GROUP, "--from=1", stdout=full)
        self.fails(1, "Bad file", "consume", TOPIC, *GROUP, preexec_fn=lambda: os.close(1))
        self.mqctl("consume", TOPIC, *GROUP, status=1, preexec_fn=lambda: os.closerange(0, 3))
        self.assertEqual(self.commits(), [])
        self.assertEqual(self.consume(*GROUP), lines("abc"))

    def test_a_file_that_fills_up_commits_its_whole_records(self) -> None:
        def limit_files() -> None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_005, 100_005))

        self.create()
        self.produce(lines(f"{i:09}" for i in range(20_000)))
        with open(self.scratch / "out", "wb") as out:
            self.fails(1, "too large", "consume", TOPIC, *GROUP, stdout=out, preexec_fn=limit_files)
        self.assertEqual((self.scratch / "out").read_bytes().count(b"\n"), 10_000)
        self.assertEqual(self.commits(), ["10000"])

    def test_a_broken_pipe_commits_nothing(self) -> None:
        self.create()
        self.produce(lines(range(MANY)))
        reader = self.start("consume", *GROUP)
        self.assertEqual(reader.read_line(), b"0\n")
        reader.output.close()
        self.assertEqual(reader.wait(), 1)
        self.assertEqual(self.commits(), [])

    def test_a_signal_commits_what_was_written(self) -> None:
        self.create()
        self.produce(lines(range(MANY)))
        reader = self.start("consume", *GROUP)
        printed = reader.read_line()
        reader.process.send_signal(signal.SIGINT)
        status, rest, message = reader.finish()
        self.assertEqual(status, 1)
        self.assertIn("signal", message)
        self.assertTrue(printed + rest + self.consume(*GROUP) == lines(range(MANY)))

    def test_a_signal_ends_it_although_its_reader_has_stalled(self) -> None:
        self.create()
        self.produce(b"short\n" + b"x" * 2**22)
        reader = self.start("consume", *GROUP, "--follow")
        self.assertEqual(reader.read_line(), b"short\n")
        reader.process.send_signal(signal.SIGTERM)
        self.assertEqual(reader.wait(), 1)
        self.assertIn("stalled", reader.finish()[2])
        self.assertEqual(self.commits(), [])

    def test_a_follower_commits_as_it_goes(self) -> None:
        self.create()
        self.produce(lines("abc"))
        reader = self.start("consume", *GROUP, "--follow")
        self.assertEqual(b"".join(reader.read_line() for _ in range(3)), lines("abc"))
        self.wait_until(lambda: self.commits() == ["3"])
        reader.process.send_signal(signal.SIGTERM)
        self.assertEqual(reader.finish(), (0, b"", ""))


def socket_pair() -> tuple[int, int]:
    ours, theirs = socket.socketpair()
    return ours.detach(), theirs.detach()


class Readers(StoreTest):
    """The output fits in a pipe or a socket, so every write of it succeeds."""

    DATA = lines(range(100))

    def setUp(self) -> None:
        super().setUp()
        self.create()
        self.produce(self.DATA)

    def take(self, source: int, size: int) -> bytes:
        data = b""
        while len(data) < size:
            self.assertTrue(select.select([source], [], [], PATIENCE_S)[0])
            part = os.read(source, size - len(data))
            self.assertTrue(part, "the output ended early")
            data += part
        return data

    def leave_after(self, size: int, *args: str) -> None:
        for channel in (os.pipe, socket_pair):
            with self.subTest(channel=channel.__name__, size=size, args=args):
                source, sink = channel()
                running = self.start("consume", *GROUP, *args, stdout=sink)
                os.close(sink)
                self.take(source, size)
                self.assertTrue(select.select([source], [], [], PATIENCE_S)[0])
                os.close(source)
                status, _, message = running.finish()
                self.assertEqual((status, self.commits()), (1, []))
                self.assertIn("not committed", message)

    def test_nothing_is_committed_if_the_reader_leaves_any_byte_unread(self) -> None:
        for size in (0, 2, len(self.DATA) - 1):
            self.leave_after(size)
            self.leave_after(size, "--follow")

    def test_head_commits_only_if_it_takes_every_record(self) -> None:
        for count, status, commits in ((1, 1, []), (99, 1, []), (100, 0, ["100"])):
            running = self.start("consume", *GROUP)
            with running.output:
                taken = self.run_program("head", f"-{count}", stdin=running.output).stdout
            self.assertEqual(taken, lines(range(count)))
            self.assertEqual((running.wait(), self.commits()), (status, commits))

    def test_a_socket_that_is_read_to_the_end_commits_all(self) -> None:
        source, sink = socket_pair()
        running = self.start("consume", *GROUP, stdout=sink)
        os.close(sink)
        self.assertEqual(self.take(source, len(self.DATA)), self.DATA)
        os.close(source)
        self.assertEqual((running.wait(), self.commits()), (0, ["100"]))

    def test_a_signal_does_not_commit_what_is_unread(self) -> None:
        running = self.start("consume", *GROUP, "--follow")
        self.assertTrue(select.select([running.output], [], [], PATIENCE_S)[0])
        running.process.send_signal(signal.SIGTERM)
        self.assertEqual((running.wait(), self.commits()), (1, []))

    def test_a_network_socket_is_refused_for_a_group_only(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as server:
            with socket.create_connection(server.getsockname()) as sink:
                self.fails(2, "network", "consume", TOPIC, *GROUP, stdout=sink)
                self.consume(stdout=sink)
        self.assertEqual(self.commits(), [])


class Damage(StoreTest):
    def setUp(self) -> None:
        """Partition 0 gets three batches of two records, and partition 1 one record."""
        super().setUp()
        self.create("--partitions", "2")
        for pair in (("a", "b"), ("lost", "too"), ("e", "f")):
            self.produce(lines(pair), "--partition", "0")
        self.produce(b"z\n", "--partition", "1")
        self.segment = self.store / f"{TOPIC}-0" / f"{0:020}.log"

    def spoil(self) -> None:
        data = self.segment.read_bytes()
        self.segment.write_bytes(data.replace(b"lost", b"LOST").replace(b"too", b"TOO"))

    def consume_damaged(self, cause: str, *args: str) -> str:
        done = self.mqctl("consume", TOPIC, *args, status=1)
        self.assertRegex(done.stderr.decode(), cause)
        return "".join(sorted(done.stdout.decode().split()))

    def test_the_rest_is_delivered_and_the_loss_named(self) -> None:
        self.spoil()
        self.assertEqual(self.consume_damaged(f"{TOPIC}-0: offsets 2-[23] are damaged"), "abefz")

    def test_a_group_passes_it_only_when_asked(self) -> None:
        self.spoil()
        self.assertEqual(self.consume_damaged("--skip-damaged", *GROUP), "abefz")
        self.assertEqual(self.commits(), ["2", "1"])
        self.assertEqual(self.consume_damaged("offsets 2-", *GROUP, "--skip-damaged"), "ef")
        self.assertEqual(self.commits(), ["6", "1"])
        self.assertEqual(self.consume(*GROUP), b"")

    def test_a_missing_partition_does_not_hide_the_others(self) -> None:
        self.consume(*GROUP, "--partition", "0", "--count", "2")
        shutil.rmtree(self.segment.parent)
        for args in ((), ("--from", "-1"), ("--follow", "--count", "1"), GROUP):
            self.assertEqual(self.consume_damaged(f"cannot read {TOPIC}-0", *args), "z")
        self.assertEqual(self.consume_damaged("missing", "--partition", "0"), "")
        self.assertIn(b"missing", self.mqctl("describe", TOPIC).stdout)

    def test_recovery_warns_on_standard_error(self) -> None:
        with open(self.segment, "ab") as segment:
            segment.write(b"torn")
        done = self.mqctl("produce", TOPIC, "--partition=0", "--print-acks", data=b"g\n")
        self.assertRegex(done.stderr, rb"^mqctl: warning: .*cut 4 bytes")
        self.assertEqual(done.stdout, b"0 6\n")
