"""Kafka's consumer groups, which are libmq's own."""

import itertools
import subprocess

import kafka
from confluent_kafka import KafkaException, TopicPartition

from harness import PATIENCE_S, Case, poll, until


def held(consumer):
    return {place.partition for place in consumer.assignment()}


class Groups(Case):
    def share_out(self, consumers, sizes):
        def is_settled():
            for consumer in consumers:
                self.assertIsNone(consumer.poll(0.02))
            shares = [held(consumer) for consumer in consumers]
            return [len(share) for share in shares] == sizes and len(set.union(*shares)) == sum(sizes)

        until(is_settled)

    def test_two_members_share_and_one_takes_over(self):
        for strategy in ("range", "cooperative-sticky"):
            with self.subTest(strategy=strategy):
                self.create(strategy, 4)
                members = [self.consumer(strategy, partition_assignment_strategy=strategy) for _ in "ab"]
                members[0].subscribe([strategy])
                self.share_out(members[:1], [4])
                members[1].subscribe([strategy])
                self.share_out(members, [2, 2])
                producer = self.producer()
                for i in range(400):
                    producer.produce(strategy, str(i), partition=i % 4)
                producer.flush(PATIENCE_S)
                for member in members:
                    self.assertEqual({m.partition() for m in poll(member, 200)}, held(member))
                    member.commit(asynchronous=False)
                members[0].unsubscribe()
                until(lambda: members[0].poll(0.02) or not held(members[0]))
                self.share_out(members[1:], [4])
                self.send(strategy, ["after"])
                self.assertEqual(poll(members[1], 1)[0].value(), b"after")

    def test_a_member_that_vanishes_loses_its_partitions(self):
        self.create("t", 2)
        survivor = self.consumer("g")
        survivor.subscribe(["t"])
        argv = ["kcat", "-q", "-b", self.broker.address, "-X", "session.timeout.ms=1500"]
        other = subprocess.Popen([*argv, "-X", "heartbeat.interval.ms=100", "-G", "g", "t"])
        try:
            self.share_out([survivor], [1])
        finally:
            other.kill()
            other.wait()
        self.share_out([survivor], [2])

    def test_a_group_resumes_after_a_kill_and_mqctl_shows_it(self):
        self.send("t", range(100))
        options = {
            "bootstrap_servers": self.broker.address,
            "group_id": "billing",
            "auto_offset_reset": "earliest",
            "enable_auto_commit": False,
            "consumer_timeout_ms": PATIENCE_S * 1000,
        }
        first = kafka.KafkaConsumer("t", **options)
        self.assertEqual([m.offset for m in itertools.islice(first, 60)], list(range(60)))
        first.commit({kafka.TopicPartition("t", 0): kafka.OffsetAndMetadata(60, "note")})
        first.close()
        self.broker.kill()
        self.assertEqual(self.mqctl("groups").splitlines()[1].split()[:6], b"billing t 0 60 100 40".split())
        self.broker.start()
        second = kafka.KafkaConsumer("t", **options)
        self.addCleanup(second.close)
        self.assertEqual(next(second).offset, 60)
        self.assertEqual(second.committed(kafka.TopicPartition("t", 0), metadata=True), (60, "note"))

    def test_a_running_member_goes_on_after_a_kill(self):
        self.send("t", range(50))
        consumer = self.consumer(reconnect_backoff_max_ms=100)
        consumer.subscribe(["t"])
        poll(consumer, 50)
        consumer.commit(asynchronous=False)
        self.broker.kill()
        self.broker.start()
        self.send("t", ["after"])
        self.assertEqual(poll(consumer, 1)[0].value(), b"after")

    def test_kcat_commits_and_a_local_consumer_goes_on_from_there(self):
        self.send("t", range(10))
        self.kcat("-G", "g", "-X", "auto.offset.reset=earliest", "-e", "t")
        self.send("t", ["next"])
        self.broker.stop()
        self.assertEqual(self.mqctl("consume", "t", "--group", "g"), b"next\n")

    def test_an_outsider_cannot_commit_for_a_group_with_members(self):
        self.send("t", range(10))
        member = self.consumer("g")
        member.subscribe(["t"])
        poll(member, 10)
        with self.assertRaisesRegex(KafkaException, "UNKNOWN_MEMBER_ID"):
            self.consumer("g").commit(offsets=[TopicPartition("t", 0, 3)], asynchronous=False)

    def test_groups_are_listed_described_and_deleted(self):
        self.send("t", range(10))
        member = self.consumer("g", client_id="ours")
        member.subscribe(["t"])
        poll(member, 10)
        member.commit(asynchronous=False)
        client = kafka.KafkaAdminClient(bootstrap_servers=self.broker.address)
        self.addCleanup(client.close)
        self.assertEqual(client.list_consumer_groups(), [("g", "consumer")])
        self.assertEqual([o.offset for o in client.list_consumer_group_offsets("g").values()], [10])
        (group,) = self.admin().list_groups("g", PATIENCE_S)
        self.assertEqual((group.state, [m.client_id for m in group.members]), ("Stable", ["ours"]))
        self.assertEqual(client.delete_consumer_groups(["g"])[0][1], kafka.errors.NonEmptyGroupError)
        member.unsubscribe()
        until(lambda: member.poll(0.02) or client.delete_consumer_groups(["g"])[0][1].errno == 0)
        self.assertEqual(client.list_consumer_groups(), [])
