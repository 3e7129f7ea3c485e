"""Topics, producers, consumers, groups and transactions."""

import inspect
import math
import pickle
import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import libmq
import libmq.aio
from python_case import PATIENCE, StoreCase, in_thread, present, values


class Records(StoreCase):
    def test_every_field_comes_back(self) -> None:
        self.store.create_topic("wide", partitions=3)
        headers: list[tuple[str, libmq.Data]] = [("a", b"1"), ("a", "é"), ("b", None)]
        self.producer.send("wide", b"\0\xff", key="k", partition=2, headers=headers, timestamp=0)
        self.producer.flush()
        with self.store.consumer("wide") as consumer:
            message = present(consumer.poll(0))
        expected = (("a", b"1"), ("a", "é".encode()), ("b", None))
        self.assertEqual(message, ("wide", 2, 0, 0, b"k", b"\0\xff", expected))
        self.assertEqual(pickle.loads(pickle.dumps(message)).headers, expected)

    def test_absent_differs_from_empty_and_buffers_are_copied(self) -> None:
        buffer = bytearray(b"abcd")
        self.producer.send_many("t", [None, b"", buffer, memoryview(buffer)[::2], ("k", "v")])
        buffer[:] = b"changed"
        self.producer.close()
        self.assertEqual(self.stored(), [None, b"", b"abcd", b"ac", b"v"])

    def test_a_long_batch_keeps_its_order(self) -> None:
        records = [b"%d" % number for number in range(10_000)]
        self.fill(*records)
        self.assertEqual(self.producer.enqueue("t", "last"), libmq.Ack(0, 10_000))
        read: list[libmq.Message] = []
        with self.store.consumer("t") as consumer:
            while batch := consumer.poll_many(5000, 0):
                read += batch
            self.assertTrue(consumer.caught_up())
        self.assertEqual(values(read), [*records, b"last"])

    def test_a_failed_batch_says_how_far_it_got(self) -> None:
        self.store.alter_topic("t", max_message_bytes=1024)
        with self.assertRaises(libmq.TooBigError) as caught:
            self.producer.send_many("t", [b"a", b"b", bytes(2000), b"c"])
        self.producer.flush()
        self.assertEqual((caught.exception.accepted, self.stored()), (2, [b"a", b"b"]))

    def test_a_full_topic_blocks_times_out_or_refuses(self) -> None:
        small = {"durability": "memory", "memory_bytes": "256KiB"}
        self.store.create_topic("blocks", partitions=1, **small)
        self.store.create_topic("refuses", partitions=1, when_full="reject", **small)
        consumer = self.store.consumer(["blocks", "refuses"])
        records = [bytes(10_000)] * 100
        with self.store.producer(timeout=None) as producer:
            self.assertRaises(libmq.FullError, producer.send_many, "refuses", records)
            consumer.unsubscribe("refuses")
            sending = in_thread(lambda: producer.send_many("blocks", records), blocks=True)
            self.assertEqual([present(consumer.poll(PATIENCE)).value for _ in records], records)
            sending.result(PATIENCE)
        with self.store.producer(timeout=0.25) as producer:
            with self.assertRaisesRegex(libmq.FullError, r"waited \d+ ms in all"):
                producer.send_many("blocks", records)

    def test_topics_are_defined_and_described(self) -> None:
        self.store.alter_topic("t", partitions=2, retention_ms="7d", retention_committed=True)
        info = self.store.topic("t")
        self.assertEqual((info.partitions, info.settings["retention.committed"]), (2, "true"))
        self.assertRaises(libmq.ExistsError, self.store.create_topic, "t")
        self.assertRaises(libmq.ExistsError, self.store.ensure_topic, "t", partitions=3)
        self.producer.enqueue("t", "x", partition=1)
        self.assertEqual([part.end_offset for part in self.store.partitions("t")], [0, 1])
        self.assertTrue(all(m.name.startswith("store_") for m in self.store.metrics("store_")))
        self.store.delete_queue("q")
        self.store.delete_topic("t")
        self.assertEqual((self.store.topics(), self.store.recovery()), ([], []))

    def test_trimmed_records_are_reported_with_their_offsets(self) -> None:
        self.store.delete_queue("q")
        self.fill(b"a", b"b", b"c")
        with self.store.consumer("t", group="g") as consumer:
            consumer.commit(consumer.poll(0))
        self.store.trim("t", 2)
        with self.store.consumer("t", group="g") as consumer:
            with self.assertRaises(libmq.LostError) as caught:
                list(consumer.messages(0))
            self.assertEqual(values(consumer.messages(0)), [b"c"])
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((error.topic, error.first_offset, error.end_offset), ("t", 1, 2))

    def test_bad_arguments_are_named(self) -> None:
        store: Any = self.store
        producer: Any = self.producer
        consumer: Any = self.store.consumer("t")
        open: Any = libmq.open
        cases: list[tuple[type[Exception], str, Any]] = [
            (TypeError, "a value must be bytes.*not int", lambda: producer.send("t", 5)),
            (TypeError, "a key must be", lambda: producer.send_many("t", ["a", (1, "b")])),
            (TypeError, "not bytes", lambda: producer.send_many("t", b"abc")),
            (TypeError, "headers must", lambda: producer.send("t", "", headers=["a"])),
            (TypeError, "must be a str", lambda: producer.send(b"t", "")),
            (ValueError, "NUL", lambda: producer.send("t\0x", "")),
            (ValueError, "partition is out", lambda: producer.send("t", "", partition=2**40)),
            (ValueError, "priority", lambda: producer.enqueue("t", "", priority=10)),
            (ValueError, "delay", lambda: producer.enqueue("t", "", delay=-1)),
            (ValueError, "delay", lambda: producer.enqueue("t", "", delay=math.inf)),
            (ValueError, "timeout", lambda: consumer.poll(math.nan)),
            (ValueError, "limit", lambda: consumer.poll_many(0)),
            (ValueError, "group", consumer.commit),
            (TypeError, "an offset", lambda: consumer.seek("t", "middle")),
            (libmq.OffsetError, "99", lambda: consumer.seek("t", 99)),
            (ValueError, "no setting", lambda: store.ensure_topic("u", colour="red")),
            (ValueError, "must not be 0", lambda: store.alter_queue("q", max_attempts=0)),
            (ValueError, '"read_only"', lambda: open(self.path, "r")),
            (libmq.NotFoundError, "nowhere", lambda: producer.send("nowhere", "")),
            (libmq.NotFoundError, "nowhere", lambda: store.consumer("nowhere", group="g")),
            (libmq.NotFoundError, "missing", lambda: open(self.path + "-missing", "existing")),
            (libmq.LockedError, re.escape(self.path), lambda: open(Path(self.path))),
        ]
        for kind, text, call in cases:
            with self.subTest(text), self.assertRaisesRegex(kind, text):
                call()
        self.producer.flush()
        self.assertEqual((self.stored(), self.store.groups()), ([], []))

    def test_all_that_is_public_has_a_docstring(self) -> None:
        for module in (libmq, libmq.aio):
            for item in (getattr(module, name) for name in module.__all__):
                if inspect.isclass(item) or inspect.isfunction(item):
                    self.assertTrue(item.__doc__, item)
                    for name, method in inspect.getmembers(item, inspect.isfunction):
                        self.assertTrue(name.startswith("_") or method.__doc__, method)


