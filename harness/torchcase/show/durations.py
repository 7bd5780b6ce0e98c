"""Lays out where a run's time went, for `--durations`."""

from collections import Counter
from collections.abc import Sequence

from rich.table import Column
from rich.text import Text

from torchcase.show.cell_text import heading
from torchcase.show.tables import table_lines
from torchcase_reports.formats.results import Cell

_SLOWEST = 10


def duration_lines(cells: Sequence[Cell]) -> list[Text]:
    """Returns the seconds of each activity over all cells, and then the slowest cells."""
    timed = [cell for cell in cells if cell.activity_seconds]
    totals: Counter[str] = Counter()
    for cell in timed:
        totals.update(cell.activity_seconds)
    by_activity = [(f"{seconds:.1f} s", activity) for activity, seconds in totals.most_common()]
    by_cell = [
        (
            f"{cell.duration:.1f} s",
            heading(cell),
            f"mostly {Counter(cell.activity_seconds).most_common(1)[0][0]}",
        )
        for cell in sorted(timed, key=lambda cell: -cell.duration)[:_SLOWEST]
    ]
    return [
        line
        for title, rows in (("where the time went", by_activity), ("slowest cells", by_cell))
        if rows
        for line in (Text(f"\n{title}", "bold"), *table_lines(rows, [Column(justify="right")]))
    ]
