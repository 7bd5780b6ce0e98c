"""The files that decide what a run holds: its settings, its cases and tests, and its conftest.py files."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchcase.case.project import case_files
from torchcase.plugin.session import Invocation

_SETTINGS = ("pyproject.toml", "pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg")


def settings_files(root: Path) -> set[str]:
    return {str(root / name) for name in _SETTINGS}


def cases_of(invocation: Invocation) -> dict[str, list[str]]:
    """Each case's file, with the targets that select in it what the invocation does."""
    found: dict[str, list[str]] = {}
    for target in invocation.targets:
        path, separator, cell = target.partition("::")
        for file in case_files([_absolute(path)]):
            found.setdefault(str(file), []).append(f"{os.path.relpath(file)}{separator}{cell}")
    return found


def files_of_tests(invocation: Invocation) -> Iterator[str]:
    for test in invocation.tests:
        path = _absolute(test.partition("::")[0])
        yield from map(str, path.rglob("*.py") if path.is_dir() else [path])


def conftests_above(files: Iterable[str], root: Path) -> set[str]:
    """Whether they exist or not."""
    folders = {root, *(folder for file in files for folder in Path(file).parents)}
    return {str(folder / "conftest.py") for folder in folders if folder.is_relative_to(root)}


def modules_of_the_host(root: Path) -> dict[str, str]:
    """The project's files that its conftest.py has imported into this process, by their modules' names."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in [*sys.modules.items()]}
    return {
        name: file
        for name, file in files.items()
        if isinstance(file, str)
        and file.startswith(f"{root}{os.sep}")
        and not file.startswith((f"{sys.prefix}{os.sep}", f"{sys.base_prefix}{os.sep}"))
        and name.partition(".")[0] not in ("torchcase", "torchcase_reports", "__main__")
    }


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - links stay as they are