class Groups(StoreCase):
    def test_a_commit_covers_only_what_the_loop_has_seen(self) -> None:
        self.fill(b"a", b"b", b"c")
        with self.store.consumer("t", group="g") as consumer:
            next(iter(consumer))
            consumer.commit(wait=False)
            consumer.poll(0)
        self.assertEqual(self.store.group_positions("g"), [libmq.Position("t", 0, 1, 3, 2)])
        with self.store.consumer("t", group="g") as consumer:
            self.assertEqual(values(consumer.messages(0)), [b"b", b"c"])
        self.assertEqual(self.store.reset_group("g", "end")[0].offset, 3)
        self.store.delete_group("g")
        self.assertEqual(self.store.groups(), [])

    def test_members_share_the_partitions(self) -> None:
        self.store.create_topic("wide", partitions=4)
        members = [self.store.consumer("wide", group="g") for _ in range(2)]
        for partition in range(4):
            self.producer.enqueue("wide", "x", partition=partition)
        read = [[message.partition for message in member.messages(0)] for member in members]
        self.assertEqual((sorted(read[0] + read[1]), len(read[0])), ([0, 1, 2, 3], 2))
        self.assertEqual(self.store.groups(), [libmq.GroupInfo("g", 2)])

    def test_a_consumer_seeks_pauses_and_filters(self) -> None:
        days = [datetime(2026, 1, day, tzinfo=timezone.utc) for day in (1, 2, 3)]
        for day in days:
            self.producer.enqueue("t", str(day.day), key=f"day.{day.day}", timestamp=day)
        with self.store.consumer(start_at_end=True) as consumer:
            consumer.assign("t", 0)
            self.assertIsNone(consumer.poll(0.01))
            consumer.seek("t", days[1])
            consumer.pause("t")
            self.assertEqual((consumer.poll(0), consumer.positions()[0].offset), (None, 1))
            consumer.resume("t")
            self.assertEqual(values(consumer.messages(0)), [b"2", b"3"])
        with self.store.consumer(bindings="*.3") as consumer:
            consumer.subscribe_pattern("t|u")
            self.assertEqual(values(consumer.messages(0)), [b"3"])


