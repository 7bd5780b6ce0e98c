"""Puts new `known` entries in torchcase-known.toml, which holds a table for each of a project's own tests."""

import tomllib
from collections.abc import Mapping, Sequence

import msgspec

from torchcase.author.bless.toml_edit import by_table, with_known
from torchcase.case.declaration import Known
from torchcase.case.own_tests import KNOWN_FILE, OwnTests
from torchcase.case.toml_text import toml_value
from torchcase_reports.errors import UserError

_INTRODUCTION = (
    "# The known bugs of this project's own tests. `torchcase bless` writes each table's `known`.\n"
)


def rewritten_tables(tests: OwnTests, entries: Mapping[str, Sequence[Known]]) -> str:
    """Every other line stays as it is, and so do the line ends."""
    newline = "\r\n" if "\r\n" in tests.text else "\n"
    pieces = by_table(tests.text.replace("\r\n", "\n") or _INTRODUCTION)
    written = {name for name, _ in pieces}
    pieces += [(name, f"\n[{toml_value(name)}]\n") for name in sorted(entries) if name not in written]
    text = "".join(
        _edited(tests, name, piece, entries[name]) if name in entries else piece for name, piece in pieces
    )
    try:
        tables = tomllib.loads(text)
        found = {
            name: msgspec.convert(tables.get(name, {}).get("known", []), list[Known]) for name in entries
        }
        if found == {name: list(known) for name, known in entries.items()}:
            return text.replace("\n", newline)
    except tomllib.TOMLDecodeError:
        pass
    raise UserError(
        f"{KNOWN_FILE}: cannot edit a file of this form. Give each test one table, headed by its id."
    )


def _edited(tests: OwnTests, name: str, piece: str, entries: Sequence[Known]) -> str:
    edited = with_known(piece.rstrip("\n"), tests.case(name).header.known, entries, (name,))
    edited += piece[len(piece.rstrip("\n")) :] or "\n"
    is_bare = len(edited.strip().splitlines()) == 1 and edited.rstrip().endswith("]")
    return "" if is_bare else edited
