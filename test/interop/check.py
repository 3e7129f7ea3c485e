"""Decodes what libmq stores and sends with python3-kafka, which shares no code with it.

usage: check.py WRITER
"""

import reprlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kafka.errors import CorruptRecordException
from kafka.record.memory_records import MemoryRecords

import expected
from verdicts import Failure, Verdicts, require

CRC_START = 17  # Kafka's checksum and what it covers start at this byte of a batch


def decode_batch(batch):
    require(batch.validate_crc(), "a batch has a wrong CRC")
    require(batch.magic == 2 and batch.attributes == 0, "a batch is not plain magic 2")
    records = [expected.Record(r.offset, r.key, r.value, r.headers, r.timestamp) for r in batch]
    require(records, "a batch is empty")
    # A broker trusts these two without reading the records.
    require(
        batch.base_offset + batch.last_offset_delta == records[-1].offset,
        f"the batch at {batch.base_offset} has a wrong last offset",
    )
    require(
        batch.max_timestamp == max(record.timestamp for record in records),
        f"the batch at {batch.base_offset} has a wrong greatest timestamp",
    )
    return records


def decode(data):
    batches = MemoryRecords(data)
    require(batches.valid_bytes() == len(data), "bytes follow the last whole batch")
    records = []
    try:
        while batches.has_next():
            records += decode_batch(batches.next_batch())
    except CorruptRecordException as error:
        raise Failure(str(error)) from error
    return records


def compare(found, wanted):
    for got, want in zip(found, wanted):
        for field, ours, theirs in zip(want._fields, got, want):
            if ours != theirs:
                raise Failure(
                    f"record {want.offset} has the {field} {reprlib.repr(ours)},"
                    f" not {reprlib.repr(theirs)}"
                )
    require(len(found) == len(wanted), f"there are {len(found)} records, not {len(wanted)}")


def segments(directory):
    return sorted(directory.glob("*.log"))


def check_partition(directory, wanted):
    found = []
    for segment in segments(directory):
        require(segment.name == f"{len(found):020}.log", f"{segment.name} is not its base offset")
        found += decode(segment.read_bytes())
    compare(found, wanted)
    return f"{len(found)} records, {len(segments(directory))} segment(s)"


def check_rolled(directory):
    require(len(segments(directory)) > 2, "there are too few segments")


def check_slices(path, wanted):
    found = decode(path.read_bytes())
    require(found, "nothing was sent")
    require(0 < found[0].offset <= expected.SLICE_OFFSET, f"they start at {found[0].offset}")
    compare(found, wanted[found[0].offset :])
    return f"offsets {found[0].offset}-{found[-1].offset}"


def require_refusal(data, wanted, reason):
    try:
        compare(decode(data), wanted)
    except Failure as failure:
        require(reason in str(failure), f"refused for another reason: {failure}")
    else:
        raise Failure("it went unnoticed")


def flip(data, bit):
    damaged = bytearray(data)
    damaged[bit // 8] ^= 1 << bit % 8
    return bytes(damaged)


def check_flips(data, wanted):
    first_batch_end = MemoryRecords.LOG_OVERHEAD + int.from_bytes(data[8:12], "big")
    bits = range(CRC_START * 8, first_batch_end * 8)
    for bit in bits:
        require_refusal(flip(data, bit), wanted, "wrong CRC")
    return f"each of {len(bits)}"


def check_the_check(verdicts, segment, wanted):
    data = segment.read_bytes()
    emptied = [record._replace(key=record.key or b"") for record in wanted]
    verdicts.check("a flipped bit fails the CRC", check_flips, data, wanted)
    for name, *case in [
        ("a flipped base offset", flip(data, 7 * 8), wanted, "the offset"),
        ("a cut batch", data[:-1], wanted, "bytes follow"),
        ("a missing record", data, wanted + wanted[:1], "records, not"),
        ("an absent key in place of an empty one", data, emptied, "the key"),
    ]:
        verdicts.check(f"{name} is noticed", require_refusal, *case)


def main(writer, scratch):
    store, sent, copied = scratch / "store", scratch / "sent", scratch / "copied"
    started_ms = time.time_ns() // 10**6
    subprocess.run([writer, store, sent, copied], check=True, timeout=120)
    # A coarse clock may be a tick behind.
    logs = expected.partitions(expected.Between(started_ms - 10, time.time_ns() // 10**6))

    verdicts = Verdicts()
    for name, wanted in sorted(logs.items()):
        verdicts.check(f"{name} decodes as written", check_partition, store / name, wanted)
    sliced = expected.SLICE_PARTITION
    verdicts.check(f"{sliced} has rolled", check_rolled, store / sliced)
    verdicts.check("sent slices decode as written", check_slices, sent, logs[sliced])
    verdicts.check("copied slices decode as written", check_slices, copied, logs[sliced])
    check_the_check(verdicts, segments(store / "nulls-0")[0], logs["nulls-0"])
    return verdicts.finish()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="libmq-interop-") as temporary:
        sys.exit(main(sys.argv[1], Path(temporary)))
