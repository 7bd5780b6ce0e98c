"""The ways in which `find` varies a program. Each file offers `changes(start)`, and `values` the values.

A change must suit any program that another change has made from the start. Eager refuses what makes no sense.
"""

from torchcase.explore.find.program import Change, Start
from torchcase.explore.find.variations import dtypes, layouts, neighbours, scalars, sharing, sizes

# Changes apply in this order: a layout depends on the shape, and sharing on both.
_VARIATIONS = (scalars, sizes, dtypes, layouts, sharing, neighbours)


def changes_for(start: Start) -> list[Change]:
    """Returns the changes that can differ within one batch, in the order in which they apply."""
    return [change for variation in _VARIATIONS for change in variation.changes(start)]
