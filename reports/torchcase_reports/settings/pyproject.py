"""Reads a project's `pyproject.toml`, and reports mistakes in torchcase's tables with their line."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from torchcase_reports.errors import UserError
from torchcase_reports.files import decode, read_bounded
from torchcase_reports.settings.tables import SettingError, convert

T = TypeVar("T")


@dataclass(frozen=True)
class Pyproject:
    """A project's `pyproject.toml`, which is parsed only when something is asked of it."""

    path: Path
    # The file's bytes, or none if the project has no such file.
    data: bytes

    def document(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self._text())
        except tomllib.TOMLDecodeError as error:
            raise UserError(f"{self.path}: not valid TOML: {error}. Correct that line.") from None

    def table(self) -> dict[str, Any]:
        """Return `[tool.torchcase]`. Every pytest run asks, so a file that never names it is not parsed."""
        if "torchcase" not in self._text():
            return {}
        with self.locating_mistakes():
            tools = convert(self.document().get("tool", {}), dict[str, Any], "tool")
            return convert(tools.get("torchcase", {}), dict[str, Any], "tool", "torchcase")

    def section(self, key: str, record: type[T]) -> T:
        """Return `[tool.torchcase.KEY]` as a typed record."""
        with self.locating_mistakes():
            return convert(self.table().get(key, {}), record, key)

    @contextmanager
    def locating_mistakes(self) -> Iterator[None]:
        """Turn a `Mistake` in torchcase's tables into an error with the file and the line."""
        try:
            yield
        except SettingError as mistake:
            lines = dict(enumerate(self._text().splitlines(), 1))
            start = next((number for number, line in lines.items() if "tool.torchcase" in line), 1)
            ours = {number: line for number, line in lines.items() if number >= start}
            raise mistake.located(str(self.path), ours) from None

    def _text(self) -> str:
        return decode(self.data, str(self.path))


def read_pyproject(root: Path) -> Pyproject:
    path = root / "pyproject.toml"
    return Pyproject(path, read_bounded(path) if path.is_file() else b"")
