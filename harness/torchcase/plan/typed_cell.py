"""Reads a cell's id where a user has typed it. Inside a run, a cell travels as a record."""

import re

from torchcase_reports.formats.results import DEFAULT_LABEL, PlannedCell


def parse_cell(text: str) -> PlannedCell | None:
    """`PATH::MODE-DEVICE`, or the same after a test's node id. It may end in `[LABEL]`.

    Whether the mode exists is for the caller to ask.
    """
    found = re.fullmatch(r"(.+?\.py(?:::.+)?)::(\w[\w.-]*)-([a-z][\w:]*)(?:\[(.+)\])?", text)
    return PlannedCell(found[1], found[2], found[3], found[4] or DEFAULT_LABEL) if found else None
