"""Runs named checks and counts them. The trace check uses it too."""

import os


class Failure(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise Failure(problem)


class Verdicts:
    def __init__(self):
        self.passed = 0
        self.failed = 0
        self.skipped = 0

    def check(self, name, function, *arguments):
        """The function raises Failure, or returns what it saw, or None."""
        try:
            seen = function(*arguments)
        except Failure as failure:
            self.failed += 1
            print(f"FAIL  {name}: {failure}")
        else:
            self.passed += 1
            print(f"ok    {name}" + (f": {seen}" if seen else ""))

    def skip(self, name, reason):
        self.skipped += 1
        print(f"SKIP  {name}: {reason}")

    def finish(self):
        """Returns the exit status."""
        print(f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped")
        if self.skipped and os.environ.get("NO_SKIPS"):
            print("NO_SKIPS is set, so a skipped test fails the run.")
            return 1
        return 0 if self.passed and not self.failed else 1
