"""Lists and installs torch releases from either source: Python package indexes through uv, or conda-forge."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchcase.case.project import ProjectSettings
from torchcase.interpreters.releases import versions
from torchcase.interpreters.releases.tools import ToolFailure, conda_program, python_in, run_tool, uv_program
from torchcase_reports.errors import UserError, nearest

_CONDA_FORGE = ("--override-channels", "--channel", "conda-forge")


@dataclass(frozen=True)
class Provider(ABC):
    """A source of torch releases."""

    name: ClassVar[str]
    cpu_only: bool

    @property
    @abstractmethod
    def source(self) -> str: ...

    @property
    def uv_options(self) -> tuple[str, ...]:
        """Returns the options for packages that must suit this provider's torch, such as torchvision."""
        return ("--torch-backend", "cpu") if self.cpu_only else ()

    def expand(self, request: str) -> list[Version]:
        """Returns the releases that a value of `--torch` means. A full version needs no network."""
        wanted = versions.parse(request)
        return [wanted] if isinstance(wanted, Version) else self.require(wanted, request)

    def require(self, wanted: SpecifierSet, request: str) -> list[Version]:
        """Returns `_newest_patches`, or raises UserError with what is on offer if there are none."""
        if found := self._newest_patches(wanted):
            return found
        offered = ", ".join(map(str, self._newest_patches(SpecifierSet(f">={versions.OLDEST}")))) or "none"
        raise UserError(
            f"--torch {request}: {self.source} has no such release of torch for this machine. Its newest "
            f"patches from {versions.OLDEST} on are: {offered}. Pick one, or try the other --provider."
        )

    def _newest_patches(self, wanted: SpecifierSet) -> list[Version]:
        """Returns the newest release in `wanted` of each minor release, oldest first."""
        try:
            newest = {versions.minor(version): version for version in sorted(self._releases(wanted))}
        except ToolFailure as failure:
            raise UserError(
                f"cannot list torch releases in {self.source}. Check the network and try again.\n{failure}"
            ) from None
        return list(newest.values())

    @abstractmethod
    def _releases(self, wanted: SpecifierSet) -> list[Version]:
        """Returns at least the newest patch of each minor release in `wanted`."""

    @abstractmethod
    def install(self, version: Version, folder: Path) -> None: ...


class Uv(Provider):
    """Installs wheels from a Python package index."""

    name = "uv"

    @property
    def source(self) -> str:
        return "PyTorch's CPU index" if self.cpu_only else "the package index"

    def _releases(self, wanted: SpecifierSet) -> list[Version]:
        # uv has no command that lists versions, and only uv knows the user's indexes and credentials.
        found = []
        while newest := self._newest(wanted):
            found.append(newest)
            wanted &= f"<{newest.major}.{newest.minor}"
        return found

    def _newest(self, wanted: SpecifierSet) -> Version | None:
        # A release that is too old for this Python is installed with an older one.
        pythons = {versions.HOST_PYTHON, versions.python_for(versions.OLDEST)}
        return max(filter(None, (self._newest_for(wanted, python) for python in pythons)), default=None)

    def _newest_for(self, wanted: SpecifierSet, python: str) -> Version | None:
        command = [uv_program(), "pip", "compile", "-", "--no-deps", "--quiet", "--python-version", python]
        try:
            pins = run_tool([*command, *self.uv_options], Path(Path.cwd().anchor), f"torch{wanted}")
        except ToolFailure as failure:
            # uv also finds no solution when it is offline or the index turns it away.
            if "No solution found" in str(failure) and not re.search(r"network|\b40[13]\b", str(failure)):
                return None
            raise
        pin = re.search(r"^torch==([^\s+;]+)", pins, re.MULTILINE)
        return Version(pin[1]) if pin else None

    def install(self, version: Version, folder: Path) -> None:
        # Other projects share this environment, so this one's [tool.uv] must not shape it.
        elsewhere = Path(folder.anchor)
        run_tool([uv_program(), "venv", "--python", versions.python_for(version), folder], elsewhere)
        command = [uv_program(), "pip", "install", "--compile-bytecode", "--python", str(python_in(folder))]
        run_tool([*command, *self.uv_options, f"torch=={version}", *versions.companions(version)], elsewhere)


class Conda(Provider):
    """Installs conda-forge's builds."""

    name = "conda"

    @property
    def source(self) -> str:
        return "conda-forge"

    def _releases(self, wanted: SpecifierSet) -> list[Version]:
        output = run_tool([conda_program(), "search", *_CONDA_FORGE, "--json", f"pytorch>={versions.OLDEST}"])
        try:
            answer = json.loads(output)
            # conda's layout, then mamba's.
            builds = answer["pytorch"] if "pytorch" in answer else answer["result"]["pkgs"]
            return list(wanted.filter({Version(build["version"]) for build in builds}))
        except (ValueError, KeyError, TypeError):
            raise ToolFailure(f"  the search answered {output[:200]!r}") from None

    def install(self, version: Version, folder: Path) -> None:
        torch = f"pytorch=={version}" + ("=cpu*" if self.cpu_only else "")
        command = [conda_program(), "create", "--yes", "--quiet", "--prefix", str(folder), *_CONDA_FORGE]
        # conda-forge does not build every release for every Python, so the solver has the choice.
        python = "python>=3.9,<={}.{}.99".format(*versions.newest_python(version))
        run_tool([*command, python, torch, *versions.companions(version)])


PROVIDERS: dict[str, type[Uv | Conda]] = {"uv": Uv, "conda": Conda}


def choose_provider(name: str | None, settings: ProjectSettings) -> Provider:
    name = name or settings.provider
    if name not in PROVIDERS:
        raise UserError(f"unknown provider {name!r}. {nearest(name, PROVIDERS)}")
    return PROVIDERS[name](cpu_only=settings.wheels == "cpu")
