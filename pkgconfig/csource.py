"""Reads as much of a C file as amalgamate.py needs: its tokens, macros and file-scope names.

Conditions are not evaluated. Every branch of an #if is read, so each must balance its brackets.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

COMMENT = r"/\*[\s\S]*?\*/|//[^\n]*"
LITERAL = r""""(?:\\[\s\S]|[^"\\])*"|'(?:\\.|[^'\\])*'"""
WORD = rf"{LITERAL}|\.?\d[\w.]*|\w+|->|\#\#|\.\.\.|[^\s\\]"
TOKEN = re.compile(rf"{COMMENT}|({WORD})")
DIRECTIVE = rf"^[ \t]*\#(?:{COMMENT}|{LITERAL}|\\\n|[^\n])*"
TOKEN_OR_DIRECTIVE = re.compile(rf"{COMMENT}|({DIRECTIVE})|({WORD})", re.MULTILINE)

TAG_KEYWORDS = {"struct", "union", "enum"}
OPENERS = {"(", "[", "{"}
CLOSERS = {")", "]", "}"}
# The parentheses after these hold no declarator.
OPERATORS = {"__attribute__", "__typeof__", "_Alignas", "alignas", "_Atomic", "__asm__"}
QUALIFIERS = {"const", "volatile", "restrict"}


class Role(Enum):
    """C's name spaces. A function and a struct's member may have the same name."""

    ORDINARY = 1
    TAG = 2
    MEMBER = 3


Name = tuple[Role, str]


@dataclass(eq=False)
class Token:
    text: str
    start: int = -1  # in its file; a token that a macro pasted together has no place


@dataclass
class Macro:
    parameters: list[str] | None
    body: list[Token]


@dataclass
class Declaration:
    """One declaration or function definition at file scope."""

    first: Token
    start: int  # in the file, at the name of the macro if it starts with one
    words: set[str] = field(default_factory=set)  # outside all brackets
    names: list[str] = field(default_factory=list)
    types: set[Name] = field(default_factory=set)  # the tags and enumerators that it defines
    defines: bool = False  # it has a function's body or an initializer


def after_group(tokens: list[Token], at: int) -> int:
    """The index after the bracket that closes the one at `at`."""
    depth = 0
    for index in range(at, len(tokens)):
        text = tokens[index].text
        depth += (text in OPENERS) - (text in CLOSERS)
        if depth == 0:
            return index + 1
    raise ValueError(f"the bracket at byte {tokens[at].start} is never closed")


def split_at_commas(tokens: list[Token]) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token.text in OPENERS) - (token.text in CLOSERS)
        if token.text == "," and depth == 0:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


class Expander:
    """Expands macros. The tokens keep their identity, so each can be traced to its place."""

    def __init__(self, macros: dict[str, Macro]) -> None:
        self.macros = macros
        self.spelled: set[str] = set()  # what ## or # consumed or produced
        self.uses: dict[int, int] = {}  # by index in the file's expansion: where a macro was used

    def expand(
        self, tokens: list[Token], active: frozenset[str], whole: list[Token] | None = None
    ) -> list[Token]:
        """Appends to `whole`, the file's expansion, if it is given."""
        output = [] if whole is None else whole
        at = 0
        while at < len(tokens):
            token = tokens[at]
            at += 1
            macro = self.macros.get(token.text)
            if macro and output is whole:
                self.uses.setdefault(len(output), token.start)
            if macro is None or token.text in active:
                output.append(token)
            elif macro.parameters is None:
                output += self.expand(macro.body, active | {token.text})
            elif at < len(tokens) and tokens[at].text == "(":
                end = after_group(tokens, at)
                body = self.substitute(macro, split_at_commas(tokens[at + 1 : end - 1]), active)
                output += self.expand(body, active | {token.text})
                at = end
            else:
                output.append(token)
        return output

    def substitute(
        self, macro: Macro, arguments: list[list[Token]], active: frozenset[str]
    ) -> list[Token]:
        parameters = macro.parameters or []
        values = dict(zip(parameters, arguments))
        if "..." in parameters:
            rest = arguments[len(parameters) - 1 :]
            values["__VA_ARGS__"] = [token for part in rest for token in (Token(","), *part)][1:]
        output: list[Token] = []
        texts = ["", *(token.text for token in macro.body), ""]
        for before, token, after in zip(texts, macro.body, texts[2:]):
            value = values.get(token.text, [token])
            if token.text in ("#", "##"):
                continue
            if before == "#":
                self.spelled.update(part.text for part in value)
                output.append(Token('""'))
            elif before == "##" and value and output and output[-1].text != ",":
                left, right = output.pop().text, value[0].text
                self.spelled.update((left, right, left + right))
                output += [Token(left + right), *value[1:]]
            elif token.text in values and after != "##":
                output += self.expand(value, active)
            else:
                output += value
        return output


def roles(tokens: list[Token]) -> Iterator[tuple[Token, Role]]:
    """Each identifier, and the name space in which it is looked up or declared."""
    texts = ["", "", *(token.text for token in tokens), ""]
    inside = [""]  # what each open bracket belongs to
    for earlier, before, token, after in zip(texts, texts[1:], tokens, texts[3:]):
        text = token.text
        if text == "{":
            inside.append("members" if {earlier, before} & {"struct", "union"} else "")
        elif text == "(" and inside[-1] in ("members", "__attribute__"):
            inside.append(before if before in OPERATORS else f"in {inside[-1]}")
        elif text in OPENERS:
            inside.append(before)
        elif text in CLOSERS:
            inside = inside[:-1] or [""]
        elif text.isidentifier():
            if before in TAG_KEYWORDS:
                yield token, Role.TAG
            elif (
                before in (".", "->")
                or (inside[-1] == "offsetof" and before == ",")
                or (inside[-1] == "members" and after in (";", ",", "[", ":", "__attribute__"))
                or (inside[-1] == "in members" and before in ("*", "const") and after in (")", "["))
                or inside[-1] == "in __attribute__"
            ):
                yield token, Role.MEMBER
            else:
                yield token, Role.ORDINARY


