"""create, topics, describe and groups."""

import os

from harness import TOPIC, StoreTest, lines, rows


class Create(StoreTest):
    def test_settings_and_partitions_are_kept(self) -> None:
        self.create("--partitions", "2", "--set", "durability=buffered", "--set=segment.ms=2h")
        self.produce(lines("abc"), "--partition", "1")
        size = (self.store / f"{TOPIC}-1" / f"{0:020}.log").stat().st_size
        described = rows(self.quietly("describe", TOPIC))
        for row in ("partitions 2", "durability buffered", "segment.ms 2h", f"1 0 3 3 1 {size} 3 -"):
            self.assertIn(row.split(), described)

    def test_a_bad_name_or_setting_leaves_no_store(self) -> None:
        for cause, *argv in (
            ("topic name", "a/b"),
            ("topic name", ".."),
            ("topic name", "__mine"),
            ("topic name", "x" * 250),
            ("from 1 to 100000", TOPIC, "--partitions", "0"),
            ("from 1 to 100000", TOPIC, "--partitions", "100001"),
            ("NAME=VALUE", TOPIC, "--set", "durability"),
            ('no setting "colour"', TOPIC, "--set", "colour=red"),
            ("segment.bytes", TOPIC, "--set", "segment.bytes=1"),
        ):
            with self.subTest(argv):
                self.fails(2, cause, "create", *argv)
                self.assertEqual(self.files(), {})

    def test_an_existing_topic_is_refused(self) -> None:
        self.create()
        self.fails(1, "exists", "create", TOPIC)

    def test_a_directory_of_other_things_is_left_alone(self) -> None:
        self.store.mkdir()
        (self.store / "letter.txt").write_text("Dear")
        before = self.files()
        self.fails(1, str(self.store), "create", TOPIC)
        self.assertEqual(self.files(), before)


class Listings(StoreTest):
    def test_topics_are_listed_by_name_with_their_sizes(self) -> None:
        self.quietly("create", "zebra")
        self.create("--partitions", "2")
        self.produce(lines("ab"), "--partition", "0")
        self.produce(lines("c"), "--partition", "1")
        size = sum(path.stat().st_size for path in self.store.glob(f"{TOPIC}-*/*.log"))
        self.assertEqual(
            rows(self.quietly("topics"))[1:],
            [[TOPIC, "2", "3", str(size)], ["zebra", "1", "0", "0"]],
        )
        self.assertEqual(
            self.quietly("describe"),
            self.quietly("describe", TOPIC) + b"\n" + self.quietly("describe", "zebra"),
        )

    def test_groups_show_commits_and_lag(self) -> None:
        self.create("--partitions", "2")
        self.produce(lines("abc"), "--partition", "0")
        self.consume("--group", "all")
        self.consume("--group", "one", "--partition", "0", "--count", "1")
        one = [["one", TOPIC, "0", "1", "3", "2"], ["one", TOPIC, "1", "-", "0", "0"]]
        both = [["all", TOPIC, "0", "3", "3", "0"], ["all", TOPIC, "1", "0", "0", "0"], *one]
        self.assertEqual([row[:6] for row in rows(self.quietly("groups"))[1:]], both)
        self.assertEqual([row[:6] for row in rows(self.quietly("groups", "one"))[1:]], one)
        self.fails(1, 'no group "none"', "groups", "none")

    def test_a_group_name_stays_text(self) -> None:
        self.create()
        name = "é日\n\x1b[2J\\\u202e".encode() + b"\xff"
        self.consume("--group", os.fsdecode(name))
        heading, row = self.quietly("groups").decode().splitlines()
        self.assertEqual(row.split()[0], r"é日\x0a\x1b[2J\x5c\xe2\x80\xae\xff")
        wide_characters = 1
        self.assertEqual(heading.index("TOPIC"), row.index(TOPIC) + wide_characters)
        self.fails(2, r"a\x1bb", "topics", "a\x1bb")

    def test_reading_commands_change_no_byte(self) -> None:
        self.create()
        self.produce(lines("abc"))
        before = self.files()
        for argv in (("topics",), ("describe",), ("groups",), ("stats",), ("consume", TOPIC)):
            self.quietly(*argv)
        self.assertEqual(self.files(), before)


class MemoryTopics(StoreTest):
    def setUp(self) -> None:
        super().setUp()
        self.create("--set", "durability=memory", "--set", "memory.bytes=1MiB")

    def test_commands_that_need_its_records_say_why_they_cannot_have_them(self) -> None:
        for argv in (
            ("produce", TOPIC),
            ("consume", TOPIC),
            ("consume", TOPIC, "--group", "g"),
            ("reset", "g", TOPIC, "--to", "latest"),
            ("trim", TOPIC, "--before", "end"),
            ("clean", TOPIC),
            ("import", TOPIC, os.devnull),
            ("export", TOPIC),
        ):
            with self.subTest(argv):
                self.fails(1, "only inside one process", *argv, data=b"line\n")

    def test_its_settings_are_shown_but_no_sizes(self) -> None:
        described = self.quietly("describe", TOPIC)
        for row in ("durability memory", "memory.bytes 1MiB", "when.full block"):
            self.assertIn(row.split(), rows(described))
        self.assertIn(b"only inside the host", described)
        self.assertNotIn(b"SEGMENTS", described)
        self.assertEqual(rows(self.quietly("topics"))[1:], [[TOPIC, "1", "-", "-"]])
