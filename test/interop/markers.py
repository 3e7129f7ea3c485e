"""Has python3-kafka decode our transactions, and sends its idempotent batches twice.

usage: markers.py TRANSACTOR RELAY
"""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords

from exchange import relay, some_records
from verdicts import Failure, Verdicts, require

KEPT = [b"kept 1", b"kept 2", b"kept 3", b"kept 4"]
ABORT, COMMIT = 0, 1


def batches_of(data):
    """Gives each with its producer id and sequence, which python3-kafka parses but keeps private."""
    batches = MemoryRecords(data)
    require(batches.valid_bytes() == len(data), "bytes follow the last whole batch")
    while batches.has_next():
        batch = batches.next_batch()
        require(batch.validate_crc(), "a batch has a wrong CRC")
        yield batch, batch._header_data[9], batch._header_data[11]


def marker_type(batch):
    (record,) = batch
    version, kind = struct.unpack(">hh", record.key)
    require(version == 0 == struct.unpack(">hi", record.value)[0], "a marker has another version")
    require(batch.is_transactional, "a marker is not transactional")
    return kind


def check_default(data):
    values = []
    for batch, _, _ in batches_of(data):
        require(not batch.is_control_batch, "there is a marker")
        values += [record.value for record in batch]
    require(values == KEPT, f"the values are {values}")


def check_raw(data, listed):
    """Filters as Kafka's consumers do."""
    values, markers, aborting, sequences = [], [], set(), {}
    for batch, producer, sequence in batches_of(data):
        aborting |= {id for id, first in listed if first == batch.base_offset}
        if batch.is_control_batch:
            markers.append(marker_type(batch))
            aborting -= {producer} if markers[-1] == ABORT else set()
            continue
        require(sequence == sequences.get(producer, 0), f"a sequence is {sequence}")
        sequences[producer] = sequence + 1
        if not (batch.is_transactional and producer in aborting):
            values += [record.value for record in batch]
    require(markers == [COMMIT, ABORT, COMMIT], f"the markers are {markers}")
    require(values == KEPT, f"the values are {values}")


def idempotent(records, sequence):
    builder = DefaultRecordBatchBuilder(2, 0, False, 1234, 0, sequence, 2**20)
    for number, record in enumerate(records):
        builder.append(number, record.timestamp, record.key, record.value, record.headers)
    return bytes(builder.build())


def check_retries(program):
    records = some_records(0, 9)
    first, second = idempotent(records[:4], 0), idempotent(records[4:], 4)
    relay(program, "none", "batch", [first, first, second, first, second], records)
    try:
        relay(program, "none", "batch", [first, idempotent(records[5:], 5)], [])
    except Failure as failure:
        require("4 comes next" in str(failure), f"refused for another reason: {failure}")
    else:
        raise Failure("a gap was taken")


def main(transactor, relay_program):
    with tempfile.TemporaryDirectory(prefix="libmq-interop-") as temporary:
        paths = [Path(temporary) / name for name in ("store", "default", "raw")]
        printed = subprocess.check_output([transactor, *paths], text=True, timeout=120)
        default, raw = paths[1].read_bytes(), paths[2].read_bytes()
    listed = [tuple(map(int, line.split())) for line in printed.splitlines()]
    verdicts = Verdicts()
    verdicts.check("default slices hold just what is committed", check_default, default)
    verdicts.check("they decode our markers, and filter raw slices", check_raw, raw, listed)
    verdicts.check("their retries are stored once", check_retries, relay_program)
    return verdicts.finish()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
