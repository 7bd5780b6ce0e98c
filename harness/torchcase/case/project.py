"""Finds the project's root, reads its `[tool.torchcase]` settings, and says which files are cases."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from torchcase.case import header_rules
from torchcase.case.declaration import Case, Header
from torchcase.case.header import read_case
from torchcase.case.header_rules import CheckNames
from torchcase_reports.settings.ciflow import Flow
from torchcase_reports.settings.pyproject import read_pyproject
from torchcase_reports.settings.tables import SettingError, Table, convert

DEFAULT_PATH = "cases"
# torchcase_reports reads these.
_REPORT_KEYS = ("unstable", "report", "bot")
_CASE_ONLY_KEYS = ("issue", "script", "params", "ranks", "expect", "known")
_ROOT_MARKERS = ("pyproject.toml", "pytest.ini", "pytest.toml", "tox.ini", "setup.cfg", "setup.py", ".git")


class ProjectSettings(Table, frozen=True, kw_only=True):
    """The keys of `[tool.torchcase]` in pyproject.toml that are not defaults for headers."""

    paths: tuple[str, ...] = ()
    # The project's own pytest tests, and the globs that make sites in them.
    tests: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    ciflow: dict[str, Flow] = {}
    # How `--torch` builds environments.
    provider: Literal["uv", "conda"] = "uv"
    wheels: Literal["default", "cpu"] = "default"


@dataclass(frozen=True)
class Project:
    """A project's root and settings, with which its cases are read."""

    root: Path
    checks: CheckNames
    settings: ProjectSettings = field(default_factory=ProjectSettings)
    # Header keys that every case starts from.
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def case_paths(self) -> list[Path]:
        """Returns where commands look when they are given no path."""
        if self.settings.paths:
            return [self.root / path for path in self.settings.paths]
        # The working folder may have cases of its own, below a project that knows nothing of them.
        nearby = Path.cwd() / DEFAULT_PATH
        return [nearby if nearby.is_relative_to(self.root) and nearby.is_dir() else self.root / DEFAULT_PATH]

    def read_case(self, path: Path) -> Case:
        return read_case(path, self.root, self.defaults, self.checks)


def find_root(start: Path) -> Path:
    """Returns the nearest folder at or above `start` that looks like a project, or else `start`.

    A lone `setup.py` holds no settings, so it does not claim the cases of a working folder below it.
    """
    here = Path.cwd()
    root = next((folder for folder in (start, *start.parents) if _markers(folder)), start)
    is_between = start.is_relative_to(here) and here.is_relative_to(root)
    has_own_cases = is_between and (here / DEFAULT_PATH).is_dir()
    return here if has_own_cases and _markers(root) == ["setup.py"] else root


def _markers(folder: Path) -> list[str]:
    return [marker for marker in _ROOT_MARKERS if (folder / marker).exists()]


def root_for(paths: Sequence[Path]) -> Path:
    """Returns the root of the project that holds these paths, which need not be the working folder's."""
    here = Path.cwd()
    folders = [path if path.is_dir() else path.parent for path in map(absolute, paths)]
    start = Path(os.path.commonpath(folders or [here]))
    root = find_root(start)
    return here if not _markers(root) and start.is_relative_to(here) else root


def load_project(root: Path, checks: CheckNames) -> Project:
    pyproject = read_pyproject(root)
    own_keys = ProjectSettings.__struct_fields__
    with pyproject.locating_mistakes():
        table = pyproject.table()
        defaults = {key: value for key, value in table.items() if key not in (*own_keys, *_REPORT_KEYS)}
        for key in _CASE_ONLY_KEYS:
            if key in defaults:
                raise SettingError(f"{key!r} cannot be set for the whole project. Move it into a case.", key)
        header_rules.validate(convert(defaults, Header, also_valid=(*own_keys, *_REPORT_KEYS)), checks)
        settings = convert({key: table[key] for key in own_keys if key in table}, ProjectSettings)
    return Project(root, checks, settings, defaults)


def absolute(path: str | Path) -> Path:
    """Makes a path absolute and removes `..`, but leaves links as they are: a case keeps its own name."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def file_of(argument: str) -> Path:
    """Returns the file or folder that a path, a node id or a cell's id names."""
    return Path(argument.partition("::")[0])


def is_case_name(path: Path) -> bool:
    return path.suffix == ".py" and path.name != "conftest.py" and not path.name.startswith(("_", "."))


def is_case_under(path: Path, folder: Path) -> bool:
    """Says whether `path` is a case by its place: no part of it below `folder` starts with `_` or a dot."""
    if not (is_case_name(path) and path.is_relative_to(folder)):
        return False
    return not any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)


def case_files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        found = sorted(path.rglob("*.py")) if path.is_dir() else [path]
        yield from (file for file in found if is_case_under(file, path) and file.is_file())
