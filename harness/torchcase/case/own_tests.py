"""Presents each of a project's pytest tests as a case, whose header is its table in torchcase-known.toml."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from msgspec.structs import replace

from torchcase.case import header_rules
from torchcase.case.declaration import SCRIPT_MODES, Case, Header
from torchcase.case.header import case_name, merged_settings
from torchcase.case.project import Project, absolute, file_of
from torchcase.worker.protocol.jobs import TestSuite
from torchcase_reports.errors import UserError
from torchcase_reports.files import read_text
from torchcase_reports.formats.results import is_test_id
from torchcase_reports.settings.tables import SettingError, convert

KNOWN_FILE = "torchcase-known.toml"
# One server collects all the tests, before any of these keys could apply to one of them.
_FOR_ALL_TESTS = ("script", "env", "params", "ranks", "preload")


def suite_of(
    project: Project,
    tests: Sequence[str],
    folder: Path,
    targets: Sequence[str],
    arguments: Sequence[str] = (),
) -> TestSuite:
    """Returns the suite of these paths and node ids, which were typed in `folder`. Raises UserError."""
    paths = []
    for text in tests:
        path, separator, test = text.partition("::")
        file = absolute(folder / path)
        if not file.exists():
            raise UserError(f"{path}: no such file or folder. Check --tests, or `tests` in pyproject.toml.")
        paths.append(case_name(file, project.root) + separator + test)
    return TestSuite(tuple(paths), tuple(targets or project.settings.targets), tuple(arguments), uuid4().hex)


class OwnTests:
    """Makes the cases for the tests of one project. Without a suite, they can be blessed but not run."""

    def __init__(self, project: Project, suite: TestSuite | None = None) -> None:
        self.file = project.root / KNOWN_FILE
        self.suite = suite
        self._project = project
        # Without targets, a test says itself how it is compiled.
        modes = {} if suite is None or suite.targets else {"modes": SCRIPT_MODES}
        self._defaults = {"devices": ("cpu",), **project.defaults, **modes, "script": True}

    @cached_property
    def _text(self) -> str:
        return read_text(self.file) if self.file.exists() else ""

    @cached_property
    def _headers(self) -> dict[str, Header]:
        """Returns the headers by node id, and under "" the default one. Raises UserError."""
        try:
            tables = tomllib.loads(self._text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise UserError(f"{KNOWN_FILE}: this is not valid TOML: {error}. Correct that line.") from None
        return {name: self._header(name, table) for name, table in {"": {}, **tables}.items()}

    @property
    def default_header(self) -> Header:
        return self._headers[""]

    @property
    def devices(self) -> list[str]:
        """The devices that any test's header names."""
        return list(dict.fromkeys(device for header in self._headers.values() for device in header.devices))

    def case(self, node_id: str, markers: Sequence[str] = ()) -> Case:
        header = self._headers.get(node_id, self.default_header)
        tags = tuple(dict.fromkeys((*header.tags, *filter(header_rules.is_tag, markers))))
        path = self._project.root / file_of(node_id)
        return Case(path, node_id, "", replace(header, tags=tags), (), False, {}, True, self.suite)

    def _header(self, name: str, table: Mapping[str, Any]) -> Header:
        try:
            if name and not (is_test_id(name) and isinstance(table, dict)):
                example = '["tests/test_a.py::test_b"]'
                raise SettingError(
                    f"{name!r} is not a test's table. Head each with its node id, as in {example}.", name
                )
            for key in table.keys() & _FOR_ALL_TESTS:
                raise SettingError(f"{key!r} cannot be set for one test. Remove it.", key)
            header = convert(merged_settings(self._defaults, table), Header)
            header_rules.validate(header, self._project.checks)
        except SettingError as mistake:
            lines = dict(enumerate(re.split(r"\r?\n", self._text), 1))
            start = next((number for number, line in lines.items() if name in line), 1)
            raise mistake.located(KNOWN_FILE, {n: line for n, line in lines.items() if n >= start}) from None
        return header
