"""Runs the tests in this folder on the programs in $BUILD. Takes unittest's options."""

import sys
import unittest
from pathlib import Path


def main() -> int:
    folder = str(Path(__file__).parent)
    argv = [sys.argv[0], "discover", "--start-directory", folder, *sys.argv[1:]]
    result = unittest.main(module=None, argv=argv, exit=False).result
    # A failed subtest stands for the test that holds it.
    failed = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
    print(f"{result.testsRun - len(failed)} passed, {len(failed)} failed")
    return 0 if result.testsRun and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
