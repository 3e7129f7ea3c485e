"""The records that writer.c produces, worked out again without libmq."""

from collections import defaultdict, namedtuple

from kafka.partitioner.default import DefaultPartitioner

Record = namedtuple("Record", "offset key value headers timestamp")

EPOCH_MS = 1_700_000_000_000
NOISE = bytes(i * i % 65521 % 256 for i in range(65521)) * 46
SLICE_PARTITION = "rolled-1"
SLICE_OFFSET = 700


class Between:
    """Equal to any time in a span: the timestamp that libmq gives a record that has none."""

    def __init__(self, first_ms, last_ms):
        self.span = range(first_ms, last_ms + 1)

    def __eq__(self, timestamp):
        return timestamp in self.span

    def __repr__(self):
        return repr(self.span)


def noise(start, size):
    return NOISE[start : start + size]


def partitions(now):
    """Maps the name of each partition's directory to its records."""
    logs = defaultdict(list)

    def add(name, key=None, value=None, headers=(), timestamp=EPOCH_MS):
        logs[name].append(Record(len(logs[name]), key, value, list(headers), timestamp))

    add_nulls(add)
    add_headers(add)
    add_times(add, now)
    add_sizes(add)
    add_rolled(add)
    add_murmur(add)
    return dict(logs)


def add_nulls(add):
    kinds = [None, b"", b"text", b"\0\xff\r\n\x80\0"]
    for key in kinds:
        for value in kinds:
            add("nulls-0", key, value)


def add_headers(add):
    kinds = [
        ("absent", None),
        ("empty", b""),
        ("twice", b"1"),
        ("twice", b"2"),
        ("", b"no name"),
        ("cl\N{LATIN SMALL LETTER E WITH ACUTE}", b"\0\xff"),
        ("long", noise(0, 70_000)),
    ]
    for count in 0, 1, 2, 6, 7, 63, 64, 200:
        add("headers-0", headers=(kinds * count)[:count])


def add_times(add, now):
    ordinary = [EPOCH_MS, EPOCH_MS - 1, EPOCH_MS + 64, 1]
    distant = [EPOCH_MS + 2**32, EPOCH_MS * 10**6, 2**63 - 1]
    for timestamp in [*ordinary, *distant, now, 2, EPOCH_MS]:
        add("times-0", timestamp=timestamp)


def add_sizes(add):
    for size in 2**6 - 1, 2**6, 2**13 - 1, 2**13, 2**20 - 1, 2**20, 3_000_000, 1:
        add("sizes-0", key=noise(0, size))
        add("sizes-0", value=noise(0, size))


def add_rolled(add):
    for i in range(6000):
        add(
            f"rolled-{i % 3}",
            key=noise(i, i % 17) if i % 5 else None,
            value=noise(2 * i, i % 301),
            headers=[("trace", noise(3 * i, 4))] if i % 2 else [],
            timestamp=EPOCH_MS + i * 7919 % 10007,
        )


def add_murmur(add):
    place = DefaultPartitioner()
    choices = list(range(7))
    for i in range(1000):
        key = noise(11 * i, i % 41)
        add(f"murmur-{place(key, choices, choices)}", key=key, timestamp=EPOCH_MS + i)
