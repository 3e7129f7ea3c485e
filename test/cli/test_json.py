"""produce --json and consume --json."""

from __future__ import annotations

import base64
import json
import time
from typing import Any

from harness import TOPIC, StoreTest, lines, rows

GOOD = b'{"value": "good"}\n'


def encoded(data: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(data).decode()}


def jsonl(*records: object) -> bytes:
    return lines(json.dumps(record) for record in records)


class JsonTest(StoreTest):
    def records(self, *args: str) -> list[Any]:
        return [json.loads(line) for line in self.consume("--json", *args).splitlines()]


class Copies(JsonTest):
    def test_a_line_has_every_field_and_text_stays_text(self) -> None:
        self.create()
        self.host("record", 1234)
        self.produce('é:日 "q"\t\\\n'.encode(), "--key-separator", ":")
        first, second = self.consume("--json").decode().splitlines()
        self.assertEqual(
            first,
            '{"topic":"events","partition":0,"offset":0,"timestamp":1234,"timestamp_unit":"ms",'
            '"key":null,"value":null,'
            '"headers":[{"name":"colour","value":"red"},{"name":"absent","value":null}]}',
        )
        self.assertNotIn("timestamp_unit", second)
        self.assertIn(r'"key":"é","value":"日 \"q\"\t\\","headers":[]', second)

    def test_a_topic_is_copied_exactly(self) -> None:
        binary = [encoded(bytes(range(256))[-size:]) for size in (1, 2, 3, 256)]
        texts = ["", "null", '{"base64": "AA=="}', "\x1b[1ma\r\n😀\ufeff"]
        fields = [None, *texts, encoded(b"a\0b"), *binary]
        headers = [{"name": name, "value": value} for name in fields[1:] for value in fields]
        records = [
            {
                "topic": TOPIC,
                "partition": partition,
                "offset": offset,
                "timestamp": timestamp,
                **({"timestamp_unit": "ms"} if timestamp > 0 else {}),
                "key": key,
                "value": fields[offset - 1],
                "headers": headers[: offset * 10],
            }
            for partition, timestamp in enumerate((0, -1, 2**63 - 1, 1, 1740839400))
            for offset, key in enumerate(fields)
        ]
        self.create("--partitions", "5")
        self.produce(jsonl(*records), "--json")
        original = self.consume("--json")
        self.assertCountEqual(self.records(), records)
        self.store = self.scratch / "copy"
        self.create("--partitions", "5")
        self.produce(original, "--json")
        self.assertCountEqual(self.consume("--json").splitlines(), original.splitlines())

    def test_escapes_and_base64_become_their_bytes(self) -> None:
        self.create()
        self.produce(jsonl({"key": "\0é😀", "value": encoded(b"\0\xff")}), "--json")
        self.assertEqual(self.consume("--format", "%k|%s"), "\0é😀|".encode() + b"\0\xff")

    def test_python_agrees_on_what_is_text_wherever_a_character_stands(self) -> None:
        codes = (0x7E, 0x80, 0x7FF, 0x800, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x10FFFF, *b'"\\/\t')
        text = [chr(code).encode() for code in codes]
        other = [b"\x7f", b"\x08", b"\x80", b"\xc1\xbf", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xe2\x82"]
        other += [b"\xf0\x8f\xbf\xbf", b"\xf4\x90\x80\x80", b"\xf5\x80\x80\x80"]
        values: list[object] = [
            (data.decode() if each in text else encoded(data))
            for each in text + other
            for before in range(34)
            for data in [b"a" * before + each + b"z" * (33 - before)]
        ]
        self.create()
        for is_ascii in (True, False):
            self.produce(lines(json.dumps({"value": each}, ensure_ascii=is_ascii) for each in values), "--json")
        self.assertEqual([record["value"] for record in self.records()], 2 * values)

    def test_a_value_may_be_as_large_as_the_limit(self) -> None:
        self.create()
        value = encoded(bytes(range(256)) * 2**16)
        self.produce(jsonl({"value": value}), "--json")
        self.assertTrue(self.records()[0]["value"] == value)

    def test_the_limit_counts_bytes_and_not_their_escapes(self) -> None:
        self.create("--set", "max.message.bytes=4")
        data = jsonl({"value": "\0" * 4}, {"value": "12345"})
        self.assertIn("line 2", self.fails(1, "too large", "produce", TOPIC, "--json", data=data))
        self.assertEqual(self.consume(), b"\0\0\0\0\n")

    def test_a_timestamp_of_zero_keeps_its_place_and_none_means_now(self) -> None:
        self.create()
        before = int(time.time()) * 1000
        given: list[dict[str, Any]] = [{"timestamp": 1740839400000}, {"timestamp": 0}]
        given += [{"timestamp": None}, {}]
        data = jsonl(*({"value": "v", **each} for each in given))
        self.assertEqual(self.produce(data, "--json", "--print-acks"), b"0 0\n0 1\n0 2\n0 3\n")
        stamps = [record["timestamp"] for record in self.records()]
        self.assertEqual(stamps[:2], [1740839400000, 0])
        self.assertGreaterEqual(min(stamps[2:]), before)

    def test_a_due_time_in_seconds_is_refused_unless_its_unit_is_confirmed(self) -> None:
        self.create()
        job: dict[str, Any] = {"value": "v", "headers": [{"name": "libmq.at", "value": "1740839400"}]}
        self.fails(1, "libmq.at looks like seconds", "produce", TOPIC, "--json", data=jsonl(job))
        self.produce(jsonl({**job, "timestamp_unit": "ms"}), "--json")
        self.produce(self.consume("--json"), "--json")
        self.assertEqual([record["headers"] for record in self.records()], 2 * [job["headers"]])

    def test_a_group_commits_what_it_printed(self) -> None:
        self.create()
        self.produce(lines("abc"))
        self.assertEqual(len(self.records("--group", "g", "--count", "2")), 2)
        self.assertEqual(self.commits(), ["2"])


class Partitions(JsonTest):
    def setUp(self) -> None:
        super().setUp()
        self.create("--partitions", "2")

    def test_flags_override_the_partition_of_a_line(self) -> None:
        data = jsonl(*({"partition": 7, "key": str(i), "value": ""} for i in range(20)))
        self.fails(1, "has no partition 7", "produce", TOPIC, "--json", data=data)
        for flag, expected in (("--partition=1", {"1"}), ("--repartition", {"0", "1"})):
            acks = rows(self.produce(data, "--json", "--print-acks", flag))
            self.assertEqual({partition for partition, _ in acks}, expected)

    def test_a_timestamp_of_zero_is_never_taken_for_now(self) -> None:
        stamps = [0, -1, 1740839400000, -1, 0]
        self.produce(jsonl(*({"key": "k", "value": "v", "timestamp": stamp} for stamp in stamps)), "--json")
        self.assertEqual([record["timestamp"] for record in self.records()], stamps)


class Files(JsonTest):
    def test_a_file_as_people_save_it_gives_the_same_records(self) -> None:
        self.create()
        clean = '{"value":"a"}\n{"value":"é"}\n'
        for text in (
            "\ufeff" + clean,
            "\ufeff\r\n" + clean.replace("\n", "\r\n"),
            "\n" + clean.replace("\n", "\n\n \t\n"),
            clean.rstrip(),
            clean.replace("{", "\ufeff { ").replace("}", " }\t"),
        ):
            with self.subTest(text):
                acks = self.produce(text.encode(), "--json", "--print-acks")
                self.assertEqual(len(rows(acks)), 2)
                self.assertEqual(self.consume("--from", "-2").decode(), "a\né\n")

    def test_utf_16_is_named(self) -> None:
        self.create()
        for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32"):
            data = GOOD.decode().encode(encoding)
            self.assertIn("line 1", self.fails(1, "UTF-16", "produce", TOPIC, "--json", data=data))
        self.assertEqual(self.consume(), b"")

    def test_a_bad_line_is_named_with_its_cause_after_earlier_ones_are_stored(self) -> None:
        self.create("--set", "durability=buffered")
        cases = (
            (b'{\n  "value": "a"\n}', "pretty-printed"),
            (b'[{"value": "a"}]', "starts an array"),
            (b"plain text", 'does not start with "{"'),
            (b'{"value": "a"},', "nothing after it"),
            (b'{"value": "a"}\r{"value": "b"}', "CR alone"),
            (b"{'value': 'a'}", "bad JSON at byte 2"),
            (b'{"value": "caf\xe9"}', "convert text to UTF-8"),
            (b'{"value": "\\ud800"}', "invalid Unicode"),
            (b'{"value": "a", "value": "b"}', "duplicate object key"),
            (b'{"value": "a",}', "name in double quotes"),
            (b'{"value": "C:\\dir"}', "write a backslash as"),
            (b'{"value": "a\tb"}', "needs an escape"),
            (b'{"value": "a", "timestamp": 9223372036854775808}', "too big"),
            (b'{"value": ' + b"[" * 2**21, "more values than a record can need"),
            (b'{"Value": "a"}', 'unknown field "Value"'),
            (b'{"key": "k"}', '"value" is missing'),
            (b'{"value": 1}', '"value" is a number'),
            (b'{"value": {"a": 1}}', '"value" is an object'),
            (b'{"value": {"base64": "AA==", "a": 1}}', '"value" is an object'),
            (b'{"value": "a", "key": true}', '"key" is true'),
            (b'{"value": {"base64": "AA"}}', "not base64"),
            (b'{"value": {"base64": "A==="}}', "not base64"),
            (b'{"value": {"base64": "AA\\u0000A"}}', "not base64"),
            (b'{"value": "a", "timestamp": "2025-03-01"}', '"timestamp" is a string'),
            (b'{"value": "a", "timestamp": 1740839400.5}', "point or exponent"),
            (b'{"value": "a", "timestamp": 1740839400}', "looks like seconds"),
            (b'{"value": "a", "timestamp": 20250301}', "could be a date"),
            (b'{"value": "a", "timestamp": 1740839400000000}', "too many digits"),
            (b'{"value": "a", "timestamp": 15, "timestamp_unit": "s"}', 'can only be "ms"'),
            (b'{"value": "a", "timestamp": 15, "timestamp_unit": 1}', 'can only be "ms"'),
            (b'{"value": "a", "timestamp": -2}', '"timestamp" is -2'),
            (b'{"value": "a", "partition": 4294967296}', '"partition" is 4294967296'),
            (b'{"value": "a", "headers": {"n": "v"}}', '"headers" is an object'),
            (b'{"value": "a", "headers": ["n", "v"]}', "headers[0] is a string"),
            (b'{"value": "a", "headers": [{"key": "n"}]}', 'field "key" in headers[0]'),
            (b'{"value": "a", "headers": [{"value": "v"}]}', "headers[0] has no name"),
            (b'{"value": "a", "headers": [{"name": "n"}]}', "headers[0].value is missing"),
            (b'{"value": "a", "headers": [{"name": "libmq.a", "value": ""}]}', "reserved"),
        )
        for line, cause in cases:
            with self.subTest(line):
                data = GOOD + b"\n" + line + b"\n" + GOOD
                message = self.fails(1, cause, "produce", TOPIC, "--json", data=data)
                self.assertIn("stopped at line 3: ", message)
                self.assertIn("1 line was stored", message)
        self.assertEqual(self.consume(), b"good\n" * len(cases))

    def test_an_endless_line_is_refused(self) -> None:
        self.create("--set", "max.message.bytes=1KiB")
        with open("/dev/zero", "rb") as zeros:
            self.fails(1, "line 1 is too long", "produce", TOPIC, "--json", stdin=zeros)
