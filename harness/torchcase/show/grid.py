"""Draws the tables that close a run: every cell if that fits on a screen, or else what needs attention."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from rich.table import Column
from rich.text import Text

from torchcase.modes import find_mode, listed_modes
from torchcase.show.cell_text import STYLES, printable
from torchcase.show.tables import table_lines
from torchcase_reports.formats.results import SKIPPED, Cell, Results, Verdict

WIDTH = 80
_MAX_LINES = 24
_MARKS: dict[Verdict, str] = {
    "skipped": "skip",
    "unsupported": "n/a",
    "fail": "FAIL",
    "fixed": "FIXED",
    "error": "ERROR",
}
_LONGEST_HEADING = 12


def closing_tables(results: Results, verbose: bool) -> Iterator[Text]:
    """Yields a table for each environment and device on which anything ran, those with a failure first."""
    groups: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in results.cells:
        groups[cell.label, cell.device].append(cell)
    for cells in sorted(groups.values(), key=lambda cells: min(map(_urgency, cells))):
        if all(cell.verdict in SKIPPED and not cell.fails_run for cell in cells):
            continue
        version = next((cell.torch for cell in cells if cell.torch), "").partition("+")[0]
        title = f"{cells[0].device}, torch {version}" if version else cells[0].device
        yield Text()
        yield from _every_cell(title, cells) if verbose else _what_fits(title, cells)


def _what_fits(title: str, cells: list[Cell]) -> Iterable[Text]:
    # Laying out thousands of rows takes seconds, so they are counted first.
    if len({cell.program for cell in cells}) <= _MAX_LINES:
        grid = _every_cell(title, cells)
        if len(grid) <= _MAX_LINES and all(line.cell_len <= WIDTH for line in grid):
            return grid
    return _overview(title, cells)


def _every_cell(title: str, cells: list[Cell]) -> list[Text]:
    modes = _in_order(cell.mode for cell in cells)
    by_case: dict[str, dict[str, Cell]] = defaultdict(dict)
    for cell in sorted(cells, key=_urgency):
        by_case[cell.program][cell.mode] = cell
    absent = Text("-", "dim")
    rows: list[list[str | Text]] = [[Text(text, "bold") for text in (title, *map(_heading, modes))]]
    for case, row in by_case.items():
        rows.append([printable(case), *(_mark(row[mode]) if mode in row else absent for mode in modes)])
    return table_lines(rows)


def _heading(mode: str) -> str:
    """Breaks a mode's name into one part to a line, to keep the table narrow."""
    parts = (part.replace("_", " ") if len(part) > _LONGEST_HEADING else part for part in mode.split("."))
    return "\n".join(line for part in parts for line in textwrap.wrap(part, _LONGEST_HEADING))


def _overview(title: str, cells: list[Cell]) -> Iterator[Text]:
    """Yields the cells that need attention, and then the counts for each mode."""
    yield Text(title, "bold")
    noteworthy: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in sorted(filter(_needs_attention, cells), key=_urgency):
        noteworthy[_mark(cell).plain, cell.program].append(cell)
    if noteworthy:
        rows = [
            (_mark(group[0]), printable(case), ", ".join(_in_order(cell.mode for cell in group)))
            for (_, case), group in noteworthy.items()
        ]
        columns = (Column(no_wrap=True), Column(overflow="fold"), Column(overflow="fold"))
        yield from table_lines(rows, columns, WIDTH)
        yield Text()
    yield from _counts_by_mode(cells)
    yield Text("-v shows every cell", "dim")


def _counts_by_mode(cells: list[Cell]) -> list[Text]:
    counts = Counter((cell.mode, cell.verdict) for cell in cells)
    verdicts = [verdict for verdict in STYLES if any(cell.verdict == verdict for cell in cells)]
    rows: list[list[str | Text]] = [["", *(Text(_MARKS.get(one, one), STYLES[one]) for one in verdicts)]]
    for mode in _in_order(cell.mode for cell in cells):
        rows.append([mode, *(str(counts[mode, verdict] or "") for verdict in verdicts)])
    numbers = (Column(justify="right", no_wrap=True) for _ in verdicts)
    return table_lines(rows, (Column(overflow="fold"), *numbers), WIDTH)


def _needs_attention(cell: Cell) -> bool:
    return cell.fails_run or cell.verdict == "flaky" or bool(cell.warnings)


def _urgency(cell: Cell) -> tuple[bool, bool]:
    return not cell.fails_run, not _needs_attention(cell)


def _in_order(modes: Iterable[str]) -> list[str]:
    """Sorts modes as the registry lists them. One that it does not list follows the mode it builds on."""
    positions = {name: position for position, name in enumerate(listed_modes())}

    def position(name: str) -> tuple[int, bool, str]:
        mode = find_mode(name)
        anchor = mode.builds_on if mode and name not in positions else name
        return positions.get(anchor, len(positions)), anchor != name, name

    return sorted(set(modes), key=position)


def _mark(cell: Cell) -> Text:
    text = _MARKS.get(cell.verdict, cell.verdict)
    return Text(f"{text}!" if cell.warnings else text, "bold red" if cell.fails_run else STYLES[cell.verdict])
