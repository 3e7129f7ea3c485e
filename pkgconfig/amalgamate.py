"""Prints the library as one C file: amalgamate.py PUBLIC_HEADER LIB_DIRECTORY

The internal headers come first, each once, and then the sources. Four changes keep the files apart:

- A source's static names, types and enumerators get its name in front: `queue_claim__take`.
- A source's macros end where the source does.
- A name that two headers define gets its header's name in front.
- Whatever the public header does not declare becomes static.
"""

import re
import sys
from collections import Counter
from pathlib import Path

from csource import TOKEN, Name, Role, Source

PREAMBLE = """\
/* libmq {version} as one file. `make amalgamation` generates it from lib/, so do not edit it.
 *
 *     cc -pthread -I. app.c libmq.c -luring
 *
 * It needs libmq.h beside it, and xxHash's header. With -DLMQ_WITH_URING=0 it needs no liburing.
 * Each of these adds a codec, whose library you must then link:
 *
 *     {switches}
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#ifndef _TIME_BITS
#define _TIME_BITS 64
#endif

{codecs}
#include "{header}"

/* Some internal functions serve only the tests, or a codec that is left out. */
#pragma GCC diagnostic ignored "-Wunused-function"
/* A local variable may hide a name that belongs to another source. */
#pragma GCC diagnostic ignored "-Wshadow"
/* gcc guesses at these after inlining across sources. The usual build checks each source. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wformat-truncation"
#pragma GCC diagnostic ignored "-Wstringop-truncation"
#endif
"""

CODEC = """\
#if !defined(LMQ_WITHOUT_{0}) && !(defined(LMQ_WITH_{0}) && LMQ_WITH_{0})
#define LMQ_WITHOUT_{0}
#endif
"""

FOR_CXX = re.compile(r"#ifdef __cplusplus.*?#endif", re.DOTALL)

Edit = tuple[int, int, str]  # the text between two positions is replaced


def edited(text: str, edits: list[Edit]) -> str:
    pieces = []
    done = 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [text[done:start], replacement]
        done = end
    return "".join(pieces) + text[done:]


