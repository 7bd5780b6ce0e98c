"""Turns a TOML table into a typed record, with errors that give the line and the nearest valid name."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, inspect

from torchcase_reports.errors import UserError, nearest

T = TypeVar("T")
Text = Annotated[str, Meta(min_length=1)]
_TOML_WORDS = {"object": "table", "str": "string", "bool": "boolean", "int": "integer", "float": "number"}
_PLAINER = {"Object missing required field": "an entry needs", "Expected": "expected"}


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every record that users write as a TOML table."""


class SettingError(Exception):
    """A problem in a table. `words` lead to its line: each is looked for after the one before."""

    def __init__(self, message: str, *words: str) -> None:
        super().__init__(message)
        self.words = words

    def located(self, file: str, lines: Mapping[int, str]) -> UserError:
        return UserError(f"{file}:{find_line(lines, *self.words)}: {self}")


def find_line(lines: Mapping[int, str], *words: str) -> int:
    """Find the line of the last of `words`, looking for each after the one before."""
    line, column = min(lines, default=1), 0
    for word in words:
        pattern = re.compile(rf"(?<![\w-]){re.escape(word)}(?![\w-])")
        for number, text in lines.items():
            hit = number >= line and pattern.search(text, column if number == line else 0)
            if hit and not text.lstrip().startswith("#"):
                line, column = number, hit.end()
                break
    return line


def convert(table: object, record: type[T], *parents: str, also_valid: tuple[str, ...] = ()) -> T:
    _reject_unknown_keys(table, inspect.type_info(record), parents, also_valid)
    try:
        return msgspec.convert(table, record)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        place = ".".join((*parents, path.strip(".`"))).strip(".")
        cause = re.sub(r"`(\w+)( \| null)?`", lambda word: _TOML_WORDS.get(word[1], word[0]), cause)
        for phrase, plainer in _PLAINER.items():
            cause = cause.replace(phrase, plainer)
        sentence = cause if cause.endswith((".", "?")) else f"{cause}."
        words = re.findall(r"[A-Za-z_]\w*", place)
        raise SettingError(f"{place}: {sentence}" if place else sentence, *words) from None


def _reject_unknown_keys(
    value: Any, kind: inspect.Type, parents: tuple[str, ...], also_valid: tuple[str, ...] = ()
) -> None:
    if isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.name: field.type for field in kind.fields}
        for key, item in value.items():
            if key not in fields:
                where = f" in {'.'.join(parents)}" if parents else ""
                hint = nearest(key, (*fields, *also_valid))
                raise SettingError(f"unknown key {key!r}{where}. {hint}", *parents, key)
            _reject_unknown_keys(item, fields[key], (*parents, key))
    elif isinstance(kind, inspect.VarTupleType) and isinstance(value, list):
        for item in value:
            _reject_unknown_keys(item, kind.item_type, parents)
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            _reject_unknown_keys(item, kind.value_type, (*parents, key))
