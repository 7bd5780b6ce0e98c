"""Handles a case's `params`: the grid of values, its combinations, and which of them a selector means."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from keyword import iskeyword
from typing import Any

from torchcase_reports.errors import nearest
from torchcase_reports.formats.params import params_suffix, spelled_value
from torchcase_reports.settings.tables import SettingError

MAX_COMBINATIONS = 1000
_MAX_SPELLING = 100
ParamGrid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Combination:
    """One value for each of a grid's names. A case without `params` has the empty one."""

    values: Mapping[str, Any] = field(default_factory=dict)
    grid: ParamGrid = field(default_factory=dict)

    @property
    def suffix(self) -> str:
        return params_suffix(self.values)

    def is_among(self, selected: Mapping[str, Any] | None) -> bool:
        return all(
            name in self.values and spelled_value(self.values[name]) in meant_by(given, self.grid[name])
            for name, given in (selected or {}).items()
        )


def combinations(grid: ParamGrid) -> Iterator[Combination]:
    return (Combination(dict(zip(grid, values, strict=True)), grid) for values in product(*grid.values()))


def meant_by(given: Any, listed: Sequence[Any]) -> list[str]:
    """Returns the spellings of the values that a selector means.

    A list means any of its items, unless it is itself one of the listed values.
    """
    is_choice = isinstance(given, list) and spelled_value(given) not in map(spelled_value, listed)
    return list(map(spelled_value, given if is_choice else [given]))


def validate_grid(grid: ParamGrid) -> None:
    if (count := math.prod(map(len, grid.values()))) > MAX_COMBINATIONS:
        raise SettingError(
            f"params has {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}. "
            "List fewer values, or split the case.",
            "params",
        )
    for name, values in grid.items():
        if not name.isidentifier() or iskeyword(name):
            raise SettingError(
                f"params: {name!r} cannot be a parameter of `build`. Rename it.", "params", name
            )
        if not values:
            raise SettingError(f"params.{name} is empty, so no cell would run. List a value.", "params", name)
        spellings = _spellings(name, values, "params")
        if twice := next((text for text in spellings if spellings.count(text) > 1), None):
            raise SettingError(f"params.{name} lists {twice} twice. Remove one.", "params", name)
        if max(map(len, spellings)) > _MAX_SPELLING:
            raise SettingError(
                f"params.{name} has a value of over {_MAX_SPELLING} characters, too long for a cell's id. "
                "List a name for it, and look that up in `build`.",
                *("params", name),
            )


def validate_selection(selected: Mapping[str, Any], grid: ParamGrid | None, key: str) -> None:
    """Checks the `params` of a `skip`, `ignore` or `known` entry against the case's grid.

    The project's own entries have no grid: they do not apply to a case that lacks what they name.
    """
    for name, given in selected.items():
        _spellings(name, [given], key)
        if grid is None:
            continue
        if name not in grid:
            hint = nearest(name, grid) if grid else "Add it to `params`."
            raise SettingError(f"{key} selects {name!r}, which is not among the params. {hint}", key, name)
        listed = list(map(spelled_value, grid[name]))
        for text in meant_by(given, grid[name]) or ["()"]:
            if text not in listed:
                hint = nearest(text, listed)
                raise SettingError(
                    f"{key} selects {name} = {text}, which params does not list. {hint}", key, name
                )


def _spellings(name: str, values: Sequence[Any], key: str) -> list[str]:
    try:
        return list(map(spelled_value, values))
    except TypeError:
        raise SettingError(
            f"params.{name} holds a date or a time. Write it as a string.", key, name
        ) from None
