"""The command that leads from a failed cell to its cause."""

import itertools
import shlex

from torchcase_reports.formats.results import EAGER, UNCHECKED, Cell

# The options of a cell's `rerun` that `locate` and `shrink` take too.
_SHARED = ("--torch", "--python", "--target")


def locate_command(cell: Cell) -> str:
    """Empty unless a compiled or exported program has a finding that fails the cell."""
    if cell.verdict != "fail" or cell.mode == EAGER or all(one.check == UNCHECKED for one in cell.findings):
        return ""
    try:
        own = itertools.takewhile("--".__ne__, shlex.split(cell.rerun))
    except ValueError:
        return ""
    options = (word for pair in itertools.pairwise(own) if pair[0] in _SHARED for word in pair)
    return shlex.join(
        ["torchcase", "locate", f"./{cell.id}" if cell.id.startswith("-") else cell.id, *options]
    )
