"""Works out how a CI runner installs a project, from its `pyproject.toml`, lock file and requirements."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchcase.author.init.extras import Extra, for_tests, for_torch, read_extras, table
from torchcase_reports.errors import UserError
from torchcase_reports.files import read_text
from torchcase_reports.settings.pyproject import Pyproject

# The Pythons that torchcase runs on, the most widely supported first.
PYTHONS = ("3.12", "3.13", "3.11", "3.14")
_LAST_PATCH = 30
_TEST_REQUIREMENTS = (
    "requirements-test.txt",
    "requirements_test.txt",
    "test-requirements.txt",
    "requirements/test.txt",
    "tests/requirements.txt",
    "requirements-dev.txt",
    "requirements/dev.txt",
)
LockFormat = Literal["uv", "poetry", "pip", ""]


@dataclass(frozen=True)
class Installation:
    """The inputs of the install action."""

    python: str
    lock: LockFormat = ""
    # Arguments of `uv pip install`.
    project: tuple[str, ...] = ()
    # Arguments of the tool that reads the dependencies, for a job on the CPU and for one on another device.
    cpu_extras: tuple[str, ...] = ()
    gpu_extras: tuple[str, ...] = ()
    warning: str = ""


def detect(pyproject: Pyproject, *, runs_tests: bool) -> Installation:
    root, document = pyproject.path.parent, pyproject.document()
    python = _python(pyproject, document)
    if python is None:
        return Installation(
            PYTHONS[0],
            warning=f"{pyproject.path} allows none of Python {', '.join(sorted(PYTHONS))}, which torchcase "
            "runs on, so the workflow does not install the project. Install it in torchcase.yml, into an "
            "environment of its own, and pass `--python` in the run action's `arguments`.",
        )
    lock = _lock_format(root, document)
    project = []
    if _is_package(root, document):
        project.append("--editable=.")
    elif lock in ("pip", "") and table(document, "project").get("dependencies"):
        project.append("--requirement=pyproject.toml")
    minor = ".".join(python.split(".")[:2])
    if python != minor:
        # A runner has only a release's latest patches. Without this, Poetry's markers would match nothing.
        project.append(f"--python-version={python}")
    tests = for_tests(document) if runs_tests else None
    if runs_tests and not tests:
        project += [f"--requirement={name}" for name in _TEST_REQUIREMENTS if (root / name).is_file()][:1]
    cpu = _selecting([for_torch(document, on_cpu=True), tests], lock, document)
    gpu = _selecting([for_torch(document, on_cpu=False), tests], lock, document)
    return Installation(minor, lock, tuple(project), cpu, gpu)


def _selecting(wanted: list[Extra | None], lock: LockFormat, document: dict[str, Any]) -> tuple[str, ...]:
    """Write the arguments that select `wanted`, for the tool that reads the project's dependencies."""
    chosen = list(dict.fromkeys(filter(None, wanted)))
    options = {"extra": "--extras", "group": "--with"} if lock == "poetry" else {}
    arguments = [f"{options.get(one.kind, f'--{one.kind}')}={one.name}" for one in chosen]
    if lock == "uv" and any(one.conflicts for one in chosen):
        # An extra that conflicts with it may be a default group, which uv would install too.
        rivals = (one for one in read_extras(document) if one.conflicts and one.has_torch)
        arguments += [f"--no-group={one.name}" for one in rivals if one.kind == "group" and one not in chosen]
    elif lock in ("pip", "") and any(one.kind == "extra" for one in chosen):
        arguments.append("--requirement=pyproject.toml")
    return tuple(arguments)


def _lock_format(root: Path, document: dict[str, Any]) -> LockFormat:
    if (root / "uv.lock").is_file():
        return "uv"
    if (root / "poetry.lock").is_file() or table(document, "tool", "poetry"):
        return "poetry"
    return "pip" if (root / "requirements.txt").is_file() else ""


def _is_package(root: Path, document: dict[str, Any]) -> bool:
    """Says whether pip can install the project. If not, cases still import from its top folder."""
    poetry = table(document, "tool", "poetry")
    if poetry.get("package-mode") is False or table(document, "tool", "uv").get("package") is False:
        return False
    if (root / "setup.py").is_file():
        return True
    if "build-system" not in document:
        # pip falls back on setuptools, and uv takes it for an application.
        return "project" in document and (root / "src").is_dir() and not (root / "uv.lock").is_file()
    # Left to find the packages in the top folder, setuptools gives up at a second one.
    return not searches_top_folder(root, document) or (root / "setup.cfg").is_file()


def searches_top_folder(root: Path, document: dict[str, Any]) -> bool:
    """Says whether setuptools may take a new folder there for a package, which breaks the project's build."""
    is_built = document.keys() & {"project", "build-system"} or any(root.glob("setup.*"))
    backend = str(table(document, "build-system").get("build-backend", "setuptools"))
    is_told = table(document, "tool", "setuptools").keys() & {"packages", "py-modules", "package-dir"}
    looks_elsewhere = is_told or (root / "src").is_dir()
    return bool(is_built) and backend.startswith("setuptools") and not looks_elsewhere


def _python(pyproject: Pyproject, document: dict[str, Any]) -> str | None:
    """Choose a minor release whose latest patches the project allows, or else the last patch that it does."""
    required = table(document, "project").get("requires-python")
    required = required or table(document, "tool", "poetry", "dependencies").get("python", "")
    try:
        allowed = [_specifiers(choice) for choice in re.split(r"\|\|?", str(required))]
    except InvalidSpecifier:
        raise UserError(
            f'{pyproject.path}: {required!r} is not a range of Python versions. Write one such as ">=3.11".'
        ) from None
    pin = pyproject.path.with_name(".python-version")
    preferred = re.findall(r"^3\.\d+", read_text(pin))[:1] if pin.is_file() else []
    minors = sorted(PYTHONS, key=lambda minor: minor not in preferred)
    patches = (f"{minor}.{patch}" for minor in minors for patch in range(_LAST_PATCH, -1, -1))
    fitting = [version for version in patches if any(version in one for one in allowed)]
    whole = [minor for minor in minors if f"{minor}.{_LAST_PATCH}" in fitting]
    return next(iter(whole or fitting), None)


def _specifiers(text: str) -> SpecifierSet:
    """Parse a range of versions, also in Poetry's notation: `^3.10`, `~3.11`, `*`, spaces for commas."""
    clauses = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*([^\s,<>=!~^]+)", text):
        parts = version.split(".")
        if operator in ("^", "~"):
            fixed = parts[:1] if operator == "^" else parts[:2]
            clauses += [f">={version}", f"=={'.'.join(fixed)}.*"]
        elif operator:
            clauses.append(operator + version)
        elif version != "*":
            clauses.append(f"=={version}.*" if len(parts) == 2 and "*" not in parts else f"=={version}")
    return SpecifierSet(",".join(clauses))
