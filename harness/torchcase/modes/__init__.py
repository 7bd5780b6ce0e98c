"""Finds the modes. Each file in `families/` defines a `FAMILY`, and needs no other registration."""

import importlib
import pkgutil
from functools import cache

from torchcase.modes import families
from torchcase.modes.mode import Family, Mode
from torchcase_reports.errors import UserError, nearest
from torchcase_reports.formats.results import EAGER


@cache
def all_families() -> tuple[Family, ...]:
    names = (found.name for found in pkgutil.iter_modules(families.__path__, f"{families.__name__}."))
    return tuple(importlib.import_module(name).FAMILY for name in names)


@cache
def listed_modes() -> dict[str, Mode]:
    """Returns the modes by name, in the order in which reports show them."""
    modes = [mode for family in all_families() for mode in family.modes]
    return {mode.name: mode for mode in sorted(modes, key=lambda mode: mode.name != EAGER)}


def find_mode(name: str) -> Mode | None:
    unlisted = (family.unlisted(name) for family in all_families())
    return listed_modes().get(name) or next(filter(None, unlisted), None)


def mode_named(name: str) -> Mode:
    if mode := find_mode(name):
        return mode
    raise UserError(mode_problem(name))


def eager_mode() -> Mode:
    return listed_modes()[EAGER]


def mode_problem(name: str) -> str | None:
    return None if find_mode(name) else f"unknown mode {name!r}. {nearest(name, listed_modes())}"


def stage_before(mode: Mode) -> Mode | None:
    return mode_named(mode.builds_on) if mode.builds_on else None


def stages_up_to(mode: Mode) -> list[Mode]:
    """Returns the modes that lead up to this one, each adding one stage, and then the mode itself."""
    return [*stages_up_to(mode_named(mode.builds_on)), mode] if mode.builds_on else [mode]
