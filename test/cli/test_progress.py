"""Work is made long with a lease on a segment, which holds up whoever opens it."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pty
import signal
import time

from harness import MQCTL, Running
from maintenance import MaintenanceTest

QUIET_S = 0.5


class Progress(MaintenanceTest):
    def setUp(self) -> None:
        super().setUp()
        self.fill()
        self.addCleanup(signal.signal, signal.SIGIO, signal.signal(signal.SIGIO, signal.SIG_IGN))

    def errors_of(self, *argv: object, on_terminal: bool = True, is_long: bool = True) -> bytes:
        ours, theirs = pty.openpty() if on_terminal else os.pipe()
        self.addCleanup(os.close, ours)
        with open(self.segment(0), "rb") as leased, open(self.scratch / "out", "wb") as out:
            if is_long:
                fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            running = Running([MQCTL, *map(str, argv)], stdout=out, stderr=theirs)
            self.addCleanup(running.close)
            os.close(theirs)
            if is_long:
                self.wait_until(lambda: fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
                time.sleep(QUIET_S + 0.01)
        self.assertEqual(running.wait(), 0)
        shown = b""
        # A terminal ends with EIO.
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
        return shown

    def test_long_work_draws_a_line_on_a_terminal_and_erases_it(self) -> None:
        for activity, *argv in (
            ("verifying", "verify", self.store, "--json"),
            ("repairing", "repair", self.store),
            ("copying", "backup", self.store, self.scratch / "copy"),
            ("dumping", "dump", self.segment(0)),
        ):
            with self.subTest(activity):
                shown = self.errors_of(*argv).decode()
                self.assertRegex(shown, rf"\A(\r{activity}: +\d+%, 0 of 0 MiB)+\r +\r\Z")
                *_, last, blanks, _ = shown.split("\r")
                self.assertEqual(len(blanks), len(last))
                self.assertNotIn(b"\r", (self.scratch / "out").read_bytes())

    def test_a_pipe_gets_none(self) -> None:
        self.assertEqual(self.errors_of("verify", self.store, on_terminal=False), b"")

    def test_short_work_shows_none(self) -> None:
        def is_quiet() -> bool:
            return self.errors_of("verify", self.store, is_long=False) == b""

        # On a busy machine any one run may be long.
        self.wait_until(is_quiet)
