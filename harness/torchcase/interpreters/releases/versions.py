"""What `--torch` accepts, and what each release needs beside it."""

import re
import sys
from typing import Protocol

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from torchcase_reports.errors import UserError

OLDEST = Version("2.1")
_HINT = 'Write a release such as 2.6.0, or a range such as ">=2.3,<2.10".'
_HOST = (sys.version_info.major, sys.version_info.minor)
HOST_PYTHON = "{}.{}".format(*_HOST)
# (the first release that lifts the limit, the limit).
_NEWEST_PYTHON = (((2, 4), (3, 11)), ((2, 6), (3, 12)), ((2, 10), (3, 13)))


class Catalogue(Protocol):
    @property
    def source(self) -> str: ...

    def newest_patches(self, wanted: SpecifierSet) -> list[Version]:
        """The newest release in `wanted` of each minor release, oldest first."""


def expand(request: str, catalogue: Catalogue) -> list[Version]:
    """A full version stands for itself and needs no network. `2.4` is the newest 2.4.x."""
    text = request.strip().removeprefix("v")
    if re.fullmatch(r"\d+\.\d+(\.\*)?|\d+\.\*", text):
        text = f"=={text.removesuffix('.*')}.*"
    elif text[:1].isdigit():
        return [exact(text)]
    try:
        wanted = SpecifierSet(text)
    except InvalidSpecifier:
        wanted = SpecifierSet()
    if not wanted:
        raise UserError(f"--torch {request!r} is neither a release nor a range. {_HINT}")
    if found := catalogue.newest_patches(wanted & f">={OLDEST}"):
        return found
    raise unknown_release(request, catalogue)


def exact(text: str) -> Version:
    try:
        version = Version(text)
    except InvalidVersion:
        version = None
    if version is None or len(version.release) != 3:
        raise UserError(f"--torch {text!r} is neither a release nor a range. {_HINT}")
    if minor(version) < minor(OLDEST):
        raise UserError(f"--torch {text}: torchcase needs torch {OLDEST} or later. Ask for a newer release.")
    return version


def unknown_release(request: str, catalogue: Catalogue) -> UserError:
    offered = ", ".join(map(str, catalogue.newest_patches(SpecifierSet(f">={OLDEST}")))) or "none"
    return UserError(
        f"--torch {request}: {catalogue.source} has no such release of torch for this machine. "
        f"Its newest patches from {OLDEST} on are: {offered}. Pick one, or try the other --provider."
    )


def minor(version: Version) -> tuple[int, int]:
    return version.major, version.minor


def newest_python(version: Version) -> tuple[int, int]:
    """The newest Python on which this release's torch.compile is known to work."""
    return next((python for bound, python in _NEWEST_PYTHON if minor(version) < bound), max(_HOST, (3, 13)))


def python_for(version: Version) -> str:
    """This Python, unless the release is too old for it."""
    return "{}.{}".format(*min(_HOST, newest_python(version)))


def companions(version: Version) -> tuple[str, ...]:
    """Before 2.3, torch was built against NumPy 1 and Inductor imported `pkg_resources.packaging`."""
    return ("numpy<2", "setuptools<70") if minor(version) < (2, 3) else ("numpy", "setuptools")
