"""The closing summary of a run in the terminal: the grid, the caveats and the counts."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from torchcase.checks.comparison import listing
from torchcase.modes.names import COMMON_MODES
from torchcase.show.cell_text import printable
from torchcase_reports.formats.results import SKIPPED, Cell, Results, Verdict

Piece = tuple[str, str]
STYLES: dict[Verdict, str] = {
    "pass": "green",
    "known": "yellow",
    "flaky": "yellow",
    "fail": "bold red",
    "fixed": "bold magenta",
    "error": "bold red",
    "skipped": "dim",
    "unsupported": "dim",
}
_SHORT = {"skipped": "skip", "unsupported": "n/a", "fail": "FAIL", "fixed": "FIXED", "error": "ERROR"}


def grid(results: Results) -> Iterator[list[Piece]]:
    """Lines of (text, style). One table for each environment and device on which anything ran."""
    tables: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in results.cells:
        tables[cell.label, cell.device].append(cell)
    for (_, device), cells in tables.items():
        if any(cell.verdict not in SKIPPED or cell.fails_run for cell in cells):
            version = next((cell.torch for cell in cells if cell.torch), "").partition("+")[0]
            yield []
            yield from _table(f"{device}, torch {version}" if version else device, cells)


def caveats(results: Results) -> Iterator[str]:
    """What a green run must not hide."""
    unsupported = Counter(cell.reason for cell in results.cells if cell.verdict == "unsupported")
    for reason, count in unsupported.most_common():
        yield printable(f"{_cells(count)} unsupported: {reason}")
    warned: dict[str, list[str]] = defaultdict(list)
    for cell in results.cells:
        for warning in cell.warnings:
            warned[warning].append(cell.id)
    for warning, ids in warned.items():
        yield printable(f"warning: {warning}: {listing(dict.fromkeys(ids))}")
    if results.stopped:
        yield printable(f"{_cells(len(results.not_run))} did not run: {results.stopped}")
    if all(cell.verdict in SKIPPED for cell in results.cells):
        skipped = Counter(cell.reason for cell in results.cells if cell.verdict == "skipped")
        yield from (
            printable(f"{_cells(count)} skipped: {reason}") for reason, count in skipped.most_common(5)
        )
        yield "no cell ran"


def counts(results: Results) -> list[Piece]:
    tally = Counter(cell.verdict for cell in results.cells)
    pieces = [(f"{tally[verdict]} {verdict}", style) for verdict, style in STYLES.items() if tally[verdict]]
    separated = [part for piece in pieces for part in ((", ", ""), piece)][1:]
    return [*(separated or [("no cells", "")]), (f" in {results.duration:.1f} s", "")]


def _table(title: str, cells: list[Cell]) -> Iterator[list[Piece]]:
    order = {mode: index for index, mode in enumerate(COMMON_MODES)}
    modes = sorted(
        {cell.mode for cell in cells}, key=lambda mode: (mode[:2] == "ex", order.get(mode, 99), mode)
    )
    # A mode's name runs down the header, one part to a line, to keep the table narrow.
    parts = [mode.replace("aot_eager_decomp_partition", "aot_eager.decomp").split(".", 2) for mode in modes]
    widths = [max(5, *map(len, column)) + 2 for column in parts]
    rows: dict[str, dict[str, Cell]] = defaultdict(dict)
    for cell in cells:
        rows[printable(cell.case)][cell.mode] = cell
    first = max(map(len, (title, *rows))) + 2
    for line in range(max(map(len, parts))):
        labels = (
            "".join(column[line : line + 1]).ljust(width) for column, width in zip(parts, widths, strict=True)
        )
        yield [(((title if line == 0 else "").ljust(first) + "".join(labels)).rstrip(), "bold")]
    for case, row in rows.items():
        marks = (_mark(row.get(mode)) for mode in modes)
        padded = [(text.ljust(width), style) for (text, style), width in zip(marks, widths, strict=True)]
        yield [(case.ljust(first), ""), *padded[:-1], (padded[-1][0].rstrip(), padded[-1][1])]


def _mark(cell: Cell | None) -> Piece:
    if cell is None:
        return "-", "dim"
    text = _SHORT.get(cell.verdict, cell.verdict) + "!" * bool(cell.warnings)
    return text, "bold red" if cell.broken_environment else STYLES[cell.verdict]


def _cells(count: int) -> str:
    return f"{count} cell{'s' * (count != 1)}"
