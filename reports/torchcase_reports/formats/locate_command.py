"""The command that leads from a failed cell to its cause."""

import itertools
import shlex

from torchcase_reports.formats.results import EAGER, UNCHECKED, Cell

# The options of a cell's `rerun` that `locate` and `shrink` take too.
_SHARED = ("--torch", "--python", "--target")


def locate_command(cell: Cell) -> str:
    """Empty unless a compiled or exported program has a finding that fails the cell."""
    has_difference = cell.verdict == "fail" and any(one.check != UNCHECKED for one in cell.findings)
    if cell.mode == EAGER or not has_difference:
        return ""
    try:
        own = itertools.takewhile(lambda word: word != "--", shlex.split(cell.rerun))
    except ValueError:
        return ""
    options = (word for pair in itertools.pairwise(own) if pair[0] in _SHARED for word in pair)
    target = f"./{cell.id}" if cell.id.startswith("-") else cell.id
    return shlex.join(["torchcase", "locate", target, *options])
