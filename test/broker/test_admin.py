"""Topics, partitions and configs."""

import struct

import kafka
from confluent_kafka import KafkaError, KafkaException, admin

from harness import Case, frame, receive, text


class Admin(Case):
    def configs(self, topic):
        (future,) = self.admin().describe_configs([admin.ConfigResource("topic", topic)]).values()
        return future.result()

    def changed(self, topic):
        return {name: c.value for name, c in self.configs(topic).items() if not c.is_default and c.source != 5}

    def test_a_topic_is_created_grown_and_deleted(self):
        client = self.admin()
        self.create("t", 2, retention_ms="60000", cleanup_policy="compact,delete")
        self.assertEqual(self.changed("t"), {"retention.ms": "60000", "cleanup.policy": "compact,delete"})
        client.create_partitions([admin.NewPartitions("t", 5)])["t"].result()
        self.assertEqual(len(client.list_topics().topics["t"].partitions), 5)
        client.delete_topics(["t"])["t"].result()
        self.assertEqual(client.list_topics().topics, {})

    def test_each_refusal_names_its_cause(self):
        self.create("there")
        for topic, problem in (
            (admin.NewTopic("there", 1, 1), "TOPIC_ALREADY_EXISTS"),
            (admin.NewTopic("a/b", 1, 1), "TOPIC_EXCEPTION.*not a valid"),
            (admin.NewTopic("t", 1, 3), "INVALID_REPLICATION_FACTOR.*one replica"),
            (admin.NewTopic("t", 20000, 1), "INVALID_PARTITIONS.*from 1 to 10000"),
            (admin.NewTopic("t", 1, 1, config={"colour": "red"}), "INVALID_CONFIG.*colour"),
            (admin.NewTopic("t", 1, 1, config={"retention.ms": "soon"}), "INVALID_CONFIG.*soon"),
        ):
            with self.subTest(problem), self.assertRaisesRegex(KafkaException, problem):
                self.admin().create_topics([topic])[topic.topic].result()
        with self.assertRaisesRegex(KafkaException, "INVALID_PARTITIONS"):
            self.admin().create_partitions([admin.NewPartitions("there", 1)])["there"].result()
        with self.assertRaisesRegex(KafkaException, "UNKNOWN_TOPIC"):
            self.admin().delete_topics(["absent"])["absent"].result()

    def test_a_trial_changes_nothing(self):
        client = self.admin()
        client.create_topics([admin.NewTopic("t", 1, 1)], validate_only=True)["t"].result()
        self.assertEqual(client.list_topics().topics, {})

    def test_altering_resets_kafkas_other_configs_and_an_increment_does_not(self):
        self.create("t", retention_ms="60000", durability="buffered")
        resource = admin.ConfigResource("topic", "t", {"segment.bytes": "1048576"})
        self.admin().alter_configs([resource])[resource].result()
        self.assertEqual(self.changed("t"), {"segment.bytes": "1048576", "durability": "buffered"})
        client = self.connect()
        changes = text("retention.bytes") + b"\0" + text("2097152") + text("durability") + b"\1\xff\xff"
        client.sendall(frame(44, 0, b"\0\0\0\1\2" + text("t") + b"\0\0\0\2" + changes + b"\0"))
        self.assertEqual(struct.unpack_from(">iih", receive(client)), (0, 1, 0))
        self.assertEqual(self.changed("t"), {"segment.bytes": "1048576", "retention.bytes": "2097152"})

    def test_python_kafka_administers_too(self):
        client = kafka.KafkaAdminClient(bootstrap_servers=self.broker.address)
        self.addCleanup(client.close)
        client.create_topics([kafka.admin.NewTopic("t", 3, 1)])
        client.create_partitions({"t": kafka.admin.NewPartitions(4)})
        self.assertEqual(len(client.describe_topics(["t"])[0]["partitions"]), 4)
        client.delete_topics(["t"])
        self.assertEqual(client.list_topics(), [])

    def delete_records(self, topic, offset):
        """The partition's new start, and Kafka's error code."""
        client = self.connect()
        client.sendall(frame(21, 1, b"\0\0\0\1" + text(topic) + struct.pack(">iiqi", 1, 0, offset, 1000)))
        return struct.unpack(">qh", receive(client)[-10:])

    def test_deleted_records_are_gone_for_readers(self):
        for topic, policy in (("plain", "delete"), ("both", "compact,delete")):
            self.create(topic, cleanup_policy=policy)
            self.send(topic, range(10))
            self.assertEqual(self.delete_records(topic, 7), (7, 0))
            self.assertEqual(self.values(topic), ["7", "8", "9"])

    def test_no_records_are_deleted_from_a_topic_that_is_only_compacted(self):
        self.create("t", cleanup_policy="compact")
        self.send("t", range(3))
        for offset in (2, -1):
            self.assertEqual(self.delete_records("t", offset), (-1, KafkaError.POLICY_VIOLATION))
        self.assertEqual(self.values("t"), ["0", "1", "2"])

    def test_the_cluster_id_belongs_to_the_store(self):
        def restart_on(store):
            self.broker.stop()
            self.broker.store, self.broker.port = self.folder / store, 0
            self.broker.start()
            return self.admin().list_topics().cluster_id

        first = restart_on("one")
        self.assertNotEqual(restart_on("two"), first)
        self.assertEqual(restart_on("one"), first)
