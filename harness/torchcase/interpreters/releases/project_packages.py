"""Works out what an environment needs for a project's cases, without building the project."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchcase_reports.settings.pyproject import read_pyproject

# The release decides torch, and the worker needs nothing of torchcase installed.
_NEVER_INSTALLED = ("torch", "torchcase")


@dataclass(frozen=True)
class ProjectPackages:
    """What to install in a layer, and how the project's own code is found from there."""

    root: Path
    # Where two conflict, the earlier one is installed.
    requirements: tuple[str, ...]
    # Folders of the project's code, apart from its root, which the worker adds itself.
    import_paths: tuple[str, ...]
    # The project's name and version, for code that asks importlib.metadata about itself.
    distribution: tuple[str, str] | None


def project_packages(root: Path, dependencies: Sequence[str]) -> ProjectPackages:
    pyproject = read_pyproject(root).document()
    name = _lookup(pyproject, "project", "name") or _lookup(pyproject, "tool", "poetry", "name")
    installed = _installed_from(root, name)
    declared = _lookup(pyproject, "project", "dependencies")
    if not isinstance(declared, list):
        declared = (installed.requires if installed else None) or []
    distribution: tuple[str, str] | None
    if installed:
        distribution = (installed.name, installed.version)
    else:
        distribution = (str(name), str(_lookup(pyproject, "project", "version") or 0)) if name else None
    left_out = {*_NEVER_INSTALLED, canonicalize_name(distribution[0]) if distribution else ""}
    requirements = (text for text in (*sorted(dependencies), *declared) if _is_wanted(str(text), left_out))
    return ProjectPackages(
        root, tuple(dict.fromkeys(requirements)), _import_paths(root, pyproject), distribution
    )


def _lookup(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _installed_from(root: Path, name: str | None) -> metadata.Distribution | None:
    """Returns the host's installed copy of the project, which has what setup.py computed."""
    for distribution in metadata.distributions(name=name):
        if name or f'"{root.as_uri()}"' in (distribution.read_text("direct_url.json") or ""):
            return distribution
    return None


def _is_wanted(text: str, left_out: set[str]) -> bool:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return False
    return canonicalize_name(requirement.name) not in left_out and "extra" not in str(requirement.marker)


def _is_installed(folder: Path) -> bool:
    in_environment = any(map(folder.is_relative_to, (sys.prefix, sys.base_prefix)))
    return in_environment or not {"site-packages", "dist-packages"}.isdisjoint(folder.parts)


def _import_paths(root: Path, pyproject: dict[str, Any]) -> tuple[str, ...]:
    setuptools = _lookup(pyproject, "tool", "setuptools")
    hatch = _lookup(pyproject, "tool", "hatch", "build", "targets", "wheel", "packages") or ()
    poetry = _lookup(pyproject, "tool", "poetry", "packages") or ()
    declared = (
        "src",
        _lookup(setuptools, "package-dir", ""),
        *(_lookup(setuptools, "packages", "find", "where") or ()),
        *(Path(package).parent for package in hatch),
        *(_lookup(package, "from") for package in poetry),
        _lookup(pyproject, "tool", "maturin", "python-source"),
    )
    # An editable install of any build backend shows on the host's path; the host's own packages must not.
    editable = (
        folder
        for folder in map(Path, sys.path[1:])
        if folder.is_relative_to(root) and not _is_installed(folder)
    )
    folders = (root / folder for folder in (*declared, *editable) if folder)
    usable = (folder for folder in folders if folder != root and folder.is_dir())
    return tuple(dict.fromkeys(str(folder) for folder in usable if not (folder / "torch").is_dir()))
