"""Edits the `known` key and the budgets of a TOML table, and leaves every other line and comment as it is.

tomlkit reads the text one statement at a time. Given a whole document, it would move `[[tables]]` of one name
together, put a new key below the comments of the next table, and drop the comment beside what it removes.
"""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import msgspec
import tomlkit
from tomlkit.items import AoT, Array, Table

from torchcase.case.declaration import Known
from torchcase.case.toml_text import toml_key, toml_value

# A dotted key, such as ("tool", "torchcase").
Key = tuple[str, ...]


class UnsupportedLayout(Exception):
    """The edited text would not mean what it should, as when `known` stands in an inline table."""


@dataclass
class _Statement:
    """A table's heading, a key with its value, a comment or a blank line."""

    # Whole lines.
    text: str
    # The table that it opens or stands in.
    table: Key
    # The full name of what it defines, which is empty for a comment or a blank line.
    key: Key
    item: Any

    @property
    def is_heading(self) -> bool:
        return isinstance(self.item, Table)

    def replace_with(self, text: str) -> None:
        """Replaces the TOML, and keeps the comments."""
        trivia = self.item.trivia
        last = f"{text}{trivia.comment_ws}{trivia.comment}".strip()
        self.text = "".join(
            f"{trivia.indent}{line}\n" for line in (*_comments_inside(self.item), last) if line
        )


def with_known(
    lines: Sequence[str], entries: Mapping[Key, Sequence[Known]], drop_empty_tables: bool = False
) -> list[str]:
    """Returns the lines of a document in which each of these tables has these entries."""
    statements = list(_statements(lines))
    old, rest = _read("\n".join(lines), list(entries))
    for table, new in entries.items():
        written = [one for one in statements if one.key[: len(table) + 1] == (*table, "known")]
        if not written:
            _add_key(statements, table, "known", _array([f"{toml_value(_fields(one))}," for one in new]))
        elif written[0].is_heading:
            _edit_tables(written, old[table], new)
        else:
            _edit_array(written[0], old[table], new)
        if drop_empty_tables and not new:
            _drop_if_empty(statements, table)
    edited = "".join(statement.text for statement in statements)
    # It is read back before it is trusted: a wrong edit would lose what someone wrote.
    if _read(edited, list(entries)) != ({table: list(new) for table, new in entries.items()}, rest):
        raise UnsupportedLayout
    return edited.split("\n")[:-1]


def with_numbers(lines: Sequence[str], numbers: Mapping[Key, Mapping[str, int]]) -> list[str]:
    """Returns the lines of a document in which each of these tables also has these keys."""
    statements = list(_statements(lines))
    expected = tomllib.loads("\n".join(lines))
    for table, added in numbers.items():
        _table_in(expected, table).update(added)
        for name, number in added.items():
            _add_key(statements, table, name, str(number))
    edited = "".join(statement.text for statement in statements)
    if _read(edited, ())[1] != _comparable(expected):
        raise UnsupportedLayout
    return edited.split("\n")[:-1]


def _read(text: str, tables: Sequence[Key]) -> tuple[dict[Key, list[Known]], str]:
    """Returns the entries of these tables, and all the other data in a form that can be compared."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise UnsupportedLayout from None
    entries = {key: msgspec.convert(_table_in(document, key).pop("known", []), list[Known]) for key in tables}
    return entries, _comparable(document)


def _table_in(document: dict[str, Any], key: Key) -> dict[str, Any]:
    for name in key:
        document = document.setdefault(name, {})
    return document


def _comparable(document: dict[str, Any]) -> str:
    return json.dumps(document, sort_keys=True, default=repr)


def _statements(lines: Sequence[str]) -> Iterator[_Statement]:
    table: Key = ()
    pending = ""
    for line in lines:
        pending += f"{line}\n"
        try:
            tomllib.loads(pending)
        except tomllib.TOMLDecodeError:
            continue  # The value goes on in the next line.
        item: Any = tomlkit.parse(pending)
        key: Key = ()
        while isinstance(item, tomlkit.TOMLDocument | Table) and item:
            (name,) = item
            key, item = (*key, name), item.item(name)
        item = item[0] if isinstance(item, AoT) else item
        if isinstance(item, Table):
            table = key
        elif key:
            key = (*table, *key)
        yield _Statement(pending, table, key, item)
        pending = ""


def _add_key(statements: list[_Statement], table: Key, name: str, value: str) -> None:
    """Adds a key after the table's last one, or in a new table at the end."""
    for statement in reversed(statements):
        if statement.key[: len(table)] == table and len(statement.table) <= len(table):
            key = _dotted((*table, name)[len(statement.table) :])
            statement.text += f"{key} = {value}\n"
            return
    # In torchcase-known.toml, a blank line parts the tests.
    gap = "\n" if len(table) == 1 else ""
    statements.append(_Statement(f"{gap}[{_dotted(table)}]\n{name} = {value}\n", table, table, None))