class Library:
    def __init__(self, public: Path, root: Path) -> None:
        self.root = root
        self.public = Source(public, FOR_CXX.sub("", public.read_text()))
        self.public.analyse({})
        self.files: dict[Path, Source] = {}  # each comes after the headers that it includes
        self.headers_of: dict[Path, list[Path]] = {}  # directly or not
        self.kept: dict[Name, Source] = {}  # the private names that can't be changed
        for path in sorted(root.rglob("*.c")):
            self.load(path, path.read_text())
        self.separate_headers()
        self.shared = {
            name
            for source in self.files.values()
            for declaration in source.declarations
            if declaration.defines and "static" not in declaration.words
            for name in declaration.names
        } - {name for declaration in self.public.declarations for name in declaration.names}

    def with_suffix(self, suffix: str) -> list[Source]:
        return [source for path, source in self.files.items() if path.suffix == suffix]

    def prefix(self, source: Source) -> str:
        return re.sub(r"\W", "_", str(source.path.relative_to(self.root).with_suffix(""))) + "__"

    def included(self, source: Source, directive: str) -> Path | None:
        """The library's header that an #include names. None stands for one of the system's."""
        if re.search(rf'[<"]{re.escape(self.public.path.name)}[>"]', directive):
            return self.public.path
        if quoted := re.search(r'include\s*"([^"]*)"', directive):
            beside = source.path.parent / quoted[1]
            return beside if beside.exists() else self.root / quoted[1]
        return None

    def load(self, path: Path, text: str) -> None:
        source = Source(path, text)
        self.headers_of[path] = []
        for directive in source.includes:
            header = self.included(source, directive[0])
            if header and header != self.public.path:
                if header not in self.headers_of:
                    self.load(header, header.read_text())
                self.headers_of[path] += [*self.headers_of[header], header]
        self.headers_of[path] = list(dict.fromkeys(self.headers_of[path]))
        macros = dict(self.public.macros)
        for header in self.headers_of[path]:
            if header in self.files:  # it is not, if it includes this header in turn
                macros.update(self.files[header].macros)
        try:
            source.analyse(macros)
        except ValueError as error:
            sys.exit(f"{path}: {error}")
        self.files[path] = source

    def separate_headers(self) -> None:
        """Renames what two headers define, in each of them and in every file that includes it."""
        defined = {
            header.path: header.own_names() | {(Role.ORDINARY, name) for name in header.macros}
            for header in self.with_suffix(".h")
        }
        count = Counter(name for names in defined.values() for name in names)
        twice = {name for name in count if count[name] > 1}
        renames = {
            path: {text: self.prefix(self.files[path]) + text for _, text in names & twice}
            for path, names in defined.items()
        }
        for path, source in list(self.files.items()):
            visible = [renames.get(header, {}) for header in (*self.headers_of[path], path)]
            if new := {old: new for names in visible for old, new in names.items()}:
                self.load(path, TOKEN.sub(lambda word: new.get(word[0], word[0]), source.text))

    def hide_shared_names(self, source: Source) -> list[Edit]:
        edits = []
        for declaration in source.declarations:
            if "static" in declaration.words or not self.shared.intersection(declaration.names):
                continue
            first = declaration.first
            if first.text == "extern":
                edits.append((first.start, first.start + len("extern"), "static"))
            else:
                edits.append((declaration.start, declaration.start, "static "))
        return edits

    def rename_own_names(self, source: Source) -> tuple[list[Edit], list[str]]:
        """Returns the edits, and the names that a macro must rename instead."""
        headers = [self.public, *(self.files[path] for path in self.headers_of[source.path])]
        names = source.own_names()
        for header in headers:  # a struct that a header mentions is shared
            names -= header.tags
        # One place may stand for a function and a member, as in `#define HOOK(name) .name = name`.
        fixed = source.spelled | {t.text for t, roles in source.roles.items() if len(roles) > 1}
        edits = []
        other_uses = set(source.borrowed_members)
        for token, roles in source.roles.items():
            if not all((role, token.text) in names for role in roles):
                other_uses.add(token.text)
            elif token.text not in fixed:
                edits.append((token.start, token.start, self.prefix(source)))
        for name in names:
            if name[1] in fixed & other_uses and self.kept.setdefault(name, source) is not source:
                sys.exit(
                    f"{source.path} and {self.kept[name].path} both define `{name[1]}`, use it as a "
                    "member too, and pass it to a macro that needs its spelling: rename one"
                )
        return edits, sorted({text for _, text in names} & (fixed - other_uses))

    def render(self, source: Source) -> str:
        edits = self.hide_shared_names(source)
        edits += [
            (directive.start(), directive.end() + 1, "")
            for directive in source.includes
            if self.included(source, directive[0])
        ]
        title = f"\n/* ======== {source.path} ======== */\n\n"
        if source.path.suffix == ".h":
            return title + edited(source.text, edits)
        renames, aliases = self.rename_own_names(source)
        macros = [*source.macros, *aliases]
        return "".join(
            [
                title,
                *(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in macros),
                *(f"#define {name} {self.prefix(source)}{name}\n" for name in aliases),
                edited(source.text, edits + renames),
                *(f'#undef {name}\n#pragma pop_macro("{name}")\n' for name in macros),
            ]
        )


def main(public: str, root: str) -> None:
    library = Library(Path(public), Path(root))
    files = library.with_suffix(".h") + library.with_suffix(".c")
    body = "".join(library.render(source) for source in files)
    codecs = sorted(set(re.findall(r"\bLMQ_WITHOUT_(\w+)", body)))
    preamble = PREAMBLE.format(
        version=library.public.macros["LIBMQ_VERSION"].body[0].text.strip('"'),
        header=library.public.path.name,
        switches=" ".join(f"-DLMQ_WITH_{codec}=1" for codec in codecs),
        codecs="".join(CODEC.format(codec) for codec in codecs),
    )
    sys.stdout.write(preamble + body)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
