"""Puts new `known` entries and budgets in a case file or in torchcase-known.toml.

The file keeps its encoding, its line ends and every line that does not hold an entry.
"""

import ast
import codecs
import io
import re
import tokenize
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from msgspec.structs import replace

from torchcase.author.bless.budgets import Budgets
from torchcase.author.bless.known_key import Key, UnsupportedLayout, with_known, with_numbers
from torchcase.case import header_rules
from torchcase.case.declaration import Case, Known
from torchcase.case.own_tests import KNOWN_FILE
from torchcase.checks import check_names
from torchcase.syntax.parsing import parse_or_empty
from torchcase_reports.errors import UserError
from torchcase_reports.settings.tables import SettingError

_HEADER = ("tool", "torchcase")
_KNOWN_FILE_INTRODUCTION = (
    "# The known bugs of this project's own tests. `torchcase bless` writes each table's `known`."
)


def rewritten_case(case: Case, data: bytes, entries: Sequence[Known], budgets: Budgets) -> bytes:
    """Returns the case file's content with these entries and budgets in its header."""
    old = list(case.header_lines.values())
    try:
        header_rules.validate(replace(case.header, known=tuple(entries)), check_names())
        new = with_numbers(old, {_HEADER: budgets}) if budgets else old
        new = with_known(new, {_HEADER: entries}) if entries != case.header.known else new
    except SettingError as mistake:
        raise UserError(f"{case.name}: the results do not fit in a header: {mistake}") from None
    except UnsupportedLayout:
        raise UserError(
            f"{case.name}: cannot edit `known` in a header of this form. Put its keys under [tool.torchcase]."
        ) from None
    file = _TextFile(data, tokenize.detect_encoding(io.BytesIO(data).readline)[0])
    first = min(case.header_lines) - 1 if old else _open_header(file.lines, file.newline)
    return file.edited(first, old, new, prefix="# ")


def rewritten_known_file(
    data: bytes, entries: Mapping[str, Sequence[Known]], budgets: Mapping[str, Budgets]
) -> bytes:
    """Returns torchcase-known.toml's content with these entries and budgets for these node ids."""
    file = _TextFile(data, "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8")
    old = [line.rstrip("\r\n") for line in file.lines]
    tables: dict[Key, Sequence[Known]] = {(name,): entries[name] for name in sorted(entries)}
    try:
        new = with_numbers(
            old or [_KNOWN_FILE_INTRODUCTION], {(name,): budgets[name] for name in sorted(budgets)}
        )
        new = with_known(new, tables, drop_empty_tables=True)
    except UnsupportedLayout:
        raise UserError(
            f"{KNOWN_FILE}: cannot edit a file of this form. Give each test one table, headed by its id."
        ) from None
    return file.edited(0, old, new)


class _TextFile:
    """A file's lines, each with its own line end."""

    def __init__(self, data: bytes, encoding: str) -> None:
        text = data.decode(encoding)
        first_line_end = re.search(r"\r?\n|\r", text)
        self.lines = io.StringIO(text, newline="").readlines()
        self.newline = first_line_end[0] if first_line_end else "\n"
        self._encoding = encoding

    def edited(self, first: int, old: Sequence[str], new: Sequence[str], prefix: str = "") -> bytes:
        """Turns `old`, which starts at line index `first`, into `new`, writing only the lines that differ."""
        lines = self.lines[:first]
        for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            if tag == "equal":
                lines += self.lines[first + start : first + end]
                continue
            # The file's last line may have no line end.
            if lines and not lines[-1].endswith(("\r", "\n")):
                lines[-1] += self.newline
            for line in new[new_start:new_end]:
                lines.append((prefix + line if line else prefix.rstrip()) + self.newline)
        return "".join((*lines, *self.lines[first + len(old) :])).encode(self._encoding)


def _open_header(lines: list[str], newline: str) -> int:
    """Returns the index at which the lines of an empty header go. Adds the fences if the file has none."""
    stripped = [line.rstrip() for line in lines]
    fences = ["# /// script", "# ///"]
    for index in range(len(lines) - 1):
        if stripped[index : index + 2] == fences:
            return index + 1
    module = parse_or_empty("".join(lines))
    index = 0 if ast.get_docstring(module) is None else module.body[0].end_lineno or 0
    # The shebang and the coding line only count at the top.
    while index < min(2, len(lines)) and re.match(r"#!|#.*coding[:=]", lines[index]):
        index += 1
    if index:
        lines[index - 1] = lines[index - 1].rstrip("\r\n") + newline
        fences.insert(0, "")
        if stripped[index : index + 1] == [""]:
            del lines[index]
    lines[index:index] = [fence + newline for fence in fences]
    return index + len(fences) - 1