def _edit_array(statement: _Statement, old: Sequence[Known], new: Sequence[Known]) -> None:
    """Edits entries that are written as `known = [...]`."""
    array = statement.item
    before, _, after = statement.text.partition(array.as_string())
    rows_by_index = []
    for entry, item, entries in zip(old, array, _replacements(old, new), strict=True):
        texts = [item.as_string() if one == entry else toml_value(_fields(one)) for one in entries]
        comments = [] if entry in entries else _comments_inside(item)
        rows_by_index.append([*comments, *(f"{text}," for text in texts)])
    rows = []
    for line in _outline(array).split("\n"):
        indices, mark, comment = line.partition("#")
        here = [row for index in re.findall(r"\d+", indices) for row in rows_by_index[int(index)]]
        if mark:
            here.append(f"{here.pop()}  #{comment}" if here else f"#{comment}")
        rows += here
    if not old:
        rows += [f"{toml_value(_fields(entry))}," for entry in new]
    if rows:
        statement.text = before + _array(rows) + after
    else:
        statement.replace_with("")


def _edit_tables(statements: Sequence[_Statement], old: Sequence[Known], new: Sequence[Known]) -> None:
    """Edits entries that are written as `[[tool.torchcase.known]]`."""
    key = statements[0].key
    pairs = zip(old, _replacements(old, new), strict=True)
    for statement in statements:
        lines = []
        if statement.key == key:
            entry, entries = next(pairs)
            for one in entries:
                lines.append(f"[[{_dotted(key)}]]")
                lines += [f"{name} = {toml_value(value)}" for name, value in _fields(one).items()]
        if entries != [entry]:
            statement.replace_with("\n".join(lines))


def _drop_if_empty(statements: list[_Statement], table: Key) -> None:
    """Removes a heading that has no key and no comment left, with the blank line above it."""
    left = [n for n, one in enumerate(statements) if one.table[: len(table)] == table and one.text.strip()]
    if len(left) != 1:
        return
    index, heading = left[0], statements[left[0]]
    if heading.key == table and not heading.item.trivia.comment:
        has_gap = index > 0 and statements[index - 1].text == "\n"
        del statements[index - has_gap : index + 1]


def _replacements(old: Sequence[Known], new: Sequence[Known]) -> list[list[Known]]:
    """Returns the new entries that take the place of each old one."""
    replacements: list[list[Known]] = [[] for _ in old]
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        for index, entry in enumerate(new[new_start:new_end] if old else (), old_start):
            replacements[max(0, min(index, old_end - 1))].append(entry)
    return replacements


def _outline(array: Array) -> str:
    """Overwrites each item with its index, and returns the text, in which every `#` starts a comment."""
    for index in range(len(array)):
        array[index] = index
    return array.as_string()


def _comments_inside(value: object) -> list[str]:
    """Returns the comments within a value that is about to be discarded."""
    if isinstance(value, Array):
        nested = [comment for item in value for comment in _comments_inside(item)]
        return nested + re.findall("#.*", _outline(value))
    items = value.values() if isinstance(value, Mapping) else ()
    return [comment for item in items for comment in _comments_inside(item)]


def _fields(entry: Known) -> dict[str, object]:
    return {name: value for name, value in msgspec.structs.asdict(entry).items() if value is not None}


def _array(rows: Sequence[str]) -> str:
    if len(rows) == 1 and _is_one_value(rows[0]):
        return f"[{rows[0].removesuffix(',')}]"
    return "[\n" + "".join(f"  {row}\n" for row in rows) + "]"


def _is_one_value(row: str) -> bool:
    """Says whether the row can share a line with a closing bracket, which a comment would swallow."""
    try:
        return row.endswith(",") and bool(tomllib.loads(f"row = [{row}]"))
    except tomllib.TOMLDecodeError:
        return False


def _dotted(key: Key) -> str:
    return ".".join(map(toml_key, key))
