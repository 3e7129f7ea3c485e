"""Builds and runs what the guides in man/ show, and compares the output with theirs.

In a guide, a roff comment on the line before each literal display says what the display is:

    .\\" test: file NAME      saved under that name
    .\\" test: session        run: "$ " starts a command, and the lines below it are its output
    .\\" test: none, REASON   not run

In output, "..." stands for any text within a line. A command must exit 0, unless the next one is
`echo $?`. Each command has a shell of its own.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path

from harness import BUILD, PATIENCE_S, StoreTest

ROOT = Path(__file__).resolve().parents[2]
WARNINGS = (
    "-Werror -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes"
    " -Wmissing-prototypes -Wformat=2 -Wvla -Wundef -Wcast-qual -Wwrite-strings"
)
STEP = re.compile(r'^\.\\" test: (\w+),? ?([^\n]*)\n\.Bd -literal[^\n]*\n(.*?)^\.Ed$', re.M | re.S)
# A command goes on to the next line after a backslash or a pipe.
COMMAND = re.compile(r"^\$ ((?:.*[\\|]\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
METRIC = re.compile(r"\b(?:store|topic|partition|group|queue)_[a-z0-9_]+")

# mqctl leaves out the metrics that only the writer knows.
LIST_METRICS = """
#include <libmq.h>
#include <stdio.h>

int main(void)
{
    struct libmq_store *store;
    struct libmq_metric *metrics;
    if (libmq_open("store", NULL, &store, NULL) != 0 || libmq_metrics(store, &metrics, NULL) != 0)
        return 1;
    for (const struct libmq_metric *metric = metrics; metric; metric = metric->next)
        puts(metric->name);
    libmq_free(metrics);
    return libmq_close(store, NULL) != 0;
}
"""


def page(name: str) -> str:
    return (ROOT / "man" / name).read_text(encoding="utf-8")


def as_rendered(roff: str) -> str:
    escapes = {"-": "-", "&": "", "e": "\\", "(aq": "'", "(ha": "^"}
    return re.sub(r"\\(\(..|.)", lambda escape: escapes[escape[1]], roff)


class Guides(StoreTest):
    def setUp(self) -> None:
        """Makes `cc`, `pkg-config libmq` and `mqctl` mean those of this build."""
        super().setUp()
        tools = self.scratch / "tools"
        tools.mkdir()
        compiler = (BUILD / "flags").read_text().strip()
        (tools / "cc").write_text(
            f'#!/bin/sh\nPATH={shlex.quote(os.environ["PATH"])}\nexec {compiler} {WARNINGS} "$@"\n'
        )
        (tools / "cc").chmod(0o755)
        codecs = re.findall(r"^libs(.*)", (BUILD / "codecs").read_text(), re.M)[0]
        uring = "liburing" if (BUILD / "with-uring").read_text().strip() == "1" else ""
        (tools / "libmq.pc").write_text(
            f"Name: libmq\nDescription: the build under test\nVersion: 0\nRequires: {uring}\n"
            f"Cflags: -I{ROOT}/include\nLibs: -L{tools} -lmq -pthread {codecs}\n"
        )
        (tools / "libmq.a").symlink_to(BUILD / "lib/libmq.a")
        self.environment = {
            **os.environ,
            "LC_ALL": "C",
            "PATH": f"{tools}:{BUILD}/bin:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": f"{tools}:{os.environ.get('PKG_CONFIG_PATH', '')}",
        }

    def shell(self, command: str) -> tuple[int, str]:
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self.scratch,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
        return done.returncode, done.stdout

    def run_session(self, session: str) -> None:
        self.assertTrue(session.startswith("$ "), f"a session starts with a command:\n{session}")
        steps = COMMAND.findall(session)
        for (command, shown), (following, its_output) in zip(steps, [*steps[1:], ("", "")]):
            if command == "echo $?":
                continue
            status, output = self.shell(command)
            pattern = ".*".join(map(re.escape, shown.split("...")))
            if not re.fullmatch(pattern, output):
                self.fail(f"$ {command}\nThe page shows:\n{shown}The command printed:\n{output}")
            self.assertEqual(status, int(its_output) if following == "echo $?" else 0, command)

    def follow(self, name: str) -> None:
        """Does what a guide says, from top to bottom, in one directory."""
        text = page(name)
        steps = STEP.findall(text)
        self.assertIn("session", [kind for kind, _, _ in steps], f"{name} has nothing to run")
        self.assertEqual(
            len(steps),
            len(re.findall(r"^\.Bd -literal", text, re.M)),
            f'each display in {name} needs a "test:" comment on the line before it',
        )
        for kind, argument, display in steps:
            if kind == "file":
                (self.scratch / argument).write_text(as_rendered(display))
            elif kind == "session":
                self.run_session(as_rendered(display))
            else:
                self.assertEqual(kind, "none")
        for source in self.scratch.glob("*.c"):
            self.assertTrue(source.with_suffix("").exists(), f"{name} never builds {source.name}")

    def test_the_tutorial_prints_what_it_shows(self) -> None:
        self.follow("libmq-tutorial.7")
        self.assertTrue([*self.scratch.glob("*.c")], "the tutorial has no program")

    def test_the_operations_guide_prints_what_it_shows(self) -> None:
        self.follow("libmq-operations.7")

    def test_the_migration_guide_prints_what_it_shows(self) -> None:
        self.follow("libmq-migration.7")

    def test_each_metric_in_the_operations_guide_exists(self) -> None:
        self.create()
        self.produce(b"one\n")
        self.consume("--group", "readers")
        self.quietly("create-queue", "jobs", "events")
        (self.scratch / "list.c").write_text(LIST_METRICS)
        status, real = self.shell("cc list.c $(pkg-config --cflags --libs libmq) -o list && ./list")
        self.assertEqual(status, 0, real)
        named = set(METRIC.findall(page("libmq-operations.7")))
        self.assertTrue(named, "the guide names no metric")
        self.assertEqual(named - set(real.split()), set())
