"""Checks the globs over mode names that users write in selectors and options."""

import difflib
from fnmatch import fnmatchcase
from itertools import takewhile

from torchcase.modes import find_mode, listed_modes, mode_problem
from torchcase_reports.errors import nearest


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def glob_problem(pattern: str, own_modes: tuple[str, ...] = ()) -> str | None:
    """Says why the pattern matches no listed mode and none of `own_modes`, if so."""
    names = {*listed_modes(), *own_modes}
    if any(fnmatchcase(name, pattern) for name in names):
        return None
    return f"{pattern!r} matches no mode. {nearest(pattern, names)}"


def option_problem(pattern: str) -> str | None:
    """Says what is wrong with a --mode, if anything. A glob may be meant for backends that cases register."""
    if not is_glob(pattern):
        return mode_problem(pattern)
    fixed_start = "".join(takewhile(lambda character: not is_glob(character), pattern))
    may_be_unlisted = pattern.startswith("*") or find_mode(f"{fixed_start}x") is not None
    return None if may_be_unlisted else glob_problem(pattern)


def selector_problem(pattern: str, own_modes: tuple[str, ...]) -> str | None:
    """Says what is wrong with a selector, if anything. It may name a backend that only --mode gives."""
    problem = glob_problem(pattern, own_modes)
    if problem and find_mode(pattern) and not _is_typo(pattern, (*listed_modes(), *own_modes)):
        return None
    return problem


def _is_typo(name: str, valid: tuple[str, ...]) -> bool:
    """Says if the name is close to a valid one, apart from the family's name, which all members share."""
    member, members = name.partition(".")[2], [other.partition(".")[2] for other in valid]
    return bool(difflib.get_close_matches(member, members, n=1, cutoff=0.85))
