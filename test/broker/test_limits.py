"""Clients that are malformed, huge, slow, many or gone, and the command line."""

import resource
import socket
import struct
from pathlib import Path

from kafka.record.default_records import DefaultRecordBatchBuilder

from harness import BIN, Case, frame, receive, text, until

API_VERSIONS = frame(18, 0)


def produce(topic, value, damage=False):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 30)
    builder.append(0, 1, None, value, [])
    batch = builder.build()
    batch[-2] ^= damage
    head = struct.pack(">hhii", -1, -1, 30000, 1) + text(topic)
    return frame(0, 3, head + struct.pack(">iii", 1, 0, len(batch)) + batch)


def outcome(response):
    """The error code and the offset."""
    return struct.unpack(">hq", response[-22:-12])


def fetch(topic, offset, wait_ms=0):
    head = struct.pack(">iiiibi", -1, wait_ms, 1, 1 << 30, 0, 1) + text(topic)
    return frame(1, 4, head + struct.pack(">iiqi", 1, 0, offset, 1 << 30))


class Served(Case):
    def assert_serves(self, client=None):
        client = client or self.connect()
        client.sendall(API_VERSIONS)
        self.assertEqual(receive(client)[:2], b"\0\0")

    def await_report(self, words):
        until(lambda: words in self.broker.log.read_text())

    def sockets(self):
        return sum(fd.is_socket() for fd in Path(f"/proc/{self.broker.process.pid}/fd").iterdir())


class Manners(Served):
    def test_a_malformed_request_costs_only_its_connection(self):
        bystander = self.connect()
        for name, request, words in (
            ("HTTP", b"GET / HTTP/1.1\r\n\r\n", "does not speak Kafka's protocol"),
            ("negative size", b"\xff\xff\xff\xff", "does not speak"),
            ("huge", struct.pack(">i", 100 << 20), "--max-request-bytes"),
            ("unknown request", frame(999, 0), "request 999 is not served"),
            ("unknown version", frame(1, 99), "not served in version 99"),
            ("cut short", frame(0, 3, b"\xff\xff\0"), "malformed"),
            ("vast count", frame(3, 1, b"\x7f\xff\xff\xff"), "malformed"),
        ):
            with self.subTest(name):
                client = self.connect()
                client.sendall(request)
                self.assertIsNone(receive(client))
                self.await_report(words)
                self.assert_serves(bystander)

    def test_a_newer_client_is_told_which_versions_there_are(self):
        client = self.connect()
        client.sendall(frame(18, 99, b"\0\0\0"))
        self.assertEqual(struct.unpack_from(">h", receive(client)), (35,))
        self.assert_serves(client)

    def test_a_damaged_batch_is_refused_and_those_around_it_are_stored_in_order(self):
        self.create("t")
        client = self.connect()
        client.sendall(produce("t", b"a") + produce("t", b"b", damage=True) + produce("t", b"c"))
        self.assertEqual([outcome(receive(client)) for _ in "abc"], [(0, 0), (2, -1), (0, 1)])

    def test_a_request_may_come_a_byte_at_a_time(self):
        self.create("t")
        client = self.connect()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in produce("t", b"slow"):
            client.sendall(bytes([byte]))
            self.assert_serves()
        self.assertEqual(outcome(receive(client)), (0, 0))

    def test_clients_that_vanish_leave_nothing_behind(self):
        writer = self.connect()
        writer.sendall(frame(3, 1, b"\0\0\0\1" + text("t")) + produce("t", bytes(8 << 20)))
        receive(writer)
        self.assertEqual(outcome(receive(writer)), (0, 0))
        before = self.sockets()
        for request in (fetch("t", 0), fetch("t", 99, 3600000), fetch("t", 1, 3600000), API_VERSIONS[:9]):
            for resets in (0, 1):
                client = self.connect()
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
                client.sendall(request)
                self.assert_serves(writer)
                client.close()
        until(lambda: self.assert_serves(writer) or self.sockets() == before)

    def test_500_connections_at_once(self):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self.create("t")
        clients = [self.connect() for _ in range(500)]
        for client in clients[:250]:
            client.sendall(fetch("t", 0, 3600000))
        for i, client in enumerate(clients[250:]):
            client.sendall(produce("t", b"record %d" % i))
        offsets = sorted(outcome(receive(client)) for client in clients[250:])
        self.assertEqual(offsets, [(0, i) for i in range(250)])
        for client in clients[:250]:
            self.assertIn(b"record ", receive(client))
        for client in clients:
            self.assert_serves(client)

    def test_a_stop_ends_long_polls_and_half_sent_requests(self):
        self.create("t")
        waiting, halfway = self.connect(), self.connect()
        waiting.sendall(fetch("t", 0, 3600000))
        halfway.sendall(API_VERSIONS[:9])
        self.assert_serves()
        self.broker.stop()
        self.assertEqual((receive(waiting), receive(halfway)), (None, None))


