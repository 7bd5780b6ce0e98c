"""Lists the files that decide what a run holds: its settings, cases, tests and conftest.py files."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchcase.case.project import absolute, case_files, file_of
from torchcase.plugin.invocation import Invocation

_SETTINGS = ("pyproject.toml", "pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg")
_NOT_THE_PROJECTS = ("torchcase", "torchcase_reports", "__main__")


def settings_files(root: Path) -> set[str]:
    return {str(root / name) for name in _SETTINGS}


def cases_of(invocation: Invocation) -> dict[str, list[str]]:
    """Returns each case's file, with the arguments that select the invocation's cells in it."""
    found: dict[str, list[str]] = {}
    for argument in invocation.cases:
        path, separator, cell = argument.partition("::")
        for file in case_files([absolute(path)]):
            found.setdefault(str(file), []).append(f"{os.path.relpath(file)}{separator}{cell}")
    return found


def files_of_tests(invocation: Invocation) -> Iterator[str]:
    for test in invocation.tests:
        path = absolute(file_of(test))
        yield from map(str, path.rglob("*.py") if path.is_dir() else [path])


def conftests_above(files: Iterable[str], root: Path) -> set[str]:
    """Returns the conftest.py files that would apply to these files, whether they exist or not."""
    folders = {root, *(folder for file in files for folder in Path(file).parents)}
    return {str(folder / "conftest.py") for folder in folders if folder.is_relative_to(root)}


def imported_by_conftests(root: Path) -> dict[str, str]:
    """Returns the project's files that have been imported into this process, by module name."""
    installed = (f"{sys.prefix}{os.sep}", f"{sys.base_prefix}{os.sep}")
    found = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or name.partition(".")[0] in _NOT_THE_PROJECTS:
            continue
        if file.startswith(f"{root}{os.sep}") and not file.startswith(installed):
            found[name] = file
    return found
