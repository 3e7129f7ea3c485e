import base64
import json
import signal
from typing import Any

from harness import TOPIC, lines
from served import WebTest


def values(page):
    return [record["value"] for record in page["records"]]


class Views(WebTest):
    def test_a_running_host_shows_its_members_jobs_and_reasons(self):
        self.start_host()
        self.serve()
        overview = self.get("overview")
        self.assertEqual((overview["host"], overview["healthy"]), ("running", False))
        self.assertEqual([(each["queue"], each["message"]) for each in overview["problems"]],
                         [("send", "1 job failed for good.")])
        group = self.get("group", group="billing")
        self.assertEqual([(each["name"], each["partitions"]) for each in group["members"]],
                         [("invoicer-a", 3), ("invoicer-b", 3)])
        self.assertEqual({each["member"] for each in group["partitions"]}, {"invoicer-a", "invoicer-b"})
        self.assertEqual(self.get("groups", sort="lag_records")["items"][0]["lag_records"], 600)
        queue = self.get("queue", queue="send")
        self.assertEqual([queue[state] for state in ("ready", "leased", "delayed", "dead")], [2, 1, 1, 1])
        self.assertEqual(self.get("jobs", queue="send", state="delayed")["jobs"][0]["reason"], "421 try again later")
        self.assertEqual(self.get("jobs", queue="render", id="invoice-1")["jobs"][0]["state"], "dead-lettered")
        self.assertEqual(self.get("history", group="analytics")["lag_records"][0], 600)

    def test_it_never_keeps_a_host_from_starting_and_follows_it_as_it_comes_and_goes(self):
        self.create()
        self.serve()
        self.post("topic/send", {"value": "early"}, topic=TOPIC)
        self.assertEqual(self.get("overview")["host"], "stopped")
        host = self.start_host()
        self.wait_until(lambda: self.get("overview")["host"] == "running")
        self.assertEqual(host.finish()[0], 0)
        self.assertEqual(self.get("group", group="billing")["members"], [])
        self.assertEqual(self.get("topic", topic="orders")["partition_count"], 6)

    def test_a_host_that_does_not_answer_is_a_fault_and_the_files_still_show(self):
        host = self.start_host()
        host.process.send_signal(signal.SIGSTOP)
        self.serve()
        overview = self.get("overview")
        self.assertEqual((overview["host"], overview["problems"][0]["level"]), ("silent", "error"))
        self.assertEqual(self.get("group", group="analytics")["lag"], 600)

    def test_a_store_near_its_cap_says_so(self):
        self.create("--store-max-bytes", "4MiB", "--set", "when.full=reject")
        self.mqctl("produce", TOPIC, data=lines(["x" * 1000] * 5000), status=1)
        self.serve()
        self.assertIn("of its cap", self.get("overview")["problems"][0]["message"])

    def test_lists_are_filtered_sorted_and_paged(self):
        self.make_stopped_shop()
        self.serve()
        page = self.get("topics", filter="VOICE", sort="records", skip=1, limit=5)
        self.assertEqual((page["total"], [each["name"] for each in page["items"]]), (2, ["invoices"]))
        self.assertEqual([each["partition"] for each in self.get("topic", topic="telemetry", skip=14)["partitions"]], [14, 15])

    def test_metrics_are_those_of_mqctl_stats(self):
        self.make_stopped_shop()
        self.serve()
        bearer = f"Bearer {self.token}"
        text = self.request("GET", "/metrics?prefixes=partition_,group_", Authorization=bearer)[1]
        self.assertIn(b'libmq_group_lag_records{group="analytics"} 600\n', text)
        self.assertLessEqual(set(text.splitlines()), set(self.quietly("stats", "--prometheus").splitlines()))

    def test_bad_parameters_are_named(self):
        self.make_stopped_shop()
        self.serve()
        cases: list[Any] = [
            (400, '"topic" is missing', "topic", {}),
            (404, "nope", "topic", {"topic": "nope"}),
            (400, "NUL", "group", {"group": "billing\0"}),
            (400, '"limit"', "records", {"topic": "orders", "limit": 201}),
            (400, '"from"', "records", {"topic": "orders", "from": "1,2"}),
            (400, '"partitions"', "records", {"topic": "orders", "partitions": "3-1"}),
            (404, "6 partitions", "records", {"topic": "orders", "partitions": "5-6"}),
            (409, "memory topic", "records", {"topic": "sessions"}),
            (404, "no record", "record", {"topic": "orders", "partition": 0, "offset": 10**6}),
            (400, '"state"', "jobs", {"queue": "send", "state": "asleep"}),
            (404, "nothing at", "nothing", {}),
            (405, "POST", "topic/delete", {"topic": "orders"}),
        ]
        for status, cause, path, query in cases:
            with self.subTest(path=path, query=query):
                self.assertIn(cause, self.get(path, status, **query)["error"])


