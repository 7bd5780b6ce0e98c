"""Finds few `params` selectors that together name a given set of a case's combinations.

A selector lists some values of each parameter, so what it names is a box in the grid of all combinations.
"""

from collections.abc import Iterator, Mapping, Set
from functools import cache
from itertools import product
from typing import Any

from torchcase.case.params import Combination, ParamGrid, meant_by
from torchcase_reports.formats.params import spelled_value, storable

# A combination, as the position of each of its values in the header's lists.
GridPoint = tuple[int, ...]
# For each parameter, the positions of the values that are selected.
_Box = tuple[tuple[int, ...], ...]


class ParamSelectors:
    """Converts between `params` selectors and the points of one case's grid."""

    def __init__(self, grid: ParamGrid) -> None:
        self._grid = grid
        self._positions = {
            name: {spelled_value(value): position for position, value in enumerate(values)}
            for name, values in grid.items()
        }
        self.covering = cache(self._covering)

    def point(self, combination: Combination) -> GridPoint:
        return tuple(self._positions[name][spelled_value(combination.values[name])] for name in self._grid)

    def selected_by(self, selected: Mapping[str, Any] | None) -> set[GridPoint]:
        given = selected or {}
        sides = (
            [positions[text] for text in meant_by(given[name], self._grid[name])]
            if name in given
            else positions.values()
            for name, positions in self._positions.items()
        )
        return set(product(*sides))

    def _covering(
        self, wanted: frozenset[GridPoint], usable: frozenset[GridPoint]
    ) -> list[dict[str, Any] | None]:
        """Returns wide selectors that reach all the wanted points, and only usable ones."""
        boxes: dict[_Box, None] = {}
        # How far a box can grow along one parameter depends on how far it has grown along the others.
        for first in range(max(1, len(self._grid))):
            left = set(wanted)
            while left:
                box = self._grown(min(left), first, wanted, usable)
                boxes[box] = None
                left.difference_update(product(*box))
        return [selector or None for box in boxes for selector in self._selectors(box)]

    def _grown(self, seed: GridPoint, first: int, wanted: Set[GridPoint], usable: Set[GridPoint]) -> _Box:
        """Grows a box around `seed`, one parameter at a time, starting with number `first`."""
        box: list[tuple[int, ...]] = [(position,) for position in seed]
        sizes = list(map(len, self._grid.values()))
        axes = [*range(first, len(box)), *range(first)] if box else []

        def slices(axis: int) -> list[set[GridPoint]]:
            return [set(product(*box[:axis], (one,), *box[axis + 1 :])) for one in range(sizes[axis])]

        # A parameter that does not matter goes unnamed, which comes before naming further values.
        for axis in axes:
            if all(part <= usable for part in slices(axis)):
                box[axis] = tuple(range(sizes[axis]))
        for axis in (axis for axis in axes if len(box[axis]) < sizes[axis]):
            box[axis] = tuple(n for n, part in enumerate(slices(axis)) if part <= usable and part & wanted)
        return tuple(box)

    def _selectors(self, box: _Box) -> Iterator[dict[str, Any]]:
        options = []
        for (name, values), side in zip(self._grid.items(), box, strict=True):
            chosen = [storable(values[position]) for position in side]
            # `[0, 1]` cannot stand for 0 or 1 where it is a value of its own.
            is_choice = len(chosen) > 1 and spelled_value(chosen) not in self._positions[name]
            if len(side) < len(values):
                options.append([(name, one) for one in ([chosen] if is_choice else chosen)])
        return map(dict, product(*options))
