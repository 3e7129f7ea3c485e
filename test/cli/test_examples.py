import os
import re
import signal
import time
from pathlib import Path

from harness import BUILD, PATIENCE_S, Running, StoreTest, rows

MIB = 1 << 20


def footprint(directory: Path, pid: int) -> int:
    """What the directory takes of the disk, with the deleted files that the process has open."""
    links = Path(f"/proc/{pid}/fd").iterdir()
    held = [link for link in links if os.readlink(link).startswith(f"{directory.resolve()}/")]
    files = {status.st_ino: status for status in map(os.stat, [*directory.rglob("*"), *held])}
    return sum(max(status.st_size, status.st_blocks * 512) for status in files.values())


class Examples(StoreTest):
    def test_three_runs_of_hello_print_nine_offsets(self) -> None:
        runs = [rows(self.run_program(BUILD / "examples/hello", self.store).stdout) for _ in "123"]
        for run in runs:
            self.assertEqual([row[3] for row in run], ["tea", "rice", "salt"])
        self.assertEqual([int(row[2]) for run in runs for row in run], [*range(9)])
        self.assertEqual(self.quietly("consume", "orders", "--group", "billing"), b"")

    def test_the_demo_checks_itself_and_cleans_up(self) -> None:
        output = self.run_program(BUILD / "examples/demo", self.scratch).stdout.decode()
        for step in ("produced", "committed", "reopened", "resumed", "socket", "in order"):
            self.assertIn(step, output)
        self.assertEqual(self.files(), {})

    def test_the_demo_names_a_directory_that_it_cannot_use(self) -> None:
        done = self.run_program(BUILD / "examples/demo", self.store, status=1)
        self.assertIn(str(self.store), done.stderr.decode())

    def test_both_ends_of_the_pipeline_get_every_square(self) -> None:
        output = self.run_program(BUILD / "examples/pipeline", cwd=self.scratch).stdout.decode()
        squares = [number**2 for number in range(1, 100_001)]
        self.assertIn(f"sum is {sum(squares)}, and the largest is {max(squares)}\n", output)
        self.assertEqual(self.files(), {})

    def test_the_event_loop_goes_on_from_its_commit(self) -> None:
        for offset in ("20", "40"):
            output = self.run_program(BUILD / "examples/event_loop", self.store).stdout.decode()
            self.assertIn(f"up to offset {offset}\n", output)
            self.assertEqual(self.commits(), [offset])


class Forward(StoreTest):
    def peak_footprint(self, pid: int) -> int:
        """Stops the process for each look, or a file and its successor could both be counted."""
        deadline = time.monotonic() + PATIENCE_S
        peak = 0
        while True:
            self.assertLess(time.monotonic(), deadline, "the agent never finished")
            os.kill(pid, signal.SIGSTOP)
            time.sleep(0.001)
            # It does not wait, since a thread that is leaving its ring may never stop.
            change = os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT | os.WNOHANG)
            if change and change.si_code != os.CLD_STOPPED:
                return peak
            if change:
                peak = max(peak, footprint(self.store, pid))
            os.kill(pid, signal.SIGCONT)
            time.sleep(0.001)

    def test_the_agent_keeps_to_its_cap_by_dropping_metrics_and_no_alarm(self) -> None:
        agent = Running([str(BUILD / "examples/forward"), str(self.store)])
        self.addCleanup(agent.close)
        peak = self.peak_footprint(agent.process.pid)
        status, output, complaints = agent.finish()
        self.assertEqual((status, complaints), (0, ""))
        self.assertGreater(peak, 32 * MIB)
        self.assertLessEqual(peak, 64 * MIB)

        def numbers(pattern: str) -> list[int]:
            return [int(number) for number in re.findall(pattern, output.decode())]

        self.assertEqual(numbers(r"alarm: overheated at (\d+)"), [*range(24)])
        self.assertEqual(numbers(r"lost (\d+) alarms"), [])
        sent, lost = sum(numbers(r"sent (\d+) metrics")), sum(numbers(r"lost (\d+) metrics"))
        self.assertGreater(lost, 0)
        self.assertEqual(sent + lost, 24 * 6000)

        produced, held, removed, dropped = map(int, re.findall(rb"\d+", output.splitlines()[-1]))
        self.assertEqual(produced, 24 + sent + lost)
        self.assertEqual(produced, held + removed)
        self.assertTrue(lost <= dropped <= removed, (lost, dropped, removed))
        self.quietly("verify")

    def test_the_agent_commits_no_alarm_that_it_could_not_send_and_fails_if_one_is_lost(self) -> None:
        agent = BUILD / "examples/forward"
        done = self.run_program("sh", "-c", '"$0" "$1" > /dev/full', agent, self.store, status=1)
        self.assertIn(b"cannot write", done.stderr)
        self.assertEqual(self.quietly("consume", "alarms"), b"overheated at 00:00\n")
        self.quietly("reset", "uplink", "alarms", "--to", "0")
        self.quietly("trim", "alarms", "--before", "1")
        done = self.run_program(agent, self.store, status=1)
        self.assertIn(b"lost 1 alarms", done.stdout)
        self.assertIn(b"overheated at 23:00", done.stdout)