def defined_types(tokens: list[Token]) -> set[Name]:
    """The tags and enumerators that these tokens define, nested ones included."""
    found: set[Name] = set()
    texts = ["", "", *(token.text for token in tokens)]
    for at, (earlier, before, token) in enumerate(zip(texts, texts[1:], tokens)):
        if token.text == "{" and earlier in TAG_KEYWORDS:
            found.add((Role.TAG, before))
        if token.text == "{" and "enum" in (earlier, before):
            items = split_at_commas(tokens[at + 1 : after_group(tokens, at) - 1])
            found.update((Role.ORDINARY, item[0].text) for item in items if item)
    return found


def read_declaration(tokens: list[Token], at: int) -> tuple[Declaration, int]:
    """The declaration that starts at `at`, and the index after it."""
    declaration = Declaration(tokens[at], tokens[at].start)
    start = at
    name = ""  # the last identifier that may be the one declared
    seen = ["", ""]
    is_named = False  # what is left of this declarator is parameters, sizes or an initializer
    while at < len(tokens):
        text = tokens[at].text
        end = after_group(tokens, at) if text in OPENERS else at + 1
        is_body = text == "{" and is_named and "=" not in declaration.words
        if text == "(" and seen[-1] in OPERATORS:
            seen.pop()
            at = end
            continue
        if text == "(" and not is_named and tokens[at + 1].text == "*":
            inner = (token.text for token in tokens[at:end])
            name = next(word for word in inner if word.isidentifier() and word not in QUALIFIERS)
        if text in ("(", "[", "=", ",", ";"):
            if name and not is_named:
                declaration.names.append(name)
            name, is_named = "", text != ","
        elif text.isidentifier() and text not in OPERATORS:
            name = "" if text in TAG_KEYWORDS or seen[-1] in TAG_KEYWORDS else text
        declaration.words.add(text)
        seen.append(text)
        if is_body or text == ";":
            declaration.defines = is_body or "=" in declaration.words
            declaration.types = defined_types(tokens[start:at])
            return declaration, end
        at = end
    raise ValueError(f"the declaration at byte {declaration.first.start} has no end")


class Source:
    """A file. Its includes are known at once, and the rest after analyse()."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.text = text
        self.includes: list[re.Match[str]] = []
        self.runs: list[list[Token]] = [[]]  # the code before and after each #define or #undef
        self.directives: list[tuple[str, Macro | None]] = []
        self.macros: dict[str, Macro] = {}  # as they stand at the end
        self.roles: dict[Token, set[Role]] = {}
        self.spelled: set[str] = set()  # the names that a macro needs as they are
        self.borrowed_members: set[str] = set()  # those that the headers' macros name
        self.tags: set[Name] = set()  # all that it mentions
        self.declarations: list[Declaration] = []
        for match in TOKEN_OR_DIRECTIVE.finditer(text):
            if match[2]:
                self.runs[-1].append(Token(match[2], match.start()))
            elif match[1]:
                self.read_directive(match)

    def read_directive(self, match: re.Match[str]) -> None:
        words = TOKEN.finditer(self.text, match.start(), match.end())
        tokens = [Token(word[1], word.start()) for word in words if word[1]]
        kind = tokens[1].text if len(tokens) > 2 else ""
        if kind == "include":
            self.includes.append(match)
        elif kind in ("define", "undef"):
            name, macro = tokens[2], Macro(None, tokens[3:])
            if self.text.startswith("(", name.start + len(name.text)):
                end = after_group(tokens, 3)
                macro = Macro([t.text for t in tokens[4 : end - 1] if t.text != ","], tokens[end:])
            self.directives.append((name.text, macro if kind == "define" else None))
            self.runs.append([])

    def analyse(self, inherited: dict[str, Macro]) -> None:
        """Finds the declarations and each identifier's roles, given the headers' macros."""
        expander = Expander(dict(inherited))
        expanded = expander.expand(self.runs[0], frozenset(), [])
        written = dict(roles([token for run in self.runs for token in run]))
        for (name, macro), run in zip(self.directives, self.runs[1:]):
            if macro:
                expander.macros[name] = self.macros[name] = macro
                parameters = macro.parameters or []
                written.update(pair for pair in roles(macro.body) if pair[0].text not in parameters)
            else:
                expander.macros.pop(name, None)
            expander.expand(run, frozenset(), expanded)

        self.spelled = expander.spelled
        for token, role in roles(expanded):
            if token in written:
                self.roles.setdefault(token, set()).add(role)
            elif role == Role.MEMBER:
                self.borrowed_members.add(token.text)
            else:
                self.spelled.add(token.text)
        # What no expansion reached may count under another #if.
        for token, role in written.items():
            self.roles.setdefault(token, {role})
        self.tags = {(role, token.text) for token, role in written.items() if role == Role.TAG}

        at = 0
        while at < len(expanded):
            start = expander.uses.get(at, expanded[at].start)
            declaration, at = read_declaration(expanded, at)
            declaration.start = start
            if not declaration.words & {"_Static_assert", "static_assert"}:
                self.declarations.append(declaration)

    def own_names(self) -> set[Name]:
        """The names at file scope that the linker does not see."""
        names: set[Name] = set()
        for declaration in self.declarations:
            names |= declaration.types
            if declaration.words & {"static", "typedef"}:
                names.update((Role.ORDINARY, name) for name in declaration.names)
        return names
