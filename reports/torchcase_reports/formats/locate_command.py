"""Writes the `torchcase locate` command that the terminal and the comment suggest for a failed cell."""

import itertools
import shlex

from torchcase_reports.formats.results import EAGER, UNCHECKED, Cell

# The options of a cell's `rerun` that `locate` and `shrink` take too.
_SHARED = ("--torch", "--python", "--target")


def locate_command(cell: Cell) -> str:
    """Return the command, or an empty string unless a compiled or exported program differs from eager."""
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
