"""Runs the tests in a folder on the programs in $BUILD, several at a time.

TEST_JOBS, TEST_TIMES and NO_SKIPS mean what they do in support/main.c.
"""

import argparse
import multiprocessing
import os
import sys
import time
import unittest
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

# The workers inherit this list, so a test's index is enough to name it.
TESTS: list[unittest.TestCase] = []


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from flatten(test)
        else:
            yield test


def run_once(index: int) -> tuple[str, str]:
    """Returns the outcome, and the text to print."""
    test = TESTS[index]
    result = unittest.TestResult()
    began, cpu_before = time.monotonic(), sum(os.times()[:4])
    unittest.TestSuite([test]).run(result)
    report = ""
    if os.environ.get("TEST_TIMES"):
        elapsed, cpu = time.monotonic() - began, sum(os.times()[:4]) - cpu_before
        report += f"TIME  {elapsed:6.2f} s {cpu:6.2f} s  {test.id()}\n"
    for part, trace in result.failures + result.errors:
        report += f"FAIL  {part.id()}\n{trace}"
    # A test that is expected to fail shows nothing, so it counts as skipped.
    skips = result.skipped + result.expectedFailures
    for part, reason in skips:
        report += f"SKIP  {part.id()}: {reason.strip()}\n"
    return "failed" if not result.wasSuccessful() else "skipped" if skips else "passed", report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("-k", action="append", metavar="TEXT", help="only tests with this in the name")
    arguments = parser.parse_args()
    loader = unittest.TestLoader()
    if arguments.k:
        loader.testNamePatterns = [f"*{text}*" for text in arguments.k]
    TESTS.extend(flatten(loader.discover(arguments.folder)))
    if not TESTS:
        print(f"no test in {arguments.folder} matches", file=sys.stderr)
        return 1

    jobs = int(os.environ.get("TEST_JOBS") or 2 * (os.cpu_count() or 1))
    outcomes: Counter[str] = Counter()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as workers:
        for outcome, report in workers.map(run_once, range(len(TESTS))):
            outcomes[outcome] += 1
            print(report, end="", flush=True)
    print(", ".join(f"{outcomes[name]} {name}" for name in ("passed", "failed", "skipped")))
    if outcomes["skipped"] and os.environ.get("NO_SKIPS"):
        print("NO_SKIPS is set, so a skipped test fails the run.")
        return 1
    return 0 if outcomes["passed"] and not outcomes["failed"] else 1


if __name__ == "__main__":
    sys.exit(main())
