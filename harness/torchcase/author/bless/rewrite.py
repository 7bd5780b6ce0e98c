"""Puts new `known` entries in a case file, keeping its encoding, its line ends and every other line."""

import ast
import io
import re
import tokenize
import tomllib
import warnings
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import msgspec

from torchcase.author.bless.toml_edit import with_known
from torchcase.case import header_rules
from torchcase.case.declaration import Case, Known
from torchcase.checks import check_names
from torchcase_reports.errors import UserError
from torchcase_reports.settings.tables import Mistake


def rewritten(case: Case, data: bytes, entries: Sequence[Known]) -> bytes:
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    lines = io.StringIO(data.decode(encoding), newline="").readlines()
    newline = next((found[0] for line in lines if (found := re.search(r"\r?\n|\r", line))), "\n")
    old = list(case.header_lines.values())
    new = _edited(case, "\n".join(old), entries).split("\n")
    first = min(case.header_lines, default=0) - 1 if old else _open_header(lines, newline)
    for tag, start, end, new_start, new_end in reversed(SequenceMatcher(None, old, new).get_opcodes()):
        if tag != "equal":
            comments = [f"# {line}".rstrip() + newline for line in new[new_start:new_end]]
            lines[first + start : first + end] = comments
    return "".join(lines).encode(encoding)


def _edited(case: Case, text: str, entries: Sequence[Known]) -> str:
    """Read back before it is trusted: a wrong edit here would lose what someone wrote."""
    try:
        header_rules.validate(msgspec.structs.replace(case.header, known=tuple(entries)), check_names())
        edited = with_known(text, case.header.known, entries)
        (rest_before, _), (rest_after, known) = _split(text), _split(edited)
        if repr(rest_before) == repr(rest_after) and msgspec.convert(known, list[Known]) == list(entries):
            return edited
    except Mistake as mistake:
        raise UserError(f"{case.name}: the results do not fit in a header: {mistake}") from None
    except tomllib.TOMLDecodeError:
        pass
    raise UserError(
        f"{case.name}: cannot edit `known` in a header of this form. Put its keys under [tool.torchcase]."
    )


def _split(text: str) -> tuple[dict[str, Any], list[Any]]:
    script = tomllib.loads(text)
    return script, script.setdefault("tool", {}).setdefault("torchcase", {}).pop("known", [])


def _open_header(lines: list[str], newline: str) -> int:
    """The index at which the lines of an empty header go. Adds the fences if the file has none."""
    stripped = [line.rstrip() for line in lines]
    for index in range(len(lines) - 1):
        if stripped[index : index + 2] == ["# /// script", "# ///"]:
            return index + 1
    index = _docstring_end("".join(lines))
    # The shebang and the coding line only count at the top.
    while index < min(2, len(lines)) and re.match(r"#!|#.*coding[:=]", lines[index]):
        index += 1
    fences = ["# /// script", "# ///"]
    if index:
        lines[index - 1] = lines[index - 1].rstrip("\r\n") + newline
        fences.insert(0, "")
        if stripped[index : index + 1] == [""]:
            del lines[index]
    lines[index:index] = [fence + newline for fence in fences]
    return index + len(fences) - 1


def _docstring_end(source: str) -> int:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return 0
    return 0 if ast.get_docstring(module) is None else module.body[0].end_lineno or 0