class Records(WebTest):
    def read_all(self, **query):
        found = []
        page: Any = {"more": True, "next": []}
        while page["more"]:
            query["from"] = ",".join(map(str, page["next"]))
            page = self.get("records", topic=TOPIC, **query)
            found += values(page)
        return found

    def test_paging_in_either_order_gives_each_match_once(self):
        self.create("--partitions", "5")
        records: list[Any] = [{"key": f"k{i % 11}", "value": f"v{i}", "timestamp": 1700000000000 + i} for i in range(700)]
        self.produce(lines(map(json.dumps, records)), "--json")
        self.serve()
        cases: list[Any] = [
            ({}, [each["value"] for each in records]),
            ({"key": "k1"}, [each["value"] for each in records if each["key"] == "k1"]),
            ({"text": "v6"}, [each["value"] for each in records if "v6" in each["value"]]),
            ({"text": "absent"}, []),
        ]
        for query, wanted in cases:
            self.assertEqual(self.read_all(order="oldest", limit=37, **query), wanted)
            self.assertEqual(self.read_all(order="newest", limit=37, **query), wanted[::-1])
        self.assertEqual(values(self.get("records", topic=TOPIC, order="oldest", time=1700000000500, limit=2)), ["v500", "v501"])

    def test_compaction_aborted_transactions_and_damage_are_stepped_over(self):
        self.create("--set", "cleanup.policy=compact")
        self.produce(lines(f"k{i % 2}:v{i}" for i in range(5000)), "--key-separator", ":")
        self.quietly("clean")
        self.serve()
        self.assertEqual(self.read_all(), ["v4999", "v4998"])
        self.quietly("delete", TOPIC)
        self.create()
        for ending, first in (("committed", 10), ("aborted", 20), ("committed", 30)):
            self.host(ending, first)
        self.assertEqual(self.read_all(order="oldest"), ["10", "11", "12", "30", "31", "32"])
        with next(self.store.glob(f"{TOPIC}-0/*.log")).open("r+b") as segment:
            segment.seek(70)
            segment.write(b"\xff")
        page = self.get("records", topic=TOPIC)
        self.assertEqual(values(page), ["32", "31", "30"])
        self.assertIn("offsets 0-", page["damage"][0])

    def test_a_large_value_is_cut_between_characters_and_can_be_had_whole(self):
        self.create()
        text = "a" + "é" * 50000
        self.produce(lines([text]))
        self.serve()
        [record] = self.get("records", topic=TOPIC)["records"]
        self.assertEqual((record["cut"], record["value_bytes"], record["value"]), (True, 100001, text[:1024]))
        self.assertEqual(self.get("record", topic=TOPIC, partition=0, offset=0)["value"], text)
        response, data = self.request("GET", f"/{self.token}/api/value?topic={TOPIC}&partition=0&offset=0")
        self.assertEqual((response.getheader("Content-Type"), data), ("application/octet-stream", text.encode()))

    def test_one_request_reads_only_so_much_of_very_large_records(self):
        self.create()
        self.produce(lines(f"{i:02}" + "x" * 8000000 for i in range(12)))
        self.serve()
        self.assertLess(len(self.get("records", topic=TOPIC)["records"]), 12)
        self.assertEqual([value[:2] for value in self.read_all()], [f"{i:02}" for i in reversed(range(12))])


