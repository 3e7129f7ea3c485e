"""Prints gcovr's JSON summary, least covered file last, and fails below a percentage of lines."""

import json
import sys
from pathlib import Path
from typing import Any


def share(counts: dict[str, Any], kind: str) -> str:
    covered, total = counts[f"{kind}_covered"], counts[f"{kind}_total"]
    percent = f"{covered / total:.1%}" if total else "-"
    return f"{covered:>6}/{total:<5} {percent:>6}"


def print_row(name: str, counts: dict[str, Any]) -> None:
    print(f"{name:<28}{share(counts, 'line')}{share(counts, 'branch'):>22}")


def main(path: str, floor: str) -> int:
    summary = json.loads(Path(path).read_text(encoding="utf-8"))
    print(f"{'FILE':<28}{'LINES':>19}{'BRANCHES':>22}")
    for file in sorted(summary["files"], key=lambda file: -(file["line_percent"] or 0)):
        print_row(file["filename"], file)
    print_row("total", summary)
    if 100 * summary["line_covered"] < float(floor) * max(summary["line_total"], 1):
        print(f"The tests run less than {floor}% of the lines.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
