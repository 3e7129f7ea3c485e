"""Runs the tests in a folder on the programs in $BUILD. Takes unittest's options after that."""

import sys
import unittest


def main() -> int:
    argv = [sys.argv[0], "discover", "--start-directory", *sys.argv[1:]]
    result = unittest.main(module=None, argv=argv, exit=False).result
    # A failed subtest stands for the test that holds it.
    failed = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
    print(f"{result.testsRun - len(failed)} passed, {len(failed)} failed")
    return 0 if result.testsRun and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
