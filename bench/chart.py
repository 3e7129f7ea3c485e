"""Draws libmq against the best of its peers, as SVG, from the output of mqbench --json."""

import json
import sys
from collections.abc import Iterable
from html import escape
from typing import NamedTuple

PEERS = {"lmdb": "LMDB", "rocksdb": "RocksDB", "sqlite": "SQLite", "zeromq": "ZeroMQ"}
OURS = ("libmq", "libmq-memory")
WIDTH, ROW, LEFT, RIGHT, TOP = 720, 26, 130, 190, 44
# A longer bar is cut, so that the others can be told apart.
MOST = 6


class Bar(NamedTuple):
    scenario: str
    peer: str
    ratio: float


def read_bars(lines: Iterable[str]) -> list[Bar]:
    """One for each rate that was measured for libmq and a peer."""
    medians: dict[str, dict[str, float]] = {}
    for row in map(json.loads, lines):
        if row["median"] and row["unit"].endswith("/s"):
            medians.setdefault(row["scenario"], {})[row["subject"]] = row["median"]
    bars = []
    for scenario, rates in medians.items():
        ours = [rates[name] for name in OURS if name in rates]
        peers = [(rates[name], shown) for name, shown in PEERS.items() if name in rates]
        if ours and peers:
            bars.append(Bar(scenario, max(peers)[1], ours[0] / max(peers)[0]))
    return bars


def x_of(ratio: float) -> int:
    return LEFT + round(min(ratio, MOST) / MOST * (WIDTH - LEFT - RIGHT))


def draw(bars: list[Bar]) -> str:
    bottom = TOP + ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">'
        "libmq's rate, as a multiple of the fastest peer's</text>",
    ]
    for i, bar in enumerate(bars):
        y = TOP + ROW * i
        colour = "#2f6f9f" if bar.ratio >= 1 else "#c2571a"
        cut = " (bar cut)" if bar.ratio > MOST else ""
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(bar.scenario)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{x_of(bar.ratio) - LEFT}" height="18"'
            f' fill="{colour}"/>',
            f'<text x="{max(x_of(bar.ratio), x_of(1)) + 6}" y="{y + 14}">'
            f"{bar.ratio:.1f} &#215; {bar.peer}{cut}</text>",
        ]
    parts += [
        f'<path d="M{x_of(1)} {TOP - 6}V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{x_of(1)}" y="{bottom + 16}" text-anchor="middle">as fast</text>',
        "</svg>",
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    found = read_bars(sys.stdin)
    if not found:
        sys.exit("chart.py: the input compares libmq with no peer; try `make deps bench-chart`")
    print(draw(found))
