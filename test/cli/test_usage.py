import os

from harness import MQCTL, TOPIC, StoreTest

COMMANDS = ("create", "produce", "consume", "topics", "describe", "stats")
SPACE = ("alter", "delete", "trim", "clean", "import", "export")
GROUPS = ("groups", "reset", "delete-group", "transactions", "producers")
MAINTENANCE = ("verify", "repair", "backup", "dump")


class Usage(StoreTest):
    def test_help_lists_every_command_and_each_has_its_own(self) -> None:
        overview = self.run_program(MQCTL, "--help").stdout.decode()
        for command in COMMANDS + SPACE + GROUPS + MAINTENANCE:
            self.assertIn(f"\n  {command} ", overview)
            text = self.run_program(MQCTL, command, "--help").stdout.decode()
            operand = "FILE..." if command == "dump" else "STORE"
            self.assertTrue(text.startswith(f"usage: mqctl {command} {operand}"), text)
            self.assertLessEqual(max(map(len, text.splitlines())), 80)

    def test_version(self) -> None:
        self.assertRegex(self.run_program(MQCTL, "--version").stdout, rb"^mqctl \d+\.\d+\.\d+\n$")

    def test_a_missing_or_unknown_command_is_wrong_usage(self) -> None:
        self.assertIn(b"command is missing", self.run_program(MQCTL, status=2).stderr)
        self.fails(2, 'unknown command "eat"', "eat")
        self.fails(2, 'unknown option "--eat"', "--eat")

    def test_a_bad_command_line_is_named_and_changes_nothing(self) -> None:
        self.create()
        before = self.files()
        for cause, *argv in (
            ("TOPIC is missing", "produce"),
            ('unexpected argument "extra"', "produce", TOPIC, "extra"),
            ('"--nope"', "produce", TOPIC, "--nope"),
            ('"-xy"', "produce", TOPIC, "-xy"),
            ("--partition needs a value", "produce", TOPIC, "--partition"),
            ("--print-acks takes no value", "produce", TOPIC, "--print-acks=1"),
            ('not "-1"', "produce", TOPIC, "--partition", "-1"),
            ("--key-separator can't be empty", "produce", TOPIC, "--key-separator", ""),
            ("given twice", "consume", TOPIC, "--count", "1", "--count", "2"),
            ('not "1x"', "consume", TOPIC, "--count", "1x"),
            ("--count takes", "consume", TOPIC, "--count", "9" * 20),
            ('not "start"', "consume", TOPIC, "--from", "start"),
            ('not "--1"', "consume", TOPIC, "--from=--1"),
            ("give one", "consume", TOPIC, "--from", "0", "--since", "1h"),
            ('no "%z"', "consume", TOPIC, "--group", "g", "--format", "%s%z"),
            ('no "%"', "consume", TOPIC, "--format", "%s%"),
            ('no "\\q"', "consume", TOPIC, "--format", "\\q"),
            ("--format can't be empty", "consume", TOPIC, "--format", ""),
            ("needs --group", "consume", TOPIC, "--skip-damaged"),
            ("give one", "consume", TOPIC, "--json", "--format", "%s"),
            ("give one", "produce", TOPIC, "--json", "--key-separator", ":"),
            ("needs --json", "produce", TOPIC, "--repartition"),
            ("nothing to change", "alter", TOPIC),
            ("need a TOPIC", "alter", "--set", "retention.ms=1d"),
            ("needs --partitions", "alter", TOPIC, "--set", "retention.ms=1d", "--force"),
            ("from 4MiB", "alter", "--store-max-bytes", "2MiB"),
            ('not "lots"', "alter", "--store-max-bytes", "lots"),
            ("retention.ms", "alter", TOPIC, "--store-max-bytes=8MiB", "--set=retention.ms=soon"),
            ("TOPIC is missing", "delete"),
            ("give one", "trim", TOPIC),
            ("give one", "trim", TOPIC, "--before", "1", "--before-time", "1h"),
            ('not "-1"', "trim", TOPIC, "--before", "-1"),
            ("FILE is missing", "import", TOPIC),
            ("--to takes a whole number from 2", "export", TOPIC, "--from", "2", "--to", "1"),
            ("name for a group", "groups", ""),
            ("DESTINATION is missing", "backup"),
            ('"--dry-run"', "verify", "--dry-run"),
            ('unexpected argument "extra"', "repair", "extra"),
        ):
            with self.subTest(argv):
                self.fails(2, cause, *argv, data=b"line\n")
        self.assertEqual(self.files(), before)

    def test_options_follow_operands_in_any_environment(self) -> None:
        self.create()
        self.produce(b"a\nb\n")
        strict = {**os.environ, "POSIXLY_CORRECT": "1"}
        self.assertEqual(self.consume("--count=1", env=strict), b"a\n")

    def test_two_hyphens_end_the_options(self) -> None:
        self.quietly("create", "--", "-odd")
        self.assertIn(b"-odd", self.quietly("topics"))

    def test_only_create_makes_a_store_or_a_topic(self) -> None:
        readers = (("consume", TOPIC), ("consume", TOPIC, "--group=g"), ("describe", TOPIC))
        changes = (("produce", TOPIC), ("reset", "g", "--to=0"), ("delete-group", "g"))
        others = (
            ("alter", TOPIC, "--partitions=2"),
            ("delete", TOPIC),
            ("trim", TOPIC, "--before=end"),
            ("clean", TOPIC),
            ("import", TOPIC, os.devnull),
            ("export", TOPIC),
        )
        for argv in (*changes, ("topics",), ("groups",), ("stats",), *readers, *others):
            self.fails(1, "does not exist", *argv)
        self.assertEqual(self.files(), {})
        self.quietly("create", "other")
        for argv in (("produce", TOPIC), *readers, *others):
            self.fails(1, f'no topic "{TOPIC}"', *argv)

    def test_help_that_cannot_be_written_fails(self) -> None:
        with open("/dev/full", "wb") as full:
            self.fails(1, "No space left", "topics", "--help", stdout=full)