class Limits(Served):
    flags = (
        *("--max-connections", "20", "--stall-timeout-ms", "1000"),
        *("--max-request-bytes", "2000000", "--max-buffered-bytes", "4000000"),
    )

    def test_a_connection_past_the_limit_is_closed(self):
        clients = [self.connect() for _ in range(21)]
        self.assertIsNone(receive(clients[20]))
        self.await_report("--max-connections")
        self.assert_serves(clients[19])

    def test_one_that_stalls_in_a_request_is_closed_and_an_idle_one_is_not(self):
        idle, stalled = self.connect(), self.connect()
        stalled.sendall(API_VERSIONS[:9])
        self.assertIsNone(receive(stalled))
        self.await_report("has stalled")
        self.assert_serves(idle)

    def test_one_that_reads_no_response_is_closed_and_holds_up_no_other(self):
        self.create("t")
        writer, reader = self.connect(), self.connect()
        for _ in range(40):
            writer.sendall(produce("t", bytes(1000000)))
            receive(writer)
        reader.sendall(fetch("t", 0))
        writer.sendall(fetch("t", 0))
        self.assertGreater(len(receive(writer)), 40000000)
        self.await_report("has stalled")
        self.assertIsNone(receive(reader))

    def test_a_long_poll_counts_with_every_partition_that_it_names(self):
        self.create("t")
        head = struct.pack(">iiiibi", -1, 3600000, 1, 1 << 20, 0, 1) + text("t") + struct.pack(">i", 5000)
        self.connect().sendall(frame(1, 4, head + struct.pack(">iqi", 0, 0, 1 << 20) * 5000))
        self.await_report("--max-buffered-bytes")

    def test_a_topic_that_is_named_many_times_is_described_once(self):
        self.create("t", 100)
        client = self.connect()
        client.sendall(frame(3, 1, struct.pack(">i", 1) + text("t")))
        client.sendall(frame(3, 1, struct.pack(">i", 5000) + text("t") * 5000))
        self.assertEqual(receive(client), receive(client))

    def test_a_wait_for_room_ends_whatever_the_client_allows(self):
        self.create("t", durability="memory", memory_bytes="1048576")
        client = self.connect()
        request = produce("t", bytes(50000)).replace(struct.pack(">i", 30000), b"\x7f\xff\xff\xff", 1)
        code, _ = until(lambda: client.sendall(request) or (said := outcome(receive(client)))[0] and said)
        self.assertEqual(code, 7)

    def test_whoever_buffers_the_most_is_closed(self):
        modest = self.connect()
        for _ in range(3):
            try:
                self.connect().sendall(struct.pack(">i", 2000000) + bytes(1900000))
            except ConnectionError:
                break
        self.await_report("--max-buffered-bytes")
        self.assert_serves(modest)


class CommandLine(Case):
    def refusal(self, *flags, status=2):
        return self.run_program([BIN / "mqbroker", self.folder / "other", *flags], status=status)

    def test_an_address_beyond_loopback_needs_its_flag(self):
        self.assertIn("--allow-remote", self.refusal("--listen", "0.0.0.0:0"))
        self.assertFalse((self.folder / "other").exists())

    def test_mistakes_are_named(self):
        self.assertIn("takes HOST:PORT", self.refusal("--listen", "9092"))
        self.assertIn("whole number", self.refusal("--partitions", "many"))
        self.assertIn("--max-partitions", self.refusal("--partitions", "3", "--max-partitions", "2"))
        self.assertIn("in use", self.refusal("--listen", self.broker.address, status=1))

    def test_a_store_has_one_broker(self):
        argv = [BIN / "mqbroker", self.broker.store, "--listen", "127.0.0.1:0"]
        self.assertIn(str(self.broker.process.pid), self.run_program(argv, status=1))
