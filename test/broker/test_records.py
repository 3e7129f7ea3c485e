"""Records in and out, through three clients."""

import itertools

import kafka
from confluent_kafka import KafkaError, TopicPartition

from harness import PATIENCE_S, Case, poll, until

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
HEADERS = [("trace", b"\x00\xff"), ("trace", b"again"), ("empty", b"")]
RECORDS = [
    (f"key-{i}".encode(), f"value {i} ".encode() * 40, HEADERS, 1700000000000 + 1000 * i)
    for i in range(300)
] + [(None, b"no key", [], 5), (b"no value", None, [], 6), (b"", b"", [], 7)]


class Records(Case):
    def write_python(self, topic, codec):
        producer = kafka.KafkaProducer(
            bootstrap_servers=self.broker.address,
            compression_type=None if codec == "none" else codec,
            linger_ms=20,
            acks="all",
        )
        sent = [producer.send(topic, v, k, h, timestamp_ms=t) for k, v, h, t in RECORDS]
        producer.flush()
        offsets = [future.get(PATIENCE_S).offset for future in sent]
        producer.close()
        self.assertEqual(offsets, list(range(len(RECORDS))))

    def write_confluent(self, topic, codec):
        offsets = []
        producer = self.producer(compression_codec=codec, linger_ms=20)
        for key, value, headers, timestamp in RECORDS:
            producer.produce(
                topic, value, key, headers=headers, timestamp=timestamp,
                on_delivery=lambda _, message: offsets.append(message.offset()),
            )  # fmt: skip
        producer.flush(PATIENCE_S)
        self.assertEqual(offsets, list(range(len(RECORDS))))

    def read_python(self, topic):
        consumer = kafka.KafkaConsumer(
            topic,
            bootstrap_servers=self.broker.address,
            auto_offset_reset="earliest",
            consumer_timeout_ms=PATIENCE_S * 1000,
        )
        messages = list(itertools.islice(consumer, len(RECORDS)))
        consumer.close()
        return [(m.key, m.value, m.headers, m.timestamp) for m in messages]

    def read_confluent(self, topic):
        consumer = self.consumer(check_crcs=True)
        consumer.assign([TopicPartition(topic, 0, 0)])
        messages = poll(consumer, len(RECORDS))
        return [(m.key(), m.value(), m.headers() or [], m.timestamp()[1]) for m in messages]

    def assert_stored_with(self, topic, codec):
        data = self.segment(topic).read_bytes()
        used = set()
        while (length := int.from_bytes(data[8:12], "big")) > 0:
            used.add(CODECS[data[22] & 7])
            data = data[12 + length :]
        self.assertIn(codec, used)

    def test_each_client_reads_what_the_other_wrote_with_every_codec(self):
        pairs = ((self.write_python, self.read_confluent), (self.write_confluent, self.read_python))
        for codec, (write, read) in itertools.product(CODECS, pairs):
            with self.subTest(codec=codec, writer=write.__name__):
                topic = f"{write.__name__}.{codec}"
                write(topic, codec)
                self.assertEqual(read(topic), RECORDS)
                self.assert_stored_with(topic, codec)

    def test_kcat_with_keys_headers_and_every_codec(self):
        lines = "".join(f"k{i}:{'v' * 50}{i}\n" for i in range(1000)).encode()
        for codec in CODECS:
            with self.subTest(codec=codec):
                self.kcat("-P", "-t", codec, "-K:", "-H", "h=1", "-z", codec, data=lines)
                back = self.kcat("-C", "-e", "-t", codec, "-f", "%k:%s %h\n")
                self.assertEqual(back, lines.replace(b"\n", b" h=1\n"))
                self.assertEqual(self.mqctl("consume", codec, "--format", "%k:%s\n"), lines)
                self.assert_stored_with(codec, codec)

    def test_remote_and_local_producers_agree_on_keys(self):
        lines = "".join(f"key-{i}:local\n" for i in range(200)).encode()
        self.create("t", 7)
        self.kcat("-P", "-t", "t", "-K:", "-X", "partitioner=murmur2_random", data=lines)
        producer = kafka.KafkaProducer(bootstrap_servers=self.broker.address)
        for i in range(200):
            producer.send("t", b"python", f"key-{i}".encode())
        producer.close(PATIENCE_S)
        self.broker.stop()
        self.mqctl("produce", "t", "--key-separator", ":", data=lines)
        places = self.mqctl("consume", "t", "--format", "%k %p\n").splitlines()
        self.assertEqual((len(places), len(set(places))), (600, 200))

    def test_a_topic_is_created_on_first_use_only_if_the_client_allows_it(self):
        consumer = self.consumer(allow_auto_create_topics=False)
        consumer.subscribe(["absent"])
        error = until(lambda: consumer.poll(0.1)).error()
        self.assertEqual(error.code(), KafkaError.UNKNOWN_TOPIC_OR_PART)
        self.send("made", [1])
        self.assertEqual(list(self.admin().list_topics().topics), ["made"])

    def test_seeks_by_time(self):
        self.write_confluent("t", "lz4")
        consumer = self.consumer()
        for timestamp, offset in ((1, 0), (1700000100000, 100), (1700000100001, 101), (1 << 60, -1)):
            (found,) = consumer.offsets_for_times([TopicPartition("t", 0, timestamp)], PATIENCE_S)
            self.assertEqual(found.offset, offset)
        python = kafka.KafkaConsumer(bootstrap_servers=self.broker.address)
        self.addCleanup(python.close)
        place = kafka.TopicPartition("t", 0)
        self.assertEqual(python.offsets_for_times({place: 1700000041500})[place], (42, 1700000042000))
        self.assertEqual(python.end_offsets([place])[place], len(RECORDS))
        first = self.kcat("-C", "-t", "t", "-o", "s@1700000250000", "-c", "1", "-f", "%o")
        self.assertEqual(first, b"250")

    def test_a_seek_by_time_leaves_a_memory_topics_records_there(self):
        self.create("t", durability="memory")
        self.write_confluent("t", "none")
        (found,) = self.consumer().offsets_for_times([TopicPartition("t", 0, 1700000200000)], PATIENCE_S)
        self.assertEqual(found.offset, 200)
        self.assertEqual(self.read_confluent("t"), RECORDS)

    def test_a_long_poll_ends_with_the_first_record(self):
        self.create("t", 3)
        consumer = self.consumer(fetch_wait_max_ms=200000, socket_timeout_ms=300000)
        consumer.assign([TopicPartition("t", i, 0) for i in range(3)])
        self.assertIsNone(consumer.poll(0.5))
        # librdkafka's first fetch may name only some of the partitions, so each gets a record.
        for partition in "012":
            self.kcat("-P", "-t", "t", "-p", partition, data=b"now\n")
        self.assertEqual(poll(consumer, 1)[0].value(), b"now")

    def test_a_record_larger_than_the_readers_limit_still_comes(self):
        value = bytes(range(256)) * 20000
        producer = self.producer(message_max_bytes=10 << 20)
        producer.produce("t", value)
        producer.flush(PATIENCE_S)
        consumer = self.consumer(max_partition_fetch_bytes=1000)
        consumer.assign([TopicPartition("t", 0, 0)])
        self.assertEqual(poll(consumer, 1)[0].value(), value)

    def test_a_record_past_the_topics_limit_is_refused(self):
        errors = []
        self.create("t", max_message_bytes="1000")
        producer = self.producer()
        producer.produce("t", b"x" * 2000, on_delivery=lambda error, _: errors.append(error))
        producer.flush(PATIENCE_S)
        self.assertEqual(errors[0].code(), KafkaError.MSG_SIZE_TOO_LARGE)

    def test_a_reader_gets_what_precedes_damage_and_then_an_error(self):
        for topic, settings in ("plain", dict[str, str]()), ("aborted", {"transactional_id": "payer"}):
            with self.subTest(topic):
                producer = self.producer(**settings)
                if settings:
                    producer.init_transactions()
                    producer.begin_transaction()
                    producer.produce(topic, "never")
                    producer.flush(PATIENCE_S)
                    producer.abort_transaction()
                for value in ("before", "pay 100", "after"):
                    self.send(topic, [value])
                self.damage(topic, b"pay 100", b"pay 900")
                consumer = self.consumer()
                consumer.assign([TopicPartition(topic, 0, 0)])
                sound, failure = (until(lambda: consumer.consume(1, 0.1))[0] for _ in range(2))
                self.assertEqual(sound.value(), b"before")
                self.assertEqual(failure.error().code(), KafkaError.INVALID_MSG)
                self.assertEqual(self.values(topic, "-o", str(sound.offset() + 2)), ["after"])
        self.assertIn("plain-0: offsets 1-1 are damaged", self.broker.log.read_text())

    def test_a_partition_that_has_moved_refuses_a_write_for_good(self):
        errors = []
        self.create("t")
        self.send("t", ["before"])
        self.broker.stop()
        self.mqctl("move", "t", self.folder / "annex")
        self.broker.start()
        producer = self.producer()
        producer.produce("t", "after", on_delivery=lambda error, _: errors.append(error.code()))
        self.assertEqual(producer.flush(PATIENCE_S), 0)
        self.assertEqual(errors, [KafkaError.POLICY_VIOLATION])

    def test_every_durability_and_every_acks(self):
        for durability, acks in itertools.product(("durable", "buffered", "memory"), (0, 1, -1)):
            with self.subTest(durability=durability, acks=acks):
                topic = f"{durability}{acks}"
                self.create(topic, durability=durability)
                self.send(topic, range(100), acks=acks)
                self.assertEqual(self.values(topic, "-c", "100"), [str(i) for i in range(100)])

    def test_an_idempotent_producer_stores_each_record_once_through_kills(self):
        acked = []
        self.create("t")
        producer = self.producer(
            enable_idempotence=True, linger_ms=0, batch_num_messages=20, reconnect_backoff_max_ms=100
        )
        for i in range(20000):
            producer.produce("t", str(i), on_delivery=lambda error, _: acked.append(error))
            if i % 4000 == 2000:
                before = len(acked)
                until(lambda: producer.poll(0) is not None and len(acked) > before)
                self.broker.kill()
                self.broker.start()
        self.assertEqual(producer.flush(PATIENCE_S), 0)
        self.assertEqual(acked, [None] * 20000)
        self.assertEqual(self.values("t"), [str(i) for i in range(20000)])

    def test_an_idempotent_producer_goes_on_when_its_topic_is_made_anew(self):
        producer = self.producer(enable_idempotence=True)
        for value in ("old", "new"):
            self.create("t")
            producer.produce("t", value)
            self.assertEqual(producer.flush(PATIENCE_S), 0)
            self.assertEqual(self.values("t"), [value])
            self.admin().delete_topics(["t"])["t"].result()
