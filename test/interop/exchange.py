"""Exchanges batches of every codec with python3-kafka, and imports segments that it has built.

usage: exchange.py RELAY
"""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import lz4.frame
import zstandard
from kafka import codec
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords
from kafka.record.util import calc_crc32c

from check import compare
from expected import EPOCH_MS, Record, noise
from verdicts import Failure, Verdicts, require

CODECS = {"gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
APPEND_TIME, TRANSACTIONAL, CONTROL = 0x08, 0x10, 0x20
HEADER_BYTES = 61


def stream_zstd(data):
    stream = zstandard.ZstdCompressor(level=19).compressobj()
    return stream.compress(data) + stream.flush()


def lz4_with_checksums(data):
    return lz4.frame.compress(
        data,
        block_size=lz4.frame.BLOCKSIZE_MAX4MB,
        block_linked=False,
        block_checksum=True,
        content_checksum=True,
        store_size=False,
    )


# How other clients frame a codec, where python3-kafka's builder does it differently.
FRAMINGS = {
    "raw snappy": ("snappy", lambda data: codec.snappy_encode(data, xerial_compatible=False)),
    "zstd with no content size": ("zstd", stream_zstd),
    "lz4 with large blocks and checksums": ("lz4", lz4_with_checksums),
}


def some_records(first, count, value_bytes=300):
    return [
        Record(
            offset=i,
            key=[None, b"", noise(i, 9)][i % 3],
            value=None if i % 7 == 3 else (noise(i, 10) * value_bytes)[:value_bytes],
            headers=[("trace", noise(i, 4)), ("absent", None)] if i % 2 else [],
            timestamp=EPOCH_MS + i * 7919 % 10007,
        )
        for i in range(first, first + count)
    ]


def sign(batch):
    struct.pack_into(">i", batch, 8, len(batch) - 12)
    struct.pack_into(">I", batch, 17, calc_crc32c(bytes(batch[21:])))
    return batch


def build(records, name=None, producer=-1, attributes=0):
    """A batch as a broker stores it. python3-kafka's own builder encodes the records."""
    base = records[0].offset
    framing = FRAMINGS.get(name)
    builder = DefaultRecordBatchBuilder(2, CODECS.get(name, 0), False, producer, 0, 0, 2**30)
    for record in records:
        builder.append(
            record.offset - base, record.timestamp, record.key, record.value, record.headers
        )
    batch = builder.build()
    if framing:
        batch[HEADER_BYTES:] = framing[1](bytes(batch[HEADER_BYTES:]))
        attributes |= CODECS[framing[0]]
    batch[22] |= attributes
    require(bool(batch[22] & 7) == bool(name), "python3-kafka left a batch uncompressed")
    struct.pack_into(">q", batch, 0, base)
    struct.pack_into(">i", batch, 12, 5)
    return sign(batch)


def marker(offset, producer, commit):
    record = Record(offset, struct.pack(">hh", 0, commit), bytes(6), [], EPOCH_MS)
    return build([record], producer=producer, attributes=TRANSACTIONAL | CONTROL)


def emptied(batch):
    header = batch[:HEADER_BYTES]
    struct.pack_into(">i", header, 57, 0)
    return sign(header)


def parse_line(line):
    offset, timestamp, *words = line.split()
    key, value, *rest = [None if word == "-" else bytes.fromhex(word[1:]) for word in words]
    headers = [(name.decode(), content) for name, content in zip(rest[::2], rest[1::2])]
    return Record(int(offset), key, value, headers, int(timestamp))


def decode(data):
    """Returns the records, and the codecs of their batches."""
    batches = MemoryRecords(data)
    require(batches.valid_bytes() == len(data), "bytes follow the last whole batch")
    records, codecs = [], set()
    while batches.has_next():
        batch = batches.next_batch()
        require(batch.validate_crc(), "a batch has a wrong CRC")
        codecs.add(batch.attributes)
        records += [Record(r.offset, r.key, r.value, r.headers, r.timestamp) for r in batch]
    return records, codecs


def relay(program, topic_codec, way, files, wanted):
    """Checks what libmq and python3-kafka each read, and returns the bytes and their codecs."""
    wanted = [record._replace(offset=i) for i, record in enumerate(wanted)]
    with tempfile.TemporaryDirectory(prefix="libmq-interop-") as temporary:
        scratch = Path(temporary)
        paths = [scratch / f"{i}.log" for i in range(len(files))]
        for path, data in zip(paths, files):
            path.write_bytes(data)
        command = [program, scratch / "store", scratch / "sent", topic_codec, way, *paths]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        require(done.returncode == 0, done.stderr.strip())
        sent = (scratch / "sent").read_bytes()
        stored = b"".join(path.read_bytes() for path in sorted(scratch.glob("store/t-0/*.log")))
    require(sent == stored, "slices differ from the segments")
    compare([parse_line(line) for line in done.stdout.splitlines()], wanted)
    records, codecs = decode(sent)
    compare(records, wanted)
    return sent, codecs


def check_ready_made(program, name):
    runs = [some_records(0, 1), some_records(1, 1000), some_records(1001, 2, 200_000)]
    batches = [build(run, name) for run in runs]
    sent, _ = relay(program, "none", "batch", batches, sum(runs, []))
    for batch in batches:
        batch[12:16] = bytes(4)
    require(sent == b"".join(batches), "the batches were encoded again")


def check_written(program, name, way):
    # python3-kafka reads a zstd frame of over 1 MiB only if it states its size.
    records = some_records(0, 2000) + some_records(2000, 1, 3_000_000)
    plain = build(records)
    sent, codecs = relay(program, name, way, [plain], records)
    require(CODECS[name] in codecs and codecs <= {0, CODECS[name]}, f"the codecs are {codecs}")
    require(len(sent) < len(plain) / 3, f"{len(plain)} bytes became {len(sent)}")
    return f"{len(plain)} bytes became {len(sent)}"


def check_import(program, name):
    compacted = some_records(100, 900)[::9]
    stamped = some_records(1010, 5)
    append_time = max(record.timestamp for record in stamped)
    untimed = [r._replace(timestamp=t) for r, t in zip(some_records(1015, 2), (-1, 0))]
    committed, aborted, last = some_records(1017, 20), some_records(1037, 20), some_records(1059, 9)
    first_file = (
        build(compacted, name, producer=4)
        + emptied(build(some_records(1000, 10), producer=4))
        + build(stamped, name, attributes=APPEND_TIME)
        + build(untimed, name)
        + build(committed, name, producer=7, attributes=TRANSACTIONAL)
        + build(aborted, name, producer=8, attributes=TRANSACTIONAL)
    )
    second_file = marker(1057, 8, False) + marker(1058, 7, True) + build(last, name) + bytes(2**20)
    stamped = [record._replace(timestamp=append_time) for record in stamped]
    wanted = compacted + stamped + untimed + committed + last
    _, codecs = relay(program, "none", "import", [first_file, second_file], wanted)
    source = CODECS.get(FRAMINGS[name][0] if name in FRAMINGS else name, 0)
    require(codecs == {source}, f"the codecs are {codecs}")


def check_old_format(program, magic, compression):
    builder = LegacyRecordBatchBuilder(magic, compression, 2**20)
    for record in some_records(0, 10):
        builder.append(record.offset, record.timestamp, record.key, record.value)
    try:
        relay(program, "none", "import", [builder.build()], [])
    except Failure as failure:
        require(f"magic {magic}" in str(failure), f"refused for another reason: {failure}")
    else:
        raise Failure("it was taken")


def main(program):
    verdicts = Verdicts()
    for name in [*CODECS, *FRAMINGS]:
        verdicts.check(f"their {name} is stored as it came", check_ready_made, program, name)
    for name in CODECS:
        for way in "produce", "import":
            verdicts.check(f"they read our {name}, from {way}", check_written, program, name, way)
    for name in [None, *CODECS, *FRAMINGS]:
        verdicts.check(f"segments with {name or 'no codec'} import", check_import, program, name)
    for magic in 0, 1:
        for name, number in ("plain", 0), ("gzip", CODECS["gzip"]):
            title = f"{name} magic {magic} is refused by name"
            verdicts.check(title, check_old_format, program, magic, number)
    return verdicts.finish()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