class Transactions(StoreCase):
    def test_an_exception_aborts_and_rewinds(self) -> None:
        self.store.create_topic("out")
        self.fill(b"a")
        consumer = self.store.consumer("t", group="g")
        with self.assertRaises(KeyError), self.producer.transaction(consumer):
            self.producer.send("out", present(consumer.poll(0)).value)
            raise KeyError
        self.assertEqual(self.stored("out"), [])
        with self.producer.transaction(consumer):
            self.producer.send("out", present(consumer.poll(0)).value)
        self.assertEqual(self.stored("out"), [b"a"])
        self.assertEqual(self.store.group_positions("g")[0].offset, 1)

    def test_a_job_is_finished_by_the_commit(self) -> None:
        self.fill(b"a")
        worker = self.store.worker("q")
        with present(worker.claim(0)) as job, self.producer.transaction() as transaction:
            transaction.ack(job)
            self.assertEqual(self.store.queue("q").completed, 0)
        self.assertEqual(self.store.queue("q").completed, 1)
        self.assertRaisesRegex(libmq.InvalidError, "not open", transaction.commit)

    def test_a_prepared_one_outlives_an_exception_and_the_store(self) -> None:
        with self.assertRaises(KeyError), self.producer.transaction() as transaction:
            self.producer.send("t", "a")
            transaction.prepare("order-1")
            raise KeyError
        self.store.close()
        with libmq.open(self.path) as store:
            self.assertEqual([item.label for item in store.transactions()], ["order-1"])
            store.resolve("order-1", commit=True)
        self.assertEqual(self.stored(), [b"a"])

    def test_a_producer_goes_on_after_its_prepared_one_is_resolved(self) -> None:
        consumer = self.store.consumer("t", group="g")
        with self.assertRaises(KeyError), self.producer.transaction(consumer) as transaction:
            self.producer.send("t", "a")
            transaction.prepare("order-1")
            raise KeyError
        self.assertRaises(libmq.BusyError, self.producer.transaction().__enter__)
        self.store.resolve("order-1", commit=True)
        with self.producer.transaction():
            self.producer.send("t", "b")
        self.assertEqual(self.stored(), [b"a", b"b"])

    def test_a_commit_that_fails_raises(self) -> None:
        consumer = self.store.consumer("t", group="g")
        with self.assertRaises(libmq.AbortedError), self.producer.transaction(consumer):
            self.producer.send("t", "consumer closed")
            self.assertRaises(libmq.InvalidError, self.producer.transaction().__enter__)
            consumer.close()
        old = self.store.producer(name="n")
        with self.assertRaises(libmq.FencedError), old.transaction():
            old.enqueue("t", "fenced")
            new = self.store.producer(name="n")
        with self.producer.transaction():
            self.producer.send("t", "kept")
        self.assertEqual((self.stored(), new.stored("t")), ([b"kept"], 0))
