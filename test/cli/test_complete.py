from pathlib import Path

from harness import MQCTL, TOPIC, StoreTest

BASH = Path("pkgconfig/completion/mqctl.bash").resolve()


class Complete(StoreTest):
    def suggested(self, *words: str | Path) -> list[str]:
        done = self.run_program(MQCTL, "complete", "--", *words)
        self.assertEqual(done.stderr, b"")
        return done.stdout.decode().splitlines()

    def test_commands_and_options_are_those_of_the_help(self) -> None:
        overview = self.run_program(MQCTL, "--help").stdout.decode()
        listed = overview.split("Commands:\n")[1].split("\n\n")[0]
        self.assertEqual(self.suggested(""), [line.split()[0] for line in listed.splitlines()])
        self.assertEqual(self.suggested("del"), ["delete", "delete-group", "delete-queue"])
        self.assertEqual(self.suggested("stats", "--"), ["--prometheus", "--json", "--watch", "--interval", "--help"])
        self.assertEqual(self.suggested("eat", "--"), [])

    def test_names_come_from_the_store(self) -> None:
        self.create()
        self.quietly("create-queue", "two words", TOPIC)
        self.quietly("create-queue", "two\nlines", TOPIC)
        self.quietly("reset", "billing", TOPIC, "--to", "earliest")
        self.assertEqual(self.suggested("consume", "--count", "5", self.store, "e"), [TOPIC])
        self.assertEqual(self.suggested("consume", self.store, TOPIC, "--group", ""), ["billing"])
        self.assertEqual(self.suggested("job", self.store, ""), ["two words"])
        self.assertEqual(self.suggested("consume", self.scratch / "missing", ""), [])

        script = f'. {BASH}; COMP_WORDS=(mqctl queues "$1" tw); COMP_CWORD=3; _mqctl "$0"; echo "$COMPREPLY"'
        self.assertEqual(self.run_program("bash", "-c", script, MQCTL, self.store).stdout, b"two\\ words\n")
