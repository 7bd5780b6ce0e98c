"""Parses the values of `--torch`, and knows which Python and packages each torch release needs."""

import re
import sys

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from torchcase_reports.errors import UserError

OLDEST = Version("2.1")
_HINT = 'Write a release such as 2.6.0, or a range such as ">=2.3,<2.10".'
_HOST = (sys.version_info.major, sys.version_info.minor)
HOST_PYTHON = "{}.{}".format(*_HOST)
# Each pair is a torch release, and the newest Python for the releases before it.
_NEWEST_PYTHON = (((2, 4), (3, 11)), ((2, 6), (3, 12)), ((2, 10), (3, 13)))


def parse(request: str) -> Version | SpecifierSet:
    """Parses a full version or a range. `2.4` is the range of every 2.4.x."""
    text = request.strip().removeprefix("v")
    if re.fullmatch(r"\d+\.\d+(\.\*)?|\d+\.\*", text):
        text = f"=={text.removesuffix('.*')}.*"
    elif text[:1].isdigit():
        return exact(text)
    try:
        wanted = SpecifierSet(text)
    except InvalidSpecifier:
        wanted = SpecifierSet()
    if not wanted:
        raise UserError(f"--torch {request!r} is neither a release nor a range. {_HINT}")
    return wanted & f">={OLDEST}"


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


def minor(version: Version) -> tuple[int, int]:
    return version.major, version.minor


def newest_python(version: Version) -> tuple[int, int]:
    """Returns the newest Python on which this release's torch.compile is known to work."""
    return next((python for bound, python in _NEWEST_PYTHON if minor(version) < bound), max(_HOST, (3, 13)))


def python_for(version: Version) -> str:
    """Returns the version of this Python, or an older one if the release needs that."""
    return "{}.{}".format(*min(_HOST, newest_python(version)))


def companions(version: Version) -> tuple[str, ...]:
    """Returns the requirements to install beside a release.

    Before 2.3, torch was built against NumPy 1 and Inductor imported `pkg_resources.packaging`.
    """
    return ("numpy<2", "setuptools<70") if minor(version) < (2, 3) else ("numpy", "setuptools")
