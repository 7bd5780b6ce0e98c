"""Works out how a project is installed on a runner, from the files that it has."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchcase_reports.errors import UserError
from torchcase_reports.files import read_text
from torchcase_reports.settings.pyproject import Pyproject

# Those that torchcase runs on, the most widely supported first.
PYTHONS = ("3.12", "3.13", "3.11", "3.14")
_LAST_PATCH = 30
LockFormat = Literal["uv", "poetry", "pip", ""]


@dataclass(frozen=True)
class Installation:
    """The inputs of the install action."""

    python: str
    lock: LockFormat = ""
    # An argument of `uv pip install`.
    project: str = ""
    warning: str = ""


def detect(pyproject: Pyproject) -> Installation:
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
    if _is_package(root, document):
        return Installation(python, lock, "--editable=.")
    if lock in ("pip", "") and _table(document, "project").get("dependencies"):
        return Installation(python, lock, "--requirement=pyproject.toml")
    return Installation(python, lock)


def _lock_format(root: Path, document: dict[str, Any]) -> LockFormat:
    if (root / "uv.lock").is_file():
        return "uv"
    if (root / "poetry.lock").is_file() or _table(document, "tool", "poetry"):
        return "poetry"
    return "pip" if (root / "requirements.txt").is_file() else ""


def _is_package(root: Path, document: dict[str, Any]) -> bool:
    """If not, cases still import from its top folder."""
    poetry = _table(document, "tool", "poetry")
    if poetry.get("package-mode") is False or _table(document, "tool", "uv").get("package") is False:
        return False
    if (root / "setup.py").is_file():
        return True
    if "build-system" not in document:
        # pip falls back on setuptools, and uv takes it for an application.
        return "project" in document and (root / "src").is_dir() and not (root / "uv.lock").is_file()
    # Left to find the packages in the top folder, setuptools gives up at a second one.
    return not searches_top_folder(root, document) or (root / "setup.cfg").is_file()


def searches_top_folder(root: Path, document: dict[str, Any]) -> bool:
    """Whether setuptools may take a new folder there for a package, which breaks the project's build."""
    is_built = document.keys() & {"project", "build-system"} or any(root.glob("setup.*"))
    backend = str(_table(document, "build-system").get("build-backend", "setuptools"))
    is_told = _table(document, "tool", "setuptools").keys() & {"packages", "py-modules", "package-dir"}
    return bool(is_built) and backend.startswith("setuptools") and not (is_told or (root / "src").is_dir())


def _python(pyproject: Pyproject, document: dict[str, Any]) -> str | None:
    required = _table(document, "project").get("requires-python")
    required = required or _table(document, "tool", "poetry", "dependencies").get("python", "")
    try:
        allowed = [_specifiers(choice) for choice in re.split(r"\|\|?", str(required))]
    except InvalidSpecifier:
        raise UserError(
            f'{pyproject.path}: {required!r} is not a range of Python versions. Write one such as ">=3.11".'
        ) from None
    pin = pyproject.path.with_name(".python-version")
    preferred = re.findall(r"^3\.\d+", read_text(pin))[:1] if pin.is_file() else []
    for minor in sorted(PYTHONS, key=lambda minor: minor not in preferred):
        patches = [f"{minor}.{patch}" for patch in range(_LAST_PATCH + 1)]
        if fitting := [version for version in patches if any(version in one for one in allowed)]:
            # A runner takes the newest patch of a minor release.
            return minor if fitting[-1] == patches[-1] else fitting[-1]
    return None


def _specifiers(text: str) -> SpecifierSet:
    """Also in Poetry's notation: `^3.10`, `~3.11`, `3.12.*`, `*`, and spaces for commas."""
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


def _table(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    found: object = document
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}
