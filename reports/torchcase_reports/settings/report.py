"""The settings that shape a report: `[tool.torchcase.unstable]` and `[tool.torchcase.report]`."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from torchcase_reports.errors import UserError, nearest

T = TypeVar("T", bound=Struct)


class Unstable(Struct, frozen=True):
    """Names in which `*` stands for any text."""

    jobs: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()


class CommentSettings(Struct, frozen=True):
    # The comment's template, as a POSIX path from the project's root.
    template: str = ""
    # Title to address.
    links: dict[str, str] = {}


class ReportSettings(Struct, frozen=True):
    unstable: Unstable = Unstable()
    report: CommentSettings = CommentSettings()


def read_settings(root: Path) -> ReportSettings:
    file = root / "pyproject.toml"
    try:
        data = file.read_bytes() if file.is_file() else b""
    except OSError as error:
        raise UserError(f"{file}: cannot read it: {error.strerror}.") from None
    return parse_settings(data.decode(errors="replace"), str(file))


def parse_settings(text: str, name: str = "pyproject.toml") -> ReportSettings:
    """`text` is a whole pyproject.toml."""
    if "torchcase" not in text:
        return ReportSettings()
    try:
        table: Any = tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{name}: not valid TOML: {error}. Correct that line.") from None
    for key in ("tool", "torchcase"):
        table = table.get(key, {})
        if not isinstance(table, dict):
            raise UserError(f"{name}: {key!r} must be a table, as in [tool.torchcase].")
    report = _section(table, "report", CommentSettings, name)
    for title, url in report.links.items():
        if not url.startswith(("https://", "http://")):
            raise UserError(f"{name}: [tool.torchcase.report] link {title!r} must start with https://.")
    return ReportSettings(_section(table, "unstable", Unstable, name), report)


def _section(table: dict[str, Any], key: str, record: type[T], name: str) -> T:
    where = f"{name}: [tool.torchcase.{key}]"
    section = table.get(key, {})
    valid = record.__struct_fields__
    if not isinstance(section, dict):
        raise UserError(f"{where} must be a table, with any of the keys {' and '.join(valid)}.")
    for unknown in sorted(section.keys() - valid):
        raise UserError(f"{where} has no key {unknown!r}. {nearest(unknown, valid)}")
    try:
        return msgspec.convert(section, record)
    except msgspec.ValidationError as error:
        raise UserError(f"{where}: {str(error).replace('$.', '')}. Correct that value.") from None
