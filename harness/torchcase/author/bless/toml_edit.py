"""Replaces `known` in a header's TOML, and leaves every other character and every comment.

tomlkit would drop the comment beside an entry that it removes, so the entries are found by their text.
"""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from torchcase.case.declaration import Known
from torchcase.case.toml_text import toml_value

_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}' r"|'''.*?'{3,5}" r'|"(?:\\.|[^"\\])*"' r"|'[^']*'|#[^\n]*|.", re.DOTALL
)
_NESTING = {"[": 1, "{": 1, "]": -1, "}": -1}
_HEADER = ("tool", "torchcase")
_KEY_ORDER = (
    "mode",
    "device",
    "torch",
    "package",
    "params",
    "check",
    "match",
    "says",
    "raised_in",
    "also_in",
    "max_elements",
    "max_nonfinite",
    "max_error",
    "max_gradient_error",
)


@dataclass(frozen=True)
class _Statement:
    """A table's heading or a key with its value, up to the comment or line end that follows."""

    start: int
    end: int
    path: tuple[str, ...]
    is_heading: bool


def with_known(
    text: str, old: Sequence[Known], new: Sequence[Known], owner: tuple[str, ...] = _HEADER
) -> str:
    """`owner` is the table that holds it."""
    statements = list(_statements(text))
    own = [statement for statement in statements if statement.path[: len(owner) + 1] == (*owner, "known")]
    if not own:
        return _add_key(text, statements, new, owner)
    successors, extra = _successors(old, new)
    if own[0].is_heading:
        return _edit_tables(text, own, old, successors, extra)
    return _edit_array(text, own[0], old, successors, extra)


def by_table(text: str) -> list[tuple[str, str]]:
    """In pieces, each with the name of its outermost table. A piece starts at the blank line above it."""
    starts = [("", 0)]
    for statement in _statements(text):
        if statement.is_heading and statement.path[0] != starts[-1][0]:
            above = text.rfind("\n", 0, statement.start) + 1
            starts.append((statement.path[0], above - (text[above - 2 : above] == "\n\n")))
    ends = [*(start for _, start in starts[1:]), len(text)]
    return [(name, text[start:end]) for (name, start), end in zip(starts, ends, strict=True)]


def _successors(old: Sequence[Known], new: Sequence[Known]) -> tuple[list[list[Known]], list[Known]]:
    """What takes the place of each old entry, and what comes after them all."""
    successors: list[list[Known]] = [[] for _ in old]
    extra: list[Known] = []
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        for index, entry in zip_longest(range(old_start, old_end), new[new_start:new_end]):
            if entry is not None:
                slot = max(old_end - 1, 0) if index is None else index
                (successors[slot] if old else extra).append(entry)
    return successors, extra


def _statements(text: str) -> Iterator[_Statement]:
    table: tuple[str, ...] = ()
    depth, start, end, key_end = 0, -1, 0, -1
    for token in _TOKEN.finditer(text + "\n"):
        if token[0] == "\n" and not depth and start >= 0:
            if key_end < 0:
                table = _key_path(text[start:end].strip("[]"))
            path = table if key_end < 0 else (*table, *_key_path(text[start:key_end]))
            yield _Statement(start, end, path, key_end < 0)
            start = key_end = -1
        elif not (token[0].isspace() or token[0].startswith("#")):
            start, end = token.start() if start < 0 else start, token.end()
            depth += _NESTING.get(token[0], 0)
            key_end = token.start() if token[0] == "=" and key_end < 0 else key_end


def _key_path(key: str) -> tuple[str, ...]:
    path = []
    value = tomllib.loads(f"{key} = 0")
    while isinstance(value, dict):
        ((name, value),) = value.items()
        path.append(name)
    return tuple(path)


def _fields(entry: Known) -> dict[str, object]:
    return {key: getattr(entry, key) for key in _KEY_ORDER if getattr(entry, key) is not None}


def _array(rows: Sequence[str]) -> str:
    if len(rows) == 1 and rows[0].endswith("},"):
        return f"[{rows[0].removesuffix(',')}]"
    return "[\n" + "".join(f"  {row}\n" for row in rows) + "]"


def _add_key(
    text: str, statements: Sequence[_Statement], entries: Sequence[Known], owner: tuple[str, ...]
) -> str:
    value = _array([f"{toml_value(_fields(entry))}," for entry in entries])
    anchor, key = None, ""
    table: tuple[str, ...] = ()
    for statement in statements:
        table = statement.path if statement.is_heading else table
        if statement.path[: len(owner)] == owner and len(table) <= len(owner):
            anchor, key = statement, ".".join((*owner, "known")[len(table) :])
    if anchor is None:
        return f"{text}\n[tool.torchcase]\nknown = {value}".removeprefix("" if text else "\n")
    line_end = (text + "\n").index("\n", anchor.end)
    return f"{text[:line_end]}\n{key} = {value}{text[line_end:]}"


def _edit_array(
    text: str, statement: _Statement, old: Sequence[Known], successors: list[list[Known]], extra: list[Known]
) -> str:
    source = text[statement.start : statement.end]
    rows: list[str] = []
    pairs = zip(old, successors, strict=True)
    opening, row_is_open = -1, False
    for token in _TOKEN.finditer(source):
        if token[0] == "{":
            opening = token.start()
        elif token[0] == "}":
            before, after = next(pairs)
            as_written = source[opening : token.end()]
            rows += [f"{as_written if entry == before else toml_value(_fields(entry))}," for entry in after]
            row_is_open = bool(after)
        elif token[0].startswith("#"):
            rows.append(f"{rows.pop()}  {token[0]}" if row_is_open else token[0])
        elif token[0] == "\n":
            row_is_open = False
    rows += [f"{toml_value(_fields(entry))}," for entry in extra]
    if not rows:
        return _splice(text, statement, "")
    return _splice(text, statement, source[: source.index("[")] + _array(rows))


def _edit_tables(
    text: str,
    own: Sequence[_Statement],
    old: Sequence[Known],
    successors: list[list[Known]],
    extra: list[Known],
) -> str:
    """For entries written as `[[tool.torchcase.known]]`."""
    index, heading = len(old) - 1, text[own[0].start : own[0].end]
    for statement in reversed(own):
        if successors[index] != [old[index]]:
            tables = (_table(heading, entry) for entry in (successors[index] if statement.is_heading else ()))
            text = _splice(text, statement, "\n".join(tables))
        index -= statement.is_heading
    return "\n".join((text, *(_table(heading, entry) for entry in extra)))


def _table(heading: str, entry: Known) -> str:
    lines = (f"{key} = {toml_value(value)}" for key, value in _fields(entry).items())
    return "\n".join((heading, *lines))


def _splice(text: str, statement: _Statement, replacement: str) -> str:
    before, after = text[: statement.start], text[statement.end :]
    if replacement:
        return before + replacement + after
    after = after.lstrip(" \t")
    if after.startswith("#"):
        return before + after
    before = before.rstrip(" \t")
    return before + after[1:] if after else before.removesuffix("\n")
