"""One of a project's own pytest tests as a case. Its header is its table in torchcase-known.toml."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from torchcase.case import header_rules
from torchcase.case.declaration import SCRIPT_MODES, Case, Header
from torchcase.case.header import merged_settings
from torchcase.case.project import Project
from torchcase.worker.protocol.jobs import TestSuite
from torchcase_reports.errors import UserError
from torchcase_reports.files import read_text
from torchcase_reports.formats.results import is_test_id
from torchcase_reports.settings.tables import Mistake, convert

KNOWN_FILE = "torchcase-known.toml"
# One server collects them all, before any of these could apply.
_FOR_ALL_TESTS = ("script", "env", "params", "ranks", "preload")


class OwnTests:
    def __init__(self, project: Project, suite: TestSuite | None = None) -> None:
        """Without a suite, its cases can be blessed but not run."""
        self.file = project.root / KNOWN_FILE
        self.suite = suite
        self._project = project
        # Without targets, a test says itself how it is compiled.
        modes = {} if suite is None or suite.targets else {"modes": SCRIPT_MODES}
        self._defaults = {"devices": ("cpu",), **project.defaults, **modes, "script": True}

    @cached_property
    def text(self) -> str:
        return read_text(self.file) if self.file.exists() else ""

    @cached_property
    def headers(self) -> dict[str, Header]:
        """By node id, and under "" for a test that has no table. Raises UserError."""
        try:
            tables = tomllib.loads(self.text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise UserError(f"{KNOWN_FILE}: this is not valid TOML: {error}. Correct that line.") from None
        return {"": self._header("", {})} | {
            name: self._header(name, table) for name, table in tables.items()
        }

    def case(self, node_id: str, markers: Sequence[str] = ()) -> Case:
        header = self.headers.get(node_id, self.headers[""])
        tags = tuple(dict.fromkeys((*header.tags, *filter(header_rules.is_tag, markers))))
        path = self._project.root / node_id.partition("::")[0]
        return Case(path, node_id, "", replace(header, tags=tags), (), False, {}, True, self.suite)

    def _header(self, name: str, table: Mapping[str, Any]) -> Header:
        try:
            if name and not (is_test_id(name) and isinstance(table, dict)):
                example = '["tests/test_a.py::test_b"]'
                raise Mistake(
                    f"{name!r} is not a test's table. Head each with its node id, as in {example}.", name
                )
            for key in table.keys() & _FOR_ALL_TESTS:
                raise Mistake(f"{key!r} cannot be set for one test. Remove it.", key)
            header = convert(merged_settings(self._defaults, table), Header)
            header_rules.validate(header, self._project.checks)
        except Mistake as mistake:
            lines = dict(enumerate(re.split(r"\r?\n", self.text), 1))
            start = next((number for number, line in lines.items() if name in line), 1)
            raise mistake.located(KNOWN_FILE, {n: line for n, line in lines.items() if n >= start}) from None
        return header