class Changes(WebTest):
    def confirmed(self, loss, path, body=None, **query):
        self.assertIn(loss, self.post(path, body, 428, **query)["error"])
        return self.post(path, {**(body or {}), "confirm": True}, **query)

    def check_every_change(self):
        self.serve()
        self.post("topic/create", {"partitions": 2, "settings": {"compression.type": "none"}}, topic="new")
        binary = {"base64": base64.b64encode(b"\0\xff").decode()}
        self.post("topic/send", {"partition": 1, "key": "k", "value": binary, "headers": [{"name": "h", "value": None}]}, topic="new")
        [record] = self.get("records", topic="new")["records"]
        self.assertEqual((record["partition"], record["value"], record["headers"]), (1, binary, [{"name": "h", "value": None}]))
        self.post("topic/alter", {"partitions": 3}, topic="new")
        self.confirmed("of the 1 record", "topic/alter", {"settings": {"retention.ms": "1d"}}, topic="new")
        self.post("topic/alter", {"settings": {"retention.ms": "2d"}}, topic="new")
        self.post("queue/create", {"topic": "new", "max_attempts": 2}, queue=b"\xff/..")
        self.post("queue/alter", {"lease_ms": 1500}, queue=b"\xff/..")
        settings = self.get("queue", queue=b"\xff/..")["settings"]
        self.assertEqual((settings["max_attempts"], settings["lease_ms"]), (2, 1500))
        self.confirmed("1 queue, with 1 job", "topic/delete", topic="new")
        self.get("topic", 404, topic="new")

        self.confirmed("skip 600 records", "group/reset", {"to": "latest"}, group="analytics")
        self.confirmed("read 600 records again", "group/reset", {"time": 0}, group="analytics")
        self.confirmed("6 partitions", "group/delete", group="analytics")
        self.assertEqual([each["name"] for each in self.get("groups")["items"]], ["billing"])

        self.post("queue/pause", queue="send")
        self.assertTrue(self.get("queue", queue="send")["paused"])
        self.post("queue/resume", queue="send")
        self.assertEqual(self.post("job/retry", {"id": "receipt-2"}, queue="send"), {"jobs": 1})
        self.assertEqual(self.confirmed("1 job", "job/cancel", {"partition": 0, "offset": 4}, queue="send"), {"jobs": 1})
        self.assertEqual(self.confirmed("1 dead job", "queue/discard", queue="send"), {"jobs": 1})
        self.assertEqual(self.post("queue/redrive", queue="render"), {"jobs": 1})
        self.assertEqual(self.confirmed("1 ready job", "queue/purge", queue="render"), {"jobs": 1})
        self.confirmed("3 unfinished jobs", "queue/delete", queue="send")

    def test_beside_a_host(self):
        self.start_host()
        self.check_every_change()
        self.assertIn("has members", self.post("group/reset", {"to": 0}, 409, group="billing")["error"])

    def test_on_a_stopped_store(self):
        self.make_stopped_shop()
        self.check_every_change()

    def test_a_question_counts_every_way_in_which_records_would_go(self):
        self.make_stopped_shop()
        self.serve()
        for other in ({"cleanup.policy": "compact,delete"}, {"retention.committed": "true"}, {"when.full": "drop-oldest"}):
            question = self.post("topic/alter", {"settings": {"retention.ms": "30d", **other}}, 428, topic="orders")
            self.assertIn("up to all 600 records", question["error"])
        settings = {"cleanup.policy": "compact", "min.compaction.lag.ms": "1d"}
        self.confirmed("up to all", "topic/alter", {"settings": settings}, topic="orders")
        self.post("topic/alter", {"settings": {"min.compaction.lag.ms": "2d"}}, topic="orders")
        self.confirmed("up to all", "topic/alter", {"settings": {"min.compaction.lag.ms": "0"}}, topic="orders")
        settings = {"cleanup.policy": "compact,delete", "retention.bytes": "1B"}
        self.confirmed("about 594 records", "topic/alter", {"settings": settings}, topic="orders")
        self.assertRegex(self.post("topic/delete", status=428, topic="invoices.dead")["error"], "up to 2 records.*dead jobs")

    def test_what_is_refused_or_not_confirmed_changes_nothing(self):
        self.make_stopped_shop()
        self.serve()
        cases: list[Any] = [
            ('unknown field "partition"', "topic/create", {"partition": 2}, {"topic": "new"}),
            ("whole number", "topic/create", {"partitions": "2"}, {"topic": "new"}),
            ("give its unit", "topic/alter", {"settings": {"retention.ms": "7"}}, {"topic": "orders"}),
            ('"value" is missing', "topic/send", {"key": "k"}, {"topic": "orders"}),
            ("not base64", "topic/send", {"value": {"base64": "?"}}, {"topic": "orders"}),
            ("give one", "group/reset", {}, {"group": "analytics"}),
            ("true or false", "topic/delete", {"confirm": "no"}, {"topic": "orders"}),
        ]
        for cause, path, body, query in cases:
            self.assertIn(cause, self.post(path, body, 400, **query)["error"])
        self.assertEqual((self.get("topics")["total"], len(self.get("records", topic="orders", limit=200)["records"])), (6, 200))
        before = self.files()
        self.post("topic/delete", status=428, topic="orders")
        self.assertEqual(self.files(), before)
